//! The innermost kernel: a few rows times one panel of columns, summed in registers.

#![allow(
    clippy::needless_range_loop,
    reason = "indices that are constants keep the sums in registers"
)]

use c10_core::{bf16, f16};

use super::dots::{COLUMNS, Dots};
use super::registers::{Portable, Register};
use crate::Lane;
use crate::copy::arch::LINE;
use crate::number::Number;

/// The most rows of a tile.
pub(crate) const ROWS: usize = 6;

/// `out = start + left · right + addend`, for `columns` of each row. Strides count elements.
pub(crate) struct Tile<'a, T> {
    /// Each row of the left factor is `run` elements at each of `offsets` from here.
    pub left: [*const T; ROWS],
    pub offsets: &'a [usize],
    pub run: usize,
    /// Its rows have whole registers.
    pub right: *const u8,
    pub right_stride: usize,
    pub columns: usize,
    /// Null for zeros. The stride across is 0 or 1.
    pub start: *const T,
    pub start_strides: [usize; 2],
    /// Null for zeros.
    pub addend: *const T,
    pub addend_stride: usize,
    /// The least and the largest result.
    pub bounds: Option<[T; 2]>,
    pub out: *mut T,
    pub out_stride: usize,
    pub ahead: Ahead,
}

/// The memory that a tile asks for while it computes.
#[derive(Clone, Copy)]
pub(crate) struct Ahead {
    /// A cache line from here on is asked for in each step.
    pub first: *const u8,
    /// How many bytes that moves on in each step.
    pub pace: usize,
    /// If it is not 0, there are [`STREAMS`] such places, this many bytes apart. Only registers as
    /// wide as a line heed it.
    pub gap: usize,
}

/// One run of the depth of a tile, whose factors have one type.
#[cfg_attr(not(target_arch = "x86_64"), expect(dead_code, reason = "only AVX2 has a loop for it"))]
pub(super) struct Steps<'a, T> {
    /// Each has `count` elements.
    pub left: &'a [*const T],
    pub count: usize,
    /// It has `count` rows of two registers.
    pub right: *const T,
    pub right_stride: usize,
    /// As in [`Ahead`].
    pub ahead: *const u8,
    pub pace: usize,
}

/// A core fetches one run of memory at two thirds of the speed that it has for this many together.
pub(super) const STREAMS: usize = 4;

/// What the right factor's elements are stored as.
pub(super) trait Stored<T: Lane>: Number {
    /// # Safety
    /// As [`Register::load`].
    unsafe fn load<R: Register<Element = T>>(first: *const Self) -> R;
}

macro_rules! stored {
    ($([$($generics:tt)*] $type:ty as $lane:ty: $load:ident;)+) => {$(
        impl<$($generics)*> Stored<$lane> for $type {
            #[inline(always)]
            unsafe fn load<R: Register<Element = $lane>>(first: *const Self) -> R {
                // SAFETY: the caller has the elements and the instruction set.
                unsafe { R::$load(first) }
            }
        }
    )+};
}

stored! {
    [T: Lane] T as T: load;
    [] bf16 as f32: load_bf16;
    [] f16 as f32: load_f16;
}

/// # Safety
/// The CPU has the instruction set. `tile` has `HEIGHT` rows, and `columns` need just `ACROSS`
/// registers.
#[inline(always)]
pub(super) unsafe fn multiply<
    R: Register,
    S: Stored<R::Element>,
    const HEIGHT: usize,
    const ACROSS: usize,
>(
    tile: &Tile<'_, R::Element>,
) {
    // SAFETY: each pointer is followed for just the rows and columns that the tile says it has.
    unsafe {
        for (first, stride) in
            [(tile.out.cast_const(), tile.out_stride), (tile.addend, tile.addend_stride)]
        {
            // Writing a line takes as long as fetching it.
            for row in 0..if first.is_null() { 0 } else { HEIGHT } {
                for at in (0..ACROSS * size_of::<R>()).step_by(LINE) {
                    R::prefetch(first.wrapping_add(row * stride).cast::<u8>().wrapping_add(at));
                }
            }
        }
        let sums = sum::<R, S, HEIGHT, ACROSS>(tile);
        // Twice, so that a whole tile asks nothing about its last register.
        match tile.columns - (ACROSS - 1) * R::LANES {
            last if last == R::LANES => finish(tile, sums, R::LANES),
            last => finish(tile, sums, last),
        }
    }
}

