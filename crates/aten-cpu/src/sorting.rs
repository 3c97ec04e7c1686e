//! Kernels that find places in each row of a dense matrix, by the order of its values. `width` is
//! the length of an input row.

use crate::reduction::{Largest, Smallest, of_row};
use crate::vector::vectorized;
use crate::{Fresh, Ordered};

/// The indices of the first `count` of each row in sorted order. Equal ones keep their order, and a
/// NaN is the largest.
pub fn first_in_order<T: Ordered>(
    (src, width): (&[T], usize),
    (count, descending): (usize, bool),
    out: &mut Fresh<'_, i64>,
) {
    let key = move |value: T| if descending { !value.rank() } else { value.rank() };
    out.for_each_chunk((count, 8 * width), Vec::new, |row, out, ranked| {
        let row = &src[row * width..][..width];
        ranked.clear();
        if count < width / 8 {
            // Most values are worse than `count` that came before, and cost one comparison.
            let mut limit = u64::MAX;
            for (block, start) in row.chunks(32).zip((0..).step_by(32)) {
                let best = vectorized!(block.iter().fold(u64::MAX, |best, &it| best.min(key(it))),);
                if best <= limit {
                    ranked.extend(
                        block.iter().map(|&it| key(it)).zip(start..).filter(|it| it.0 <= limit),
                    );
                }
                if ranked.len() >= 2 * count {
                    limit = ranked.select_nth_unstable(count - 1).1.0;
                    ranked.truncate(count);
                }
            }
        } else if T::DTYPE.item_size() == 4 && u32::try_from(width).is_ok() {
            // With the index in the low half of the key, one word is sorted and not two.
            let mut packed: Vec<u64> =
                row.iter().zip(0..).map(|(&it, at)| key(it) >> 32 << 32 | at).collect();
            packed.sort_unstable();
            return out.iter_mut().zip(packed).for_each(|(index, it)| *index = (it as u32).into());
        } else {
            ranked.extend(row.iter().map(|&it| key(it)).zip(0i64..));
        }
        ranked.sort_unstable();
        out.iter_mut().zip(ranked).for_each(|(index, found)| *index = found.1);
    });
}

/// The index of each row's first NaN, or else of its first largest or smallest.
pub fn arg_extreme<T: Ordered>(
    (src, width): (&[T], usize),
    is_largest: bool,
    out: &mut Fresh<'_, i64>,
) {
    out.for_each_chunk(
        (1, 2 * width),
        || (),
        |row, out, ()| {
            let row = &src[row * width..][..width];
            vectorized!({
                let best = if is_largest {
                    of_row(Largest, row, |it| it)
                } else {
                    of_row(Smallest, row, |it| it)
                };
                let is_best = |it: T| (it == best) | it.is_unordered();
                let mut start = 0;
                for block in row.as_chunks::<64>().0 {
                    if block.iter().fold(false, |found, &it| found | is_best(it)) {
                        break;
                    }
                    start += 64;
                }
                out[0] =
                    (start + row[start..].iter().position(|&it| is_best(it)).unwrap_or(0)) as i64;
            },);
        },
    );
}

/// For each element, the index of the last NaN so far, or else of the last largest or smallest.
pub fn running_extreme<T: Ordered>(
    (src, width): (&[T], usize),
    is_largest: bool,
    out: &mut Fresh<'_, i64>,
) {
    out.for_each_chunk(
        (width, 4 * width),
        || (),
        |row, out, ()| {
            let (row, mut best) = (&src[row * width..][..width], 0);
            for (index, (out, value)) in out.iter_mut().zip(row).enumerate() {
                let is_better = if is_largest { *value >= row[best] } else { *value <= row[best] };
                best = if is_better || value.is_unordered() { index } else { best };
                *out = best as i64;
            }
        },
    );
}

/// For each of `values`, how many of its row of `sorted` are below it, or with `right` not above
/// it.
pub fn search<T: Ordered>(
    (sorted, width): (&[T], usize),
    (values, count): (&[T], usize),
    right: bool,
    out: &mut Fresh<'_, i64>,
) {
    out.for_each_chunk(
        (count, 16 * count),
        || (),
        |row, out, ()| {
            let sorted = &sorted[row * width..][..width];
            for (place, value) in out.iter_mut().zip(&values[row * count..]) {
                // Boundaries that are not sorted give what PyTorch's bisection gives.
                let (mut low, mut high) = (0, width);
                while low < high {
                    let middle = low + (high - low) / 2;
                    let is_after =
                        if right { sorted[middle] > *value } else { sorted[middle] >= *value };
                    (low, high) = if is_after { (low, middle) } else { (middle + 1, high) };
                }
                *place = low as i64;
            }
        },
    );
}
