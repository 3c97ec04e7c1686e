//! The kernel for very few rows, and a right factor whose columns are dense: a weight as PyTorch
//! stores it. Each weight is used as it arrives from memory, and nothing is packed.

use super::registers::Register;
use super::tile::Stored;
use crate::Lane;

/// How many columns are summed together.
pub(super) const COLUMNS: usize = 4;
/// Each block of the depth is summed on its own, which keeps digits.
const BLOCK: usize = 4096;
/// How many bytes ahead memory is asked for.
const AHEAD: usize = 1024;

/// The sums of the products of `left` with each of some columns, which are as long.
pub(crate) struct Dots<'a, T> {
    pub left: &'a [T],
    pub columns: [*const u8; COLUMNS],
    /// How many bytes further on the next call's columns are.
    pub next: usize,
}

/// # Safety
/// The CPU has the instruction set, and the columns have elements of `S`.
#[inline(always)]
pub(super) unsafe fn multiply<R: Register, S: Stored<R::Element>>(
    dots: &Dots<'_, R::Element>,
) -> [R::Element; COLUMNS] {
    let (left, columns) = (dots.left, dots.columns.map(<*const u8>::cast::<S>));
    let (step, zero) = (2 * R::LANES, R::Element::ZERO);
    let (whole, bytes) = (left.len() / step * step, left.len() * size_of::<S>());
    let mut results = [zero; COLUMNS];
    // SAFETY: no load passes the length of `left`, which each column has too.
    unsafe {
        let mut totals = [R::splat(zero); COLUMNS];
        for start in (0..whole).step_by(BLOCK) {
            let mut sums = [[R::splat(zero); 2]; COLUMNS];
            let (mut at, end) = (start, whole.min(start + BLOCK));
            while at < end {
                let values =
                    [R::load(left.as_ptr().add(at)), R::load(left.as_ptr().add(at + R::LANES))];
                let ahead = at * size_of::<S>() + AHEAD.min(bytes);
                let ahead = if ahead < bytes { ahead } else { ahead - bytes + dots.next };
                for (sums, column) in sums.iter_mut().zip(columns) {
                    R::prefetch(column.cast::<u8>().wrapping_add(ahead));
                    sums[0] = sums[0].add_product(values[0], S::load(column.add(at)));
                    sums[1] = sums[1].add_product(values[1], S::load(column.add(at + R::LANES)));
                }
                at += step;
            }
            for (total, [a, b]) in totals.iter_mut().zip(sums) {
                *total = total.add(a.add(b));
            }
        }
        for ((result, total), column) in results.iter_mut().zip(totals).zip(columns) {
            let mut lanes = [zero; 16];
            total.store(lanes.as_mut_ptr());
            let mut count = R::LANES;
            while count > 1 {
                count /= 2;
                (0..count).for_each(|lane| lanes[lane] = lanes[lane].plus(lanes[lane + count]));
            }
            *result = lanes[0];
            for (at, value) in left.iter().enumerate().skip(whole) {
                *result = result.plus(value.times(column.add(at).read().cast()));
            }
        }
    }
    results
}
