//! Joins the values along the middle dimension of dense `[outer, size, inner]` data.
//!
//! Values are joined in stages of fixed lengths. So a long sum loses few digits, and the result
//! does not depend on the number of threads.

use crate::formulas::log_add_exp;
use crate::vector::{fold, vectorized};
use crate::{Fresh, Lane, Ordered, Real};

/// A row is cut into sections of this length, which threads share.
const SECTION: usize = 1 << 16;
/// How many columns go together.
const STRIP: usize = 512;

/// A way to join values. It is a type, so that each gets loops of its own.
pub trait Join<T>: Copy + Sync {
    /// The join of two.
    fn of(self, a: T, b: T) -> T;

    /// A value that changes nothing if it is joined to a list that starts with `first`.
    fn neutral(self, first: T) -> T;
}

macro_rules! joins {
    ($(#[$doc:meta] $name:ident: $bound:ident, $of:path, $first:pat => $neutral:expr;)+) => {$(
        #[$doc]
        #[derive(Clone, Copy, Debug)]
        pub struct $name;

        impl<T: $bound> Join<T> for $name {
            #[inline(always)]
            fn of(self, a: T, b: T) -> T {
                $of(a, b)
            }

            #[inline(always)]
            fn neutral(self, $first: T) -> T {
                $neutral
            }
        }
    )+};
}

joins! {
    /// Adds.
    Sum: Lane, T::plus, _ => T::ZERO;
    /// Multiplies.
    Product: Lane, T::times, _ => T::ONE;
    /// Keeps the larger, or a NaN.
    Largest: Ordered, T::larger, first => first;
    /// Keeps the smaller, or a NaN.
    Smallest: Ordered, T::smaller, first => first;
    /// Adds the numbers of which these are the logarithms.
    LogSum: Real, log_add_exp, _ => T::neg_infinity();
}

/// The join of `term` of each value.
#[inline(always)]
pub(crate) fn of_row<T: Lane>(join: impl Join<T>, values: &[T], term: impl Fn(T) -> T) -> T {
    let neutral = join.neutral(values.first().map_or(T::ZERO, |&it| term(it)));
    let mut total = neutral;
    for section in values.chunks(SECTION) {
        let mut subtotal = neutral;
        for part in section.chunks(1 << 14) {
            let mut joined = neutral;
            for block in part.chunks(1 << 11) {
                let of_block = fold(
                    block,
                    neutral,
                    #[inline(always)]
                    |known, it| join.of(known, term(it)),
                    #[inline(always)]
                    |a, b| join.of(a, b),
                );
                joined = join.of(joined, of_block);
            }
            subtotal = join.of(subtotal, joined);
        }
        total = join.of(total, subtotal);
    }
    total
}

/// Fills `out`, which is `[outer, inner]`.
pub fn reduce<T: Lane>(
    join: impl Join<T>,
    src: &[T],
    [size, inner]: [usize; 2],
    out: &mut Fresh<'_, T>,
) {
    if inner > 1 {
        return reduce_columns(join, src, [size, inner], out);
    }
    let sections = size.div_ceil(SECTION).max(1);
    let of_sections = |out: &mut Fresh<'_, T>| {
        let group = (4096 / size.max(1)).max(1);
        out.for_each_chunk(
            (group, group * size.min(SECTION)),
            || (),
            |chunk, out, ()| {
                vectorized!({
                    for (index, out) in (chunk * group..).zip(out) {
                        let row = &src[index / sections * size..][..size];
                        let section = &row[index % sections * SECTION..];
                        *out = of_row(join, &section[..section.len().min(SECTION)], |it| it);
                    }
                },);
            },
        );
    };
    if sections == 1 {
        return of_sections(out);
    }
    let mut parts = Box::new_uninit_slice(out.len() * sections);
    let mut parts = Fresh::new(&mut parts);
    of_sections(&mut parts);
    reduce(join, parts.finish(), [sections, 1], out);
}

