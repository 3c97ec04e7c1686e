//! A thread's memory for the panels of a right factor, and the packing of those.

use std::ops::Range;

use aten_geometry::plan::CopyPlan;
use c10_core::{Element, Strided};

use super::factors::Matrix;
use crate::Lane;
use crate::copy::raw::{self, Dst, Src};
use crate::number::Number;
use crate::vector::vectorized;

/// So few elements are copied sooner than a copy is planned.
const FEW: usize = 128;

/// It starts on a cache line.
#[derive(Default)]
pub(crate) struct Scratch(Vec<Line>);

#[derive(Clone, Copy)]
#[repr(align(64))]
struct Line(#[expect(dead_code, reason = "it is room")] [u8; 64]);

thread_local! {
    /// A thread keeps the little that blocks need, since new memory would have to be cleared.
    static KEPT: std::cell::Cell<Scratch> = std::cell::Cell::default();
}

impl Scratch {
    pub fn with_kept<R>(work: impl FnOnce(&mut Self) -> R) -> R {
        let mut scratch = KEPT.try_with(std::cell::Cell::take).unwrap_or_default();
        let result = work(&mut scratch);
        _ = KEPT.try_with(|kept| kept.set(scratch));
        result
    }

    /// `count` elements with any values.
    pub fn room<T: Lane>(&mut self, count: usize) -> &mut [T] {
        let lines = count.saturating_mul(size_of::<T>()).div_ceil(size_of::<Line>());
        self.0.resize(self.0.len().max(lines), Line([0; 64]));
        // SAFETY: the lines are initialised and aligned, have room, and any bytes are a `T`.
        unsafe { std::slice::from_raw_parts_mut(self.0.as_mut_ptr().cast(), count) }
    }

    /// `matrix` as [`Right::Packed`] has it.
    pub fn packed<T: Lane, S: Element + Number>(&mut self, matrix: Matrix<'_, S>) -> &[T] {
        let ([depth, columns], panel) = (matrix.sizes, T::kernels().panel);
        let (whole, rest) = (columns / panel, columns % panel);
        let room =
            self.room::<T>(columns.div_ceil(panel).saturating_mul(panel).saturating_mul(depth));
        // What lies beside the last columns is multiplied too, and a subnormal number there would
        // be slow.
        room[whole * panel * depth..].fill(T::ZERO);
        let [down, across] = matrix.strides;
        if depth * columns <= FEW && columns <= panel {
            for (row, room) in room.chunks_exact_mut(panel).enumerate() {
                (0..columns).for_each(|it| room[it] = matrix.data[row * down + it * across].cast());
            }
            return room;
        }
        for (first, count, width) in
            [(0, whole, panel), (whole, 1, rest)].into_iter().filter(|it| it.1 * it.2 * depth > 0)
        {
            let layout = |strides: [usize; 3]| {
                Strided::new(
                    &[count, depth, width].map(|it| it as i64),
                    &strides.map(|it| it as i64),
                    (first * strides[0]) as i64,
                )
            };
            let plan = layout([depth * panel, panel, 1])
                .and_then(|to| CopyPlan::new(&to, &layout([panel * across, down, across])?));
            let (dst, src) = (
                Dst::new(room.as_mut_ptr().cast(), T::DTYPE),
                Src::new(matrix.data.as_ptr().cast(), S::DTYPE),
            );
            // SAFETY: the layouts are parts of the room and of the matrix, which are apart.
            unsafe { raw::copy_on_this_thread(&plan.expect("both lie in slices"), dst, src) };
        }
        room
    }

    /// Rows `depth` of some panels of narrow elements.
    pub(super) fn widened<T: Lane, S: Number>(
        &mut self,
        elements: &[S],
        full_depth: usize,
        panels: Range<usize>,
        depth: Range<usize>,
    ) -> &[T] {
        let width = T::kernels().panel;
        let room = self.room::<T>(panels.len() * depth.len() * width);
        for (panel, room) in panels.zip(room.chunks_exact_mut((depth.len() * width).max(1))) {
            let narrow = &elements[(panel * full_depth + depth.start) * width..][..room.len()];
            vectorized!({
                room.iter_mut().zip(narrow).for_each(
                    #[inline(always)]
                    |(wide, it)| *wide = it.cast(),
                )
            },);
        }
        room
    }
}
