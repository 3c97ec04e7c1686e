//! Matrix products. The `gemm` crate multiplies each block on one thread, and we share the blocks out.

use std::ops::Range;

use c10_core::ScalarType;

use crate::{Fresh, Lane};
use crate::threads::{Disjoint, for_each_range, threads_for};

/// How many multiplications count as one operation on an element.
pub(crate) const PRODUCTS_PER_OPERATION: usize = 8;

/// A matrix in a slice, with any strides.
#[derive(Clone, Copy, Debug)]
pub struct Matrix<'a, T> {
    data: &'a [T],
    sizes: [usize; 2],
    strides: [usize; 2],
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
        // A stride that is never taken may be anything, and `gemm` reads the layout from both.
        let strides = [0, 1].map(|dim| {
            if sizes[dim] == 1 { sizes[1 - dim] * strides[1 - dim] } else { strides[dim] }
        });
        Self { data, sizes, strides }
    }

    pub(crate) fn row_major(data: &'a [T], rows: usize, columns: usize) -> Self {
        Self::new(data, [rows, columns], [columns, 1])
    }

    pub(crate) fn sizes(&self) -> [usize; 2] {
        self.sizes
    }

    pub(crate) fn transposed(self) -> Self {
        let Self { data, sizes: [rows, columns], strides: [down, across] } = self;
        Self { data, sizes: [columns, rows], strides: [across, down] }
    }

    pub(crate) fn rows(self, rows: Range<usize>) -> Self {
        let data = self.data.get(rows.start * self.strides[0]..).unwrap_or_default();
        Self::new(data, [rows.len(), self.sizes[1]], self.strides)
    }

    pub(crate) fn columns(self, columns: Range<usize>) -> Self {
        self.transposed().rows(columns).transposed()
    }
}

impl<T: Copy> Matrix<'_, T> {
    /// Copies the start of a row.
    #[inline(always)]
    pub(crate) fn read_row(&self, row: usize, out: &mut [T]) {
        let data = &self.data[row * self.strides[0]..];
        match self.strides[1] {
            1 => out.copy_from_slice(&data[..out.len()]),
            stride => out.iter_mut().enumerate().for_each(|(index, it)| *it = data[index * stride]),
        }
    }
}

/// Adds `scale · a · b` to the matrix at `out`, whose rows are `row_stride` apart.
///
/// # Safety
/// The caller alone has those elements, and they are initialised.
pub(crate) unsafe fn add_product_at<T: Lane>(
    out: *mut T,
    row_stride: usize,
    scale: T,
    a: Matrix<'_, T>,
    b: Matrix<'_, T>,
) {
    let ([rows, depth], [other_depth, columns]) = (a.sizes, b.sizes);
    assert_eq!(depth, other_depth);
    if [rows, depth, columns].contains(&0) {
        return;
    }
    if T::DTYPE == ScalarType::Long {
        for (row, step) in (0..rows).flat_map(|row| (0..depth).map(move |step| (row, step))) {
            // SAFETY: the caller's.
            let sums =
                unsafe { std::slice::from_raw_parts_mut(out.add(row * row_stride), columns) };
            let factor = scale.times(a.data[row * a.strides[0] + step * a.strides[1]]);
            for (column, sum) in sums.iter_mut().enumerate() {
                *sum = sum.plus(factor.times(b.data[step * b.strides[0] + column * b.strides[1]]));
            }
        }
        return;
    }
    let ([a_down, a_across], [b_down, b_across]) =
        (a.strides.map(|it| it as isize), b.strides.map(|it| it as isize));
    // SAFETY: both matrices lie in their slices, the caller vouches for `out`, and `gemm` has the type.
    unsafe {
        #[rustfmt::skip]
        gemm::gemm(
            rows, columns, depth,
            out, 1, row_stride as isize, true,
            a.data.as_ptr(), a_across, a_down,
            b.data.as_ptr(), b_across, b_down,
            T::ONE, scale, false, false, false, gemm::Parallelism::None,
        );
    }
}

/// Adds `scale · a · b` to the row-major `out`, on this thread.
pub(crate) fn add_product<T: Lane>(out: &mut [T], scale: T, a: Matrix<'_, T>, b: Matrix<'_, T>) {
    assert_eq!(out.len(), a.sizes[0] * b.sizes[1]);
    // SAFETY: the slice has just those elements.
    unsafe { add_product_at(out.as_mut_ptr(), b.sizes[1], scale, a, b) }
}

/// Part `index` of `parts` of `0..count`. Its edges suit the kernels' blocks.
pub(crate) fn share(count: usize, parts: usize, index: usize) -> Range<usize> {
    let step = count.div_ceil(parts).next_multiple_of(16);
    count.min(index * step)..count.min((index + 1) * step)
}

/// Adds `scale` times the product of `pair(index)` to each row-major matrix of `sizes` in `out`.
///
/// # Panics
/// A pair's product has other sizes.
pub fn add_products<'a, T: Lane>(
    out: &mut [T],
    sizes: [usize; 2],
    scale: T,
    pair: impl Fn(usize) -> [Matrix<'a, T>; 2] + Sync,
) {
    let [rows, columns] = sizes;
    if out.is_empty() {
        return;
    }
    let (count, depth) = (out.len() / (rows * columns), pair(0)[0].sizes[1]);
    let threads = threads_for(
        out.len().saturating_mul(depth) / PRODUCTS_PER_OPERATION.min(rows).min(columns),
    );
    let (parts, out) = (
        if count >= 4 * threads || count % threads == 0 { 1 } else { threads },
        Disjoint::new(out),
    );
    for_each_range(threads, count * parts, (count * parts).div_ceil(4 * threads), &|tasks| {
        for (index, part) in tasks.map(|task| (task / parts, task % parts)) {
            let [a, b] = pair(index);
            assert_eq!([a.sizes[0], b.sizes[1]], sizes);
            // Each thread reads all of the smaller operand, and its own part of the larger.
            let (down, across) = match rows > columns {
                true => (share(rows, parts, part), 0..columns),
                false => (0..rows, share(columns, parts, part)),
            };
            let first = out.at((index * rows + down.start) * columns + across.start);
            // SAFETY: the block is inside `out`, and no other task has any of it.
            unsafe { add_product_at(first, columns, scale, a.rows(down), b.columns(across)) };
        }
    });
}

/// `left · right + bias`.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct Product<'a, T> { pub left: Matrix<'a, T>, pub right: Matrix<'a, T>, pub bias: Option<Matrix<'a, T>> }

/// Fills.
pub fn products<'a, T: Lane>(out: &mut Fresh<'_, T>, sizes: [usize; 2], product: impl Fn(usize) -> Product<'a, T> + Sync) {
    out.for_each_chunk((sizes[1], sizes[1]), || (), |row, out, ()| if let Some(b) = product(row / sizes[0]).bias { b.read_row(row % sizes[0], out) });
    add_products(out.finish(), sizes, T::ONE, |i| { let p = product(i); [p.left, p.right] });
}