fn reduce_columns<T: Lane>(
    join: impl Join<T>,
    src: &[T],
    [size, inner]: [usize; 2],
    out: &mut Fresh<'_, T>,
) {
    /// How many rows are joined before their result is.
    const BAND: usize = 256;
    let bands = size.div_ceil(BAND).max(1);
    let of_bands = |out: &mut Fresh<'_, T>| {
        // Whole rows, unless there are too few of those to share.
        let width = if out.len() / inner < 8 && inner % STRIP == 0 { STRIP } else { inner };
        out.for_each_chunk(
            (width, width * size.min(BAND)),
            || (),
            |chunk, out, ()| {
                let (index, column) = (chunk * width / inner, chunk * width % inner);
                let rows = index % bands * BAND..size.min((index % bands + 1) * BAND);
                let row =
                    |row: usize| &src[(index / bands * size + row) * inner + column..][..width];
                vectorized!({
                    match rows.is_empty() {
                        true => out.fill(join.neutral(T::ZERO)),
                        false => out.copy_from_slice(row(rows.start)),
                    }
                    // Eight rows are joined in pairs first, which keeps digits and saves
                    // stores.
                    let singles = rows.end - rows.len().saturating_sub(1) % 8..rows.end;
                    for first in (rows.start + 1..singles.start).step_by(8) {
                        let (rows, out) = (
                            std::array::from_fn::<_, 8, _>(
                                #[inline(always)]
                                |it| row(first + it),
                            ),
                            &mut out[..width],
                        );
                        for column in 0..width {
                            let pair = {
                                #[inline(always)]
                                |it: usize| join.of(rows[it][column], rows[it + 1][column])
                            };
                            out[column] = join.of(
                                out[column],
                                join.of(join.of(pair(0), pair(2)), join.of(pair(4), pair(6))),
                            );
                        }
                    }
                    for values in singles.map(row) {
                        for (known, &value) in out.iter_mut().zip(values) {
                            *known = join.of(*known, value);
                        }
                    }
                },);
            },
        );
    };
    if bands == 1 {
        return of_bands(out);
    }
    let mut parts = Box::new_uninit_slice(out.len() * bands);
    let mut parts = Fresh::new(&mut parts);
    of_bands(&mut parts);
    reduce_columns(join, parts.finish(), [bands, inner], out);
}

/// Gives each element of `out` the join of its own value in `src` with those before it. The totals
/// are kept as `T`.
pub fn scan<T: Lane, S: Lane>(
    join: impl Join<T>,
    src: &[S],
    [size, inner]: [usize; 2],
    out: &mut Fresh<'_, S>,
) {
    let width = size * inner;
    out.for_each_chunk((width, 4 * width), Vec::<T>::new, |outer, out, totals| {
        let (first, later) = src[outer * width..][..width].split_at(inner);
        let (start, out) = out.split_at_mut(inner);
        start.copy_from_slice(first);
        // One total stays in a register.
        if let [first] = *first {
            let mut total = first.cast();
            for (out, &value) in out.iter_mut().zip(later) {
                total = join.of(total, value.cast());
                *out = total.cast();
            }
            return;
        }
        for (strip, first) in first.chunks(8 * STRIP).enumerate() {
            totals.clear();
            totals.extend(first.iter().map(|it| it.cast::<T>()));
            vectorized!(if size_of::<S>() == 4 => {
                for (row, values) in out.chunks_exact_mut(inner).zip(later.chunks_exact(inner)) {
                    let pairs = row[strip * 8 * STRIP..].iter_mut().zip(&values[strip * 8 * STRIP..]);
                    for ((out, &value), total) in pairs.zip(totals.iter_mut()) {
                        *total = join.of(*total, value.cast());
                        *out = total.cast();
                    }
                }
            });
        }
    });
}

/// Joins each row of `src` into the row of `out` that `targets` names, in order. It stops at the
/// first target that is out of range, and returns that.
pub fn join_into<T: Lane>(
    join: impl Join<T>,
    (src, width): (&[T], usize),
    targets: &[i64],
    out: &mut [T],
) -> Option<i64> {
    let count = out.len().checked_div(width)? as i64;
    for (row, &target) in src.chunks(width).zip(targets) {
        if !(0..count).contains(&target) {
            return Some(target);
        }
        let pairs = out[target as usize * width..][..width].iter_mut().zip(row);
        pairs.for_each(|(known, &value)| *known = join.of(*known, value));
    }
    None
}