/// `left · right`.
///
/// # Safety
/// As [`multiply`].
#[inline(always)]
unsafe fn sum<R: Register, S: Stored<R::Element>, const HEIGHT: usize, const ACROSS: usize>(
    tile: &Tile<'_, R::Element>,
) -> [[R; ACROSS]; HEIGHT] {
    let Ahead { pace, gap, .. } = tile.ahead;
    // Streams are slow, and leave out the steps that would ask for the same line again.
    let idle = if pace > LINE / 2 {
        0
    } else if pace > LINE / 4 {
        1
    } else {
        3
    };
    // SAFETY: each row has `run` elements at each offset, and the panel has a row for each of those.
    unsafe {
        let mut sums = [[R::splat(Lane::ZERO); ACROSS]; HEIGHT];
        let (mut right, mut ahead) = (tile.right.cast::<S>(), tile.ahead.first);
        for &offset in tile.offsets {
            let left: [_; HEIGHT] = std::array::from_fn(
                #[inline(always)]
                |row| tile.left[row].add(offset),
            );
            let mut done = 0;
            if const { ACROSS == 2 && size_of::<S>() == size_of::<R::Element>() } {
                let steps = Steps {
                    left: &left,
                    count: tile.run,
                    right: right.cast(),
                    right_stride: tile.right_stride,
                    ahead,
                    pace,
                };
                done = R::add_steps::<HEIGHT>(sums.as_flattened_mut(), steps);
                right = right.wrapping_add(done * tile.right_stride);
                ahead = ahead.wrapping_add(done * pace);
            }
            for step in done..tile.run {
                let factors: [R; ACROSS] = std::array::from_fn(
                    #[inline(always)]
                    |at| S::load(right.add(at * R::LANES)),
                );
                if size_of::<R>() < LINE || gap == 0 {
                    R::prefetch(ahead);
                } else if step & idle == 0 {
                    for stream in 0..STREAMS {
                        R::prefetch(ahead.wrapping_add(stream * gap));
                    }
                }
                for row in 0..HEIGHT {
                    let factor = R::splat(*left[row].add(step));
                    for at in 0..ACROSS {
                        sums[row][at] = sums[row][at].add_product(factor, factors[at]);
                    }
                }
                (right, ahead) = (right.wrapping_add(tile.right_stride), ahead.wrapping_add(pace));
            }
        }
        sums
    }
}

/// Adds the rest and stores. Each block of the depth is summed on its own, which keeps digits.
///
/// # Safety
/// As [`multiply`], with `last` columns in the last register.
#[inline(always)]
unsafe fn finish<R: Register, const HEIGHT: usize, const ACROSS: usize>(
    tile: &Tile<'_, R::Element>,
    mut sums: [[R; ACROSS]; HEIGHT],
    last: usize,
) {
    macro_rules! for_each_sum {
        (|$row:ident, $at:ident, $sum:ident| $body:expr) => {
            for $row in 0..HEIGHT {
                for $at in 0..ACROSS {
                    let $sum = &mut sums[$row][$at];
                    $body
                }
            }
        };
    }
    // SAFETY: `start`, `addend` and `out` have the tile's rows and columns, unless they are null.
    unsafe {
        let load = {
            #[inline(always)]
            |row: *const R::Element, at: usize| {
                let first = row.add(at * R::LANES);
                if at + 1 < ACROSS { R::load(first) } else { R::load_first(first, last) }
            }
        };
        let [down, across] = tile.start_strides;
        if !tile.start.is_null() && across == 0 {
            for_each_sum!(|row, at, sum| *sum = sum.add(R::splat(*tile.start.add(row * down))));
        } else if !tile.start.is_null() {
            for_each_sum!(|row, at, sum| *sum = sum.add(load(tile.start.add(row * down), at)));
        }
        if !tile.addend.is_null() {
            let down = tile.addend_stride;
            for_each_sum!(|row, at, sum| *sum = sum.add(load(tile.addend.add(row * down), at)));
        }
        if let Some([low, high]) = tile.bounds {
            let (low, high) = (R::splat(low), R::splat(high));
            for_each_sum!(|row, at, sum| *sum = sum.within(low, high));
        }
        for_each_sum!(|row, at, sum| {
            let out = tile.out.add(row * tile.out_stride + at * R::LANES);
            if at + 1 < ACROSS { sum.store(out) } else { sum.store_first(out, last) }
        });
    }
}

