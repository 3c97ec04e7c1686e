//! Copying the slices that indices pick.

use std::ops::Range;

use aten_geometry::plan::{Dim, IndexPlan, Side};

use super::axes::{self, Axis, Cursor};
use super::copier::Copier;
use super::kernels::{Block, copy_ends, move_elements, with_half, with_word};
use super::pass::split_block;
use super::pipeline::Conversion;
use super::{Dst, Src};

impl Copier {
    /// # Safety
    /// As [`raw::copy_indexed`](super::raw::copy_indexed).
    pub unsafe fn copy_indexed(&self, plan: &IndexPlan, dst: Dst, src: Src, indices: &[i64]) {
        if plan.numel() == 0 {
            return;
        }
        let conversion = Conversion::new(self.kernels, dst.dtype, src.dtype);
        let (slice, widths) = (plan.slice(), conversion.widths);
        let at = &dst.pair(slice.dst_offset(), src, slice.src_offset());
        let copier =
            Self { stream_bytes: usize::MAX, ..self.parallel_if(plan.has_distinct_writes()) };

        // The indices take their place among the loops of a slice, so that writes stay in order.
        let axes = widths.axes(slice.dims());
        let is_inner = |dim: &Dim| dim.dst_stride < plan.steps().dst_stride;
        let (cell, outer) = axes.split_at(slice.dims().partition_point(is_inner));
        let picker = Picker { indexed: plan.indexed(), steps: widths.axis(&plan.steps()), indices };
        let cell_traffic = axes::numel(cell).saturating_mul(widths.dst + widths.src);

        // Threads share the slices of the destination, so one thread sees all equal indices.
        let slices = match plan.indexed() {
            Side::Source => indices.len(),
            Side::Destination => plan.bound() as usize,
        };
        let traffic = cell_traffic.saturating_mul(indices.len());
        let threads_within = copier.threads_for(cell_traffic) == copier.threads;
        let parts = if threads_within { 1 } else { copier.threads_for(traffic).min(slices) };
        let (across, within) =
            (copier.parallel_if(!threads_within), copier.parallel_if(threads_within));
        across.share(axes::numel(outer) * parts, traffic / parts, &|units| {
            let copy = |part: usize, outer: &[Axis], at: Cursor| {
                let share = slices.div_ceil(parts);
                let slices = slices.min(part * share)..slices.min((part + 1) * share);
                // SAFETY: the indices are in range, so each slice is in the buffers. No two units
                // write the same position.
                unsafe { picker.copy(&within, &conversion, (cell, outer), at, slices) }
            };
            let count = axes::numel(outer);
            for part in units.start / count..units.end.div_ceil(count) {
                let rows =
                    units.start.saturating_sub(part * count)..count.min(units.end - part * count);
                axes::for_each_box(outer, *at, rows, &mut |outer, at| copy(part, outer, at));
            }
        });
    }
}

struct Picker<'a> {
    indexed: Side,
    steps: Axis,
    indices: &'a [i64],
}

impl Picker<'_> {
    /// At each place of `outer`, copies `cell` for the steps that write one of `slices`.
    unsafe fn copy(
        &self,
        copier: &Copier,
        conversion: &Conversion,
        (cell, outer): (&[Axis], &[Axis]),
        at: Cursor,
        slices: Range<usize>,
    ) {
        let widths = conversion.widths;
        let (inner, rows, _) = split_block(cell, widths);
        let is_small = cell.len() <= 1 && inner.size * widths.max() <= copier.thread_bytes;
        let is_short_run = !conversion.casts()
            && [inner.dst, inner.src] == [widths.dst; 2]
            && inner.size * widths.dst <= 32;
        // SAFETY: the caller vouches for each cell.
        unsafe {
            match conversion.kernel(inner, rows).filter(|_| is_small) {
                Some(_) if cell.is_empty() && !conversion.casts() => with_word!(widths.dst, T => {
                    self.for_each(outer, at, slices, |at| {
                        move_elements::<T>(&Block { at, inner: Axis::ONCE, outer: Axis::ONCE });
                    });
                }),
                // A call for each would take longer than the few bytes of a pixel.
                Some(_) if is_short_run => {
                    let len = inner.size * widths.dst;
                    with_half!(len, N => {
                        self.for_each(outer, at, slices, move |at| copy_ends::<N>(at.dst, at.src, len));
                    });
                }
                Some(kernel) => {
                    self.for_each(outer, at, slices, |at| {
                        kernel(&Block { at, inner, outer: rows })
                    });
                }
                None => {
                    self.for_each(outer, at, slices, |at| copier.copy_axes(conversion, cell, at))
                }
            }
        }
    }

    #[inline]
    fn for_each(
        &self,
        outer: &[Axis],
        at: Cursor,
        slices: Range<usize>,
        visit: impl Fn(Cursor) + Copy,
    ) {
        let Axis { dst, src, .. } = self.steps;
        axes::for_each(outer, at, &mut |at| match self.indexed {
            Side::Source => {
                // Locals, which a write through a pointer is known not to change.
                let (dst, src, visit) = (dst, src, visit);
                for (step, &index) in slices.clone().zip(&self.indices[slices.clone()]) {
                    visit(at.add(step * dst, index as usize * src));
                }
            }
            Side::Destination => {
                for (step, &index) in self.indices.iter().enumerate() {
                    if slices.contains(&(index as usize)) {
                        visit(at.add(index as usize * dst, step * src));
                    }
                }
            }
        });
    }
}
