//! Matrix products. An element's sum has one order, whatever the number of threads.

#[cfg(target_arch = "x86_64")]
mod avx2;
pub(crate) mod block;
mod dots;
mod factors;
mod registers;
mod scratch;
mod tile;

use block::STRIP;
pub(crate) use factors::Places;
pub use factors::{Elements, Left, Matrix, Product, Right, panel_width};
pub(crate) use scratch::Scratch;
pub(crate) use tile::{Kernels, ROWS};

use crate::threads::{Disjoint, for_each_range, threads_for};
use crate::{Fresh, Lane};

/// How many multiplications count as one operation on an element.
pub(crate) const PRODUCTS_PER_OPERATION: usize = 8;

/// How a batch of products is cut into tasks.
#[derive(Debug, PartialEq)]
struct Partition {
    height: usize,
    width: usize,
}

impl Partition {
    /// The tasks are large enough to reuse what they fetch, and many enough to share evenly.
    fn new(
        count: usize,
        [rows, columns]: [usize; 2],
        threads: usize,
        panel: usize,
        is_packed: bool,
    ) -> Self {
        // A factor that is not packed yet is packed again by each band of rows.
        let (tallest, lowest) =
            if is_packed { (64 * ROWS, 4 * ROWS) } else { (256 * ROWS, 16 * ROWS) };
        if is_packed && rows <= lowest {
            // Nothing is fetched twice, however small the tasks are.
            return Self { height: rows, width: panel };
        }
        let (mut bands, mut width) = (rows.div_ceil(tallest), STRIP);
        let tasks =
            |bands: usize, width: usize| count.saturating_mul(bands * columns.div_ceil(width));
        // Threads are seldom equally quick, so with few tasks one would wait for the other's last.
        if is_packed && threads > 1 && tasks(bands, width) < 16 * threads {
            width = panel.max(STRIP / 2);
        }
        let is_even = |tasks: usize| tasks >= 8 * threads || tasks.is_multiple_of(threads);
        while !is_even(tasks(bands, width)) {
            match (
                rows / (bands + 1) >= lowest && rows > columns,
                width > panel.max(STRIP / 2) && columns > width / 2,
            ) {
                (false, true) => width /= 2,
                _ if rows / (bands + 1) >= lowest => bands += 1,
                _ if width > panel && tasks(bands, width) < threads => width /= 2,
                _ => break,
            }
        }
        Self { height: rows.div_ceil(bands).next_multiple_of(ROWS), width }
    }
}

/// Fills each matrix of `sizes` in `out` with `product` of its number. `groups` of them lie side by
/// side in the same rows.
///
/// # Panics
/// A product has other sizes, or the matrices do not fill `out`.
pub fn products<'a, T: Lane>(
    out: &mut Fresh<'_, T>,
    (sizes, groups): ([usize; 2], usize),
    product: impl Fn(usize) -> Product<'a, T> + Sync,
) {
    share(out, (sizes, groups), &product);
}

fn share<'a, T: Lane>(
    out: &mut Fresh<'_, T>,
    (sizes, groups): ([usize; 2], usize),
    product: &(dyn Fn(usize) -> Product<'a, T> + Sync),
) {
    let [rows, columns] = sizes;
    if out.is_empty() {
        return;
    }
    assert!(out.len().is_multiple_of(rows.saturating_mul(columns).saturating_mul(groups)));
    let (count, first) = (out.len() / (rows * columns), product(0));
    let threads = threads_for(
        out.len().saturating_mul(first.left.depth() + 1)
            / PRODUCTS_PER_OPERATION.min(rows).min(columns),
    );
    let Partition { height, width } = Partition::new(
        count,
        sizes,
        threads,
        panel_width::<T>(),
        matches!(first.right, Right::Packed(..)) || first.is_by_dots(),
    );
    // Such tasks are tiny, and a longer one reads memory in longer runs.
    let width = if first.is_by_dots() { width.max(64) } else { width };
    let (bands, strips) = (rows.div_ceil(height), columns.div_ceil(width));
    let tasks = count * bands * strips;
    let write = |out: Disjoint<'_, T>| {
        for_each_range(threads, tasks, tasks.div_ceil(16 * threads), &|tasks| {
            Scratch::with_kept(|scratch| {
                for task in tasks {
                    let (index, row, column) = (
                        task / strips / bands,
                        task / strips % bands * height,
                        task % strips * width,
                    );
                    let first = out.at((index / groups * rows * groups + index % groups) * columns);
                    let part = (row..rows.min(row + height), column..columns.min(column + width));
                    // SAFETY: the part is inside `out`, and no other task has any of it.
                    unsafe {
                        block::write(&product(index), part, (first, groups * columns), scratch)
                    };
                }
            });
        })
    };
    // SAFETY: the tasks cover every row and column of every matrix.
    unsafe { out.write_all(write) };
}

/// Overwrites the row-major `out` with `product`, on this thread.
pub(crate) fn on_this_thread<T: Lane>(
    out: &mut [T],
    columns: usize,
    product: &Product<'_, T>,
    scratch: &mut Scratch,
) {
    let rows = out.len().checked_div(columns).unwrap_or(0);
    // SAFETY: the slice has those rows and columns.
    unsafe { block::write(product, (0..rows, 0..columns), (out.as_mut_ptr(), columns), scratch) }
}

#[cfg(test)]
mod tests {
    use super::Partition;

    #[test]
    fn sixty_four_threads_each_get_a_task_and_none_gets_twice_its_share() {
        for (count, sizes) in [
            (1, [1024, 1024]),
            (1, [512, 3072]),
            (1, [1, 32000]),
            (96, [128, 128]),
            (1, [12544, 64]),
        ] {
            for panel in [16, 64] {
                let Partition { height, width } = Partition::new(count, sizes, 64, panel, true);
                let tasks = count * sizes[0].div_ceil(height) * sizes[1].div_ceil(width);
                assert!(
                    tasks >= 64 && tasks.next_multiple_of(64) < 2 * tasks,
                    "{sizes:?}: {tasks}"
                );
            }
        }
    }
}