/// # Safety
/// As [`multiply`], for a tile of `rows`.
unsafe fn dispatch<R: Register, S: Stored<R::Element>>(tile: &Tile<'_, R::Element>, rows: usize) {
    macro_rules! by_rows {
        ($across:literal) => {
            match rows {
                1 => R::enter::<S, 1, $across>(tile),
                2 => R::enter::<S, 2, $across>(tile),
                3 => R::enter::<S, 3, $across>(tile),
                4 => R::enter::<S, 4, $across>(tile),
                5 => R::enter::<S, 5, $across>(tile),
                _ => R::enter::<S, ROWS, $across>(tile),
            }
        };
    }
    // SAFETY: the caller vouches for the tile, and the kernel that is chosen has its sizes.
    unsafe {
        if const { R::ACROSS > 2 } {
            match tile.columns.div_ceil(R::LANES) {
                4 => return by_rows!(4),
                3 => return by_rows!(3),
                _ => {}
            }
        }
        if tile.columns > R::LANES { by_rows!(2) } else { by_rows!(1) }
    }
}

/// The kernels for one type of right factor.
#[derive(Clone, Copy)]
pub(crate) struct Multiply<T> {
    pub tile: unsafe fn(&Tile<'_, T>, usize),
    pub dots: unsafe fn(&Dots<'_, T>) -> [T; COLUMNS],
}

impl<T: Lane> Multiply<T> {
    fn of<R: Register<Element = T>, S: Stored<T>>() -> Option<Self> {
        Some(Self { tile: dispatch::<R, S>, dots: R::enter_dots::<S> })
    }
}

/// The kernels of one instruction set.
#[derive(Clone, Copy)]
pub struct Kernels<T> {
    pub(crate) lanes: usize,
    /// The most columns of a tile.
    pub(crate) panel: usize,
    /// For a right factor of `T`, of `bf16` and of `f16`.
    pub(crate) multiply: [Option<Multiply<T>>; 3],
}

impl<T: Lane> Kernels<T> {
    fn of<R: Register<Element = T>>() -> Self {
        Self {
            lanes: R::LANES,
            panel: R::LANES * R::ACROSS,
            multiply: [Multiply::of::<R, T>(), None, None],
        }
    }

    pub(crate) fn portable() -> Self {
        Self::of::<Portable<T>>()
    }
}

/// Calls `$make` with the register of the instruction set in use.
macro_rules! of_best_set {
    ($make:ident, $avx512:ident, $avx2:ident, $neon:ident, $element:ty) => {{
        #[cfg(target_arch = "x86_64")]
        {
            use crate::vector::{InstructionSet, instruction_set};
            match instruction_set() {
                InstructionSet::Avx512 => Self::$make::<std::arch::x86_64::$avx512>(),
                InstructionSet::Avx2 => Self::$make::<std::arch::x86_64::$avx2>(),
                InstructionSet::Default => Self::$make::<Portable<$element>>(),
            }
        }
        #[cfg(target_arch = "aarch64")]
        return Self::$make::<std::arch::aarch64::$neon>();
        #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
        Self::$make::<Portable<$element>>()
    }};
}

impl Kernels<f32> {
    fn with_narrow<R: Register<Element = f32>>() -> Self {
        Self {
            multiply: [
                Multiply::of::<R, f32>(),
                Multiply::of::<R, bf16>(),
                Multiply::of::<R, f16>(),
            ],
            ..Self::of::<R>()
        }
    }

    pub(crate) fn for_floats() -> Self {
        of_best_set!(with_narrow, __m512, __m256, float32x4_t, f32)
    }
}

impl Kernels<f64> {
    pub(crate) fn for_doubles() -> Self {
        of_best_set!(of, __m512d, __m256d, float64x2_t, f64)
    }
}

impl<T> std::fmt::Debug for Kernels<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Kernels({ROWS} x {})", self.panel)
    }
}
