//! Transposes in registers, one square at a time.

use std::cell::Cell;
use std::marker::PhantomData;

use super::Kernel;
use crate::copy::arch::{Isa, Vector};
use crate::copy::axes::Cursor;
use crate::copy::lookahead::Lookahead;

/// A matrix whose rows are contiguous in the source, and whose columns are in the destination.
///
/// Tables say where each starts, so that a side can stand for several short dimensions.
pub struct Matrix<'a, 'b> {
    pub at: Cursor,
    /// The byte offset of each row in the source.
    pub rows: &'a [usize],
    /// The byte offset of each column in the destination.
    pub columns: &'a [usize],
    /// Whether to finish a band of columns before the next, or else a band of rows.
    pub by_columns: bool,
    /// Counts elements.
    pub ahead: &'a Cell<Lookahead<'b>>,
}

type MatrixFn = unsafe fn(&Matrix);

pub fn select<I: Isa>(width: usize, rows: usize, columns: usize) -> Option<MatrixFn> {
    macro_rules! kernels {
        ($width:literal: $($vector:ident)+) => {
            &[$((
                size_of::<I::$vector>() / $width,
                enter::<I, Transpose<I::$vector, $width, { 16 / $width }>> as MatrixFn,
            )),+]
        };
    }
    let kernels: &[(usize, MatrixFn)] = match width {
        // A square of 64 by 64 is too much for the registers.
        1 => kernels!(1: Middle Narrow),
        2 => kernels!(2: Wide Middle Narrow),
        4 => kernels!(4: Wide Middle Narrow),
        8 => kernels!(8: Wide Middle Narrow),
        _ => &[],
    };
    // A square takes about two and a half times as long as one of half its side.
    let cost = |side: usize| {
        rows.div_ceil(side) * columns.div_ceil(side) * side * (side.ilog2() as usize + 2)
    };
    let fitting = kernels.iter().filter(|(side, _)| *side <= rows.min(columns));
    fitting.min_by_key(|(side, _)| cost(*side)).map(|&(_, kernel)| kernel)
}

unsafe fn enter<I: Isa, K: for<'a, 'b> Kernel<Matrix<'a, 'b>>>(matrix: &Matrix) {
    // SAFETY: a table has this kernel only for a set that the CPU has, and its caller vouches for
    // the matrix.
    unsafe { I::enter::<_, K>(matrix) }
}

/// For elements of `WIDTH` bytes, `PER_LANE` to a lane. The matrix is at least one square.
struct Transpose<V, const WIDTH: usize, const PER_LANE: usize>(PhantomData<V>);

impl<V: Vector, const WIDTH: usize, const PER_LANE: usize> Kernel<Matrix<'_, '_>>
    for Transpose<V, WIDTH, PER_LANE>
{
    #[inline(always)]
    unsafe fn run<I: Isa>(matrix: &Matrix) {
        let Matrix { at, rows, columns, .. } = *matrix;
        let mut ahead = matrix.ahead.get();
        let side = V::LANES * PER_LANE;
        // The last square of each side steps back to overlap its neighbour, so none is partial.
        let by_columns = matrix.by_columns;
        let (outer, inner) = if by_columns { (columns, rows) } else { (rows, columns) };
        for i in 0..outer.len().div_ceil(side) {
            let i = (i * side).min(outer.len() - side);
            for j in 0..inner.len().div_ceil(side) {
                let j = (j * side).min(inner.len() - side);
                let (row, column) = if by_columns { (j, i) } else { (i, j) };
                // SAFETY: the square lies within the matrix.
                unsafe {
                    let (rows, columns) = (rows.as_ptr().add(row), columns.as_ptr().add(column));
                    Self::square(at.add(row * WIDTH, column * WIDTH), rows, columns);
                }
                if side >= 16 {
                    ahead.advance(side * side);
                }
            }
            // Small squares take too little time each to be worth the count.
            if side < 16 {
                ahead.advance(side * inner.len());
            }
        }
        matrix.ahead.set(ahead);
    }
}

impl<V: Vector, const WIDTH: usize, const PER_LANE: usize> Transpose<V, WIDTH, PER_LANE> {
    /// Transposes within the lanes of each band of rows, and then the lanes among the bands.
    #[inline(always)]
    unsafe fn square(at: Cursor, rows: *const usize, columns: *const usize) {
        // SAFETY: the caller vouches for a square's worth of both tables, and for their targets.
        unsafe {
            let mut bands = [Self::band(at.src, rows); 4];
            if V::LANES > 1 {
                bands[1] = Self::band(at.src, rows.add(PER_LANE));
            }
            if V::LANES > 2 {
                bands[2] = Self::band(at.src, rows.add(2 * PER_LANE));
                bands[3] = Self::band(at.src, rows.add(3 * PER_LANE));
            }
            #[expect(clippy::needless_range_loop, reason = "it indexes every band")]
            for column in 0..PER_LANE {
                let [a, b] = bands[0][column].unzip_lanes(bands[1][column]);
                let mut lanes = [a, b, a, b];
                if V::LANES > 2 {
                    let [c, d] = bands[2][column].unzip_lanes(bands[3][column]);
                    [lanes[0], lanes[2]] = a.unzip_lanes(c);
                    [lanes[1], lanes[3]] = b.unzip_lanes(d);
                }
                for (lane, &vector) in lanes[..V::LANES].iter().enumerate() {
                    let dst = at.dst.add(*columns.add(lane * PER_LANE + column));
                    dst.cast::<V>().write_unaligned(vector);
                }
            }
        }
    }

    /// Loads `PER_LANE` rows, and transposes within their lanes by repeated perfect shuffles.
    #[inline(always)]
    unsafe fn band(src: *const u8, rows: *const usize) -> [V; PER_LANE] {
        // SAFETY: the caller vouches for the rows, and for the CPU.
        unsafe {
            let mut band = [src.add(*rows).cast::<V>().read_unaligned(); PER_LANE];
            for (row, vector) in band.iter_mut().enumerate() {
                *vector = src.add(*rows.add(row)).cast::<V>().read_unaligned();
            }
            for _ in 0..PER_LANE.ilog2() {
                let before = band;
                for pair in 0..PER_LANE / 2 {
                    [band[2 * pair], band[2 * pair + 1]] =
                        before[pair].zip::<WIDTH>(before[pair + PER_LANE / 2]);
                }
            }
            band
        }
    }
}
