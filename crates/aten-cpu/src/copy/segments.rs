//! Running a list of segments.

use std::ops::Range;

use aten_geometry::plan::{Segment, SegmentPlan};

use super::arch::fence;
use super::axes::{self, Axis, Cursor};
use super::copier::Copier;
use super::kernels::{Block, BlockFn};
use super::pipeline::Conversion;
use super::row_stream::{LONG_ROW, RowStream, in_reading_order};
use super::{Dst, FillValue, Src};

/// About how much one of several interleaved segments writes before the next has its turn.
const TURN_BYTES: usize = 16 << 10;

impl Copier {
    /// # Safety
    /// As [`raw::copy_segments`](super::raw::copy_segments), except that an copier with one thread
    /// that does not stream may write a position twice.
    pub unsafe fn copy_segments(
        &self,
        plan: &SegmentPlan,
        dst: Dst,
        sources: &[Src],
        fill: &FillValue,
    ) {
        let (numel, width) = (plan.numel() as usize, dst.dtype.item_size());
        let streams = numel.saturating_mul(2 * width) >= self.stream_bytes;
        let mover = || Mover::new(self, plan, (dst, sources, fill), streams);
        // SAFETY: the buffers are valid for every segment, and threads get different elements.
        unsafe {
            match common_outer_size(plan) {
                Some(rows) => {
                    let row_bytes = (numel / rows).saturating_mul(width);
                    let band = (TURN_BYTES * plan.segments().len()).div_ceil(row_bytes);
                    let traffic = row_bytes.saturating_mul(2);
                    self.share(rows, traffic, &|rows| mover().copy_bands(rows, band));
                }
                None => self.share(numel, 2 * width, &|elements| mover().copy_elements(elements)),
            }
        }
    }
}

/// The size of the outermost loop, if the segments all have the same one and so interleave, as
/// those of a `cat` along an inner dimension do.
fn common_outer_size(plan: &SegmentPlan) -> Option<usize> {
    let outer = |index| plan.dims(index).last().map(|dim| (dim.size, dim.dst_stride));
    let first = outer(0).filter(|_| !plan.has_distinct_writes())?;
    (1..plan.segments().len()).all(|index| outer(index) == Some(first)).then_some(first.0 as usize)
}

/// How a segment's elements are numbered, which must be the same for all of its parts.
#[derive(Clone, Copy, PartialEq)]
enum Numbering {
    AsPlanned,
    /// Streamed rows go in the order of the source, so that a part reads whole pages.
    Any,
}

/// What it takes to copy from sources of one dtype, or to fill.
#[derive(Clone, Copy)]
struct Route {
    conversion: Conversion,
    /// The steps of a run.
    run: Axis,
    run_kernel: Option<BlockFn>,
}

impl Route {
    fn new(conversion: Conversion, run: Axis) -> Self {
        Self { conversion, run, run_kernel: conversion.kernel(run, Axis::ONCE) }
    }
}

/// One thread's means to move parts of segments.
struct Mover<'a> {
    copier: Copier,
    plan: &'a SegmentPlan,
    dst: Dst,
    sources: &'a [Src],
    fill: (Src, Route),
    /// The route for the dtype of the latest source.
    latest: (Src, Route),
    streams: bool,
}

impl<'a> Mover<'a> {
    fn new(
        copier: &Copier,
        plan: &'a SegmentPlan,
        (dst, sources, value): (Dst, &'a [Src], &'a FillValue),
        streams: bool,
    ) -> Self {
        let conversion = Conversion::new(copier.kernels, dst.dtype, dst.dtype);
        let (run, fill) = (conversion.widths.run(1), Src::new(value.bytes().as_ptr(), dst.dtype));
        Self {
            copier: Copier { threads: 1, ..*copier },
            plan,
            dst,
            sources,
            fill: (fill, Route::new(conversion, Axis { src: 0, ..run })),
            latest: (fill, Route::new(conversion, run)),
            streams,
        }
    }

    /// Moves the elements with these numbers.
    unsafe fn copy_elements(&mut self, range: Range<usize>) {
        let segments = self.plan.segments();
        let first = segments.partition_point(|segment| segment.end as usize <= range.start);
        let mut start = first.checked_sub(1).map_or(0, |before| segments[before].end as usize);
        for (index, segment) in segments.iter().enumerate().skip(first) {
            if start >= range.end {
                break;
            }
            let end = segment.end as usize;
            let part = range.start.saturating_sub(start)..range.end.min(end) - start;
            // SAFETY: the caller vouches for each segment.
            unsafe { self.copy_part(index, segment, part, Numbering::Any) };
            start = end;
        }
    }

    /// Moves these steps of the common outer loop, `band` at a time, so that the lines that the
    /// segments share are still cached when the next one writes to them.
    unsafe fn copy_bands(&mut self, rows: Range<usize>, band: usize) {
        for first in rows.clone().step_by(band) {
            for (index, segment) in self.plan.segments().iter().enumerate() {
                let inner = self.plan.dims(index).iter().rev().skip(1);
                let row: usize = inner.map(|dim| dim.size as usize).product();
                let part = first * row..rows.end.min(first + band) * row;
                // SAFETY: the caller vouches for each segment.
                unsafe { self.copy_part(index, segment, part, Numbering::AsPlanned) };
            }
        }
    }

    #[inline(always)]
    unsafe fn copy_part(
        &mut self,
        index: usize,
        segment: &Segment,
        part: Range<usize>,
        numbering: Numbering,
    ) {
        let (src, route) = if segment.source == Segment::FILL {
            &self.fill
        } else {
            let src = self.sources[segment.source as usize];
            if src.dtype != self.latest.0.dtype {
                let conversion = Conversion::new(self.copier.kernels, self.dst.dtype, src.dtype);
                self.latest.1 = Route::new(conversion, conversion.widths.run(1));
            }
            self.latest.0 = src;
            &self.latest
        };
        let at = self.dst.pair(segment.dst_offset, *src, segment.src_offset);
        // SAFETY: the caller vouches for the segment.
        unsafe {
            if segment.first_dim != Segment::RUN {
                let mut axes = route.conversion.widths.axes(self.plan.dims(index));
                if numbering == Numbering::Any
                    && self.streams
                    && RowStream::new(&route.conversion, &axes, at).is_some()
                {
                    axes = in_reading_order(&axes);
                }
                return axes::for_each_box(&axes, at, part, &mut |axes, at| {
                    self.copy_box(route, axes, at);
                });
            }
            let (at, inner) =
                (at.step(route.run, part.start), Axis { size: part.len(), ..route.run });
            match route.run_kernel {
                Some(kernel) if !self.streams || inner.size * inner.dst < LONG_ROW => {
                    kernel(&Block { at, inner, outer: Axis::ONCE });
                }
                _ => self.copy_box(route, &[inner], at),
            }
        }
    }

    unsafe fn copy_box(&self, route: &Route, axes: &[Axis], at: Cursor) {
        let stream = self.streams.then(|| RowStream::new(&route.conversion, axes, at));
        // SAFETY: the caller vouches for the box, and dropping the mover is the fence.
        unsafe {
            match stream.flatten() {
                Some(stream) => stream.run(axes, at),
                None => self.copier.copy_axes(&route.conversion, axes, at),
            }
        }
    }
}

impl Drop for Mover<'_> {
    fn drop(&mut self) {
        if self.streams {
            fence();
        }
    }
}
