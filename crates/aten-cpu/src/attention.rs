//! Scaled dot-product attention, a block of queries at a time, so that its scores stay in the cache.

use crate::{Fresh, Real};
use crate::matmul::{Matrix, PRODUCTS_PER_OPERATION, add_product};
use crate::rows::{Softmax, softmax_in_place};
use crate::threads::{Disjoint, for_each_range, threads_for};
use crate::vector::vectorized;

const QUERIES_PER_BLOCK: usize = 128;

/// The operands of one head.
#[derive(Clone, Copy, Debug)]
pub struct Head<'a, T> {
    /// A row for each query.
    pub queries: Matrix<'a, T>,
    /// A row for each key.
    pub keys: Matrix<'a, T>,
    /// A row for each key.
    pub values: Matrix<'a, T>,
    /// What is added to the scores, with a row for each query.
    pub bias: Option<Matrix<'a, T>>,
}

/// Adds the attention of each `head(index)` to the dense `[head, query, feature]` of `out`. A query
/// that may see no key gets zeros. If `is_causal`, one sees no key with a higher number than its own.
///
/// # Panics
/// The heads differ in their sizes.
pub fn attend<'a, T: Real>(
    out: &mut Fresh<'_, T>,
    scale: T,
    is_causal: bool,
    head: impl Fn(usize) -> Head<'a, T> + Sync,
) {
    if out.is_empty() {
        return;
    }
    let ([queries, _], [keys, width]) = (head(0).queries.sizes(), head(0).values.sizes());
    let blocks = queries.div_ceil(QUERIES_PER_BLOCK);
    let tasks = out.len() / (queries * width) * blocks;
    let threads = threads_for(out.len().saturating_mul(4 * keys) / PRODUCTS_PER_OPERATION);
    let (step, out) = (queries.div_ceil(blocks), Disjoint::new(out.finish()));
    for_each_range(threads, tasks, tasks.div_ceil(8 * threads), &|tasks| {
        let mut scores = Vec::new();
        for (index, first) in tasks.map(|task| (task / blocks, queries.min(task % blocks * step))) {
            let (head, rows) = (head(index), first..queries.min(first + step));
            let seen = if is_causal { keys.min(rows.end) } else { keys };
            scores.clear();
            scores.resize(rows.len() * seen, T::ZERO);
            if let Some(bias) = head.bias {
                scores
                    .chunks_exact_mut(seen.max(1))
                    .zip(rows.clone())
                    .for_each(|(scores, row)| bias.read_row(row, scores));
            }
            add_product(
                &mut scores,
                scale,
                head.queries.rows(rows.clone()),
                head.keys.rows(0..seen).transposed(),
            );
            vectorized(
                #[inline(always)]
                || {
                    for (scores, row) in scores.chunks_exact_mut(seen.max(1)).zip(rows.clone()) {
                        let (visible, hidden) =
                            scores.split_at_mut(if is_causal { seen.min(row + 1) } else { seen });
                        softmax_in_place(Softmax::Safe, visible);
                        hidden.fill(T::ZERO);
                    }
                },
            );
            // SAFETY: the rows are inside `out`, and no other task has any of them.
            let out = unsafe {
                std::slice::from_raw_parts_mut(
                    out.at((index * queries + first) * width),
                    rows.len() * width,
                )
            };
            add_product(
                out,
                T::ONE,
                Matrix::row_major(&scores, rows.len(), seen),
                head.values.rows(0..seen),
            );
        }
    });
}
