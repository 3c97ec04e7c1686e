//! The operands of a product. Each is checked against its slice when it is made.

use std::ops::Range;

use c10_core::{bf16, f16};

use crate::{Activation, Lane};

/// A matrix in a slice, with any strides.
#[derive(Clone, Copy, Debug)]
pub struct Matrix<'a, T> {
    pub(super) data: &'a [T],
    pub(super) sizes: [usize; 2],
    pub(super) strides: [usize; 2],
}

impl<T> Default for Matrix<'_, T> {
    fn default() -> Self {
        Self { data: &[], sizes: [0; 2], strides: [0; 2] }
    }
}

impl<'a, T> Matrix<'a, T> {
    /// The matrix that starts at the start of `data`.
    ///
    /// # Panics
    /// It reaches beyond `data`.
    pub fn new(data: &'a [T], sizes: [usize; 2], strides: [usize; 2]) -> Self {
        let reach = |dim: usize| sizes[dim].saturating_sub(1).saturating_mul(strides[dim]);
        assert!(sizes.contains(&0) || reach(0).saturating_add(reach(1)) < data.len());
        let strides = if sizes.contains(&0) { [0, 1] } else { strides };
        // A stride that is never taken may be anything, and 1 suits every kernel.
        Self { data, sizes, strides: [strides[0], if sizes[1] <= 1 { 1 } else { strides[1] }] }
    }

    pub(crate) fn row_major(data: &'a [T], rows: usize, columns: usize) -> Self {
        Self::new(data, [rows, columns], [columns, 1])
    }

    pub(crate) fn sizes(&self) -> [usize; 2] {
        self.sizes
    }

    pub(crate) fn has_dense_rows(&self) -> bool {
        self.strides[1] == 1 || self.sizes.contains(&0)
    }

    pub(crate) fn transposed(self) -> Self {
        let Self { data, sizes: [rows, columns], strides: [down, across] } = self;
        Self::new(data, [columns, rows], [across, down])
    }

    pub(crate) fn rows(self, rows: Range<usize>) -> Self {
        let data = self.data.get(rows.start * self.strides[0]..).unwrap_or_default();
        Self::new(data, [rows.len(), self.sizes[1]], self.strides)
    }

    pub(crate) fn columns(self, columns: Range<usize>) -> Self {
        let data = self.data.get(columns.start * self.strides[1]..).unwrap_or_default();
        Self::new(data, [self.sizes[0], columns.len()], self.strides)
    }

    /// One of dense rows.
    #[inline(always)]
    pub(crate) fn row(&self, row: usize) -> &'a [T] {
        self.data
            .get(row * self.strides[0]..)
            .unwrap_or_default()
            .get(..self.sizes[1])
            .unwrap_or_default()
    }
}

/// A left factor. Each row is `run` elements at each of some offsets from its start, so that the
/// windows of a convolution are rows without being copied.
#[derive(Clone, Copy, Debug)]
pub struct Left<'a, T> {
    pub(super) data: &'a [T],
    pub(super) rows: usize,
    /// If it is empty, rows are `stride` apart.
    starts: &'a [usize],
    stride: usize,
    pub(super) offsets: &'a [usize],
    pub(super) run: usize,
}

/// Positions, and the largest of them.
#[derive(Debug)]
pub(crate) struct Places(Vec<usize>, usize);

impl Places {
    pub fn new(places: Vec<usize>) -> Self {
        let largest = places.iter().copied().max().unwrap_or(0);
        Self(places, largest)
    }
}

impl<'a, T> Left<'a, T> {
    /// # Panics
    /// The matrix does not have dense rows.
    pub fn of(matrix: Matrix<'a, T>) -> Self {
        assert!(matrix.has_dense_rows());
        Self {
            data: matrix.data,
            rows: matrix.sizes[0],
            starts: &[],
            stride: matrix.strides[0],
            offsets: &[0],
            run: matrix.sizes[1],
        }
    }

    pub(crate) fn windows(
        data: &'a [T],
        starts: &'a Places,
        offsets: &'a Places,
        run: usize,
    ) -> Self {
        assert!(starts.1.saturating_add(offsets.1).saturating_add(run) <= data.len() || run == 0);
        Self { data, rows: starts.0.len(), starts: &starts.0, stride: 0, offsets: &offsets.0, run }
    }

    pub(super) fn depth(&self) -> usize {
        self.offsets.len() * self.run
    }

    #[inline(always)]
    pub(super) fn start(&self, row: usize) -> usize {
        if self.starts.is_empty() { row * self.stride } else { self.starts[row] }
    }
}

/// The elements of a packed factor.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs, reason = "the types say it")]
pub enum Elements<'a, T> {
    Wide(&'a [T]),
    BFloat16(&'a [bf16]),
    Half(&'a [f16]),
}

impl<T> Elements<'_, T> {
    /// Which of a set's kernels reads them, where they are, how many, and how wide.
    pub(super) fn raw(&self) -> (usize, *const u8, usize, usize) {
        match self {
            Self::Wide(it) => (0, it.as_ptr().cast(), it.len(), size_of::<T>()),
            Self::BFloat16(it) => (1, it.as_ptr().cast(), it.len(), 2),
            Self::Half(it) => (2, it.as_ptr().cast(), it.len(), 2),
        }
    }

    /// Those from `start` on.
    pub fn skip(self, start: usize) -> Self {
        match self {
            Self::Wide(it) => Self::Wide(&it[start..]),
            Self::BFloat16(it) => Self::BFloat16(&it[start..]),
            Self::Half(it) => Self::Half(&it[start..]),
        }
    }
}

/// A right factor.
#[derive(Clone, Copy, Debug)]
pub enum Right<'a, T> {
    /// With any strides. It is packed a block at a time.
    Plain(Matrix<'a, T>),
    /// Like `Plain`, for a product in `f32`. It is widened a block at a time.
    BFloat16(Matrix<'a, bf16>),
    /// Like `BFloat16`.
    Half(Matrix<'a, f16>),
    /// `[panel, depth, column]`, with [`panel_width`] columns in each panel, and this depth. The
    /// last panel is filled up with anything.
    Packed(Elements<'a, T>, usize),
}

/// Evaluates `$plain` with the matrix of a [`Right`] and the number of the kernel that reads it, or
/// else `$packed`.
macro_rules! with_right {
    ($right:expr, |$matrix:pat_param, $kind:pat_param| $plain:expr, |$elements:pat_param, $depth:pat_param| $packed:expr) => {
        match $right {
            Right::Plain($matrix) => {
                let $kind = 0;
                $plain
            }
            Right::BFloat16($matrix) => {
                let $kind = 1;
                $plain
            }
            Right::Half($matrix) => {
                let $kind = 2;
                $plain
            }
            Right::Packed($elements, $depth) => $packed,
        }
    };
}
pub(super) use with_right;

/// How many columns a panel of [`Right::Packed`] has on this CPU.
pub fn panel_width<T: Lane>() -> usize {
    T::kernels().panel
}

/// `activation(left · right + bias + addend)`.
#[derive(Clone, Copy, Debug)]
pub struct Product<'a, T> {
    /// A row for each of the result's.
    pub left: Left<'a, T>,
    /// A column for each of the result's.
    pub right: Right<'a, T>,
    /// With the result's sizes, and a stride across of 0 or 1.
    pub bias: Option<Matrix<'a, T>>,
    /// With the result's sizes, and dense rows.
    pub addend: Option<Matrix<'a, T>>,
    /// It comes last.
    pub activation: Option<Activation>,
}

impl<'a, T> Product<'a, T> {
    /// Whether each result is best taken as the sum along a row of each factor.
    pub(super) fn is_by_dots(&self) -> bool {
        let is_turned =
            with_right!(&self.right, |it, _| it.strides[0] == 1 && it.sizes[0] > 1, |_, _| false);
        is_turned
            && self.left.rows <= super::ROWS
            && matches!((self.left.offsets, &self.addend, self.activation), ([0], None, None))
    }

    /// With nothing added or applied.
    pub fn of(left: Left<'a, T>, right: Right<'a, T>) -> Self {
        Self { left, right, bias: None, addend: None, activation: None }
    }
}
