//! Scaled dot-product attention, a block of queries at a time, so that its scores stay in the
//! cache.

use c10_core::{Result, list};

use crate::matmul::{
    Elements, Left, Matrix, PRODUCTS_PER_OPERATION, Product, ROWS, Right, on_this_thread,
    panel_width,
};
use crate::matmul::{Scratch, block};
use crate::rows::peak;
use crate::threads::{Disjoint, for_each_range, threads_for};
use crate::vector::vectorized;
use crate::{Fresh, Real};

/// About how many scores a block has.
const SCORES: usize = 1 << 15;

/// The operands of one head. All have dense rows.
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

/// What all heads share.
#[derive(Clone, Copy, Debug)]
pub struct Attention<T> {
    /// The factor of the scores.
    pub scale: T,
    /// Whether a query sees no key with a higher number than its own.
    pub is_causal: bool,
    /// How many heads lie side by side in the rows of the result.
    pub heads: usize,
    /// What a query gets whose keys are all hidden: zero, or NaN.
    pub unseeing: T,
}

impl<T: Real> Attention<T> {
    /// Fills `out`, which is `[batch, query, head, feature]`, from each `head(index)`.
    ///
    /// # Errors
    /// Memory runs out.
    ///
    /// # Panics
    /// The heads differ in their sizes, or do not fill `out`.
    pub fn run<'a>(
        &self,
        out: &mut Fresh<'_, T>,
        head: &(dyn Fn(usize) -> Head<'a, T> + Sync),
    ) -> Result<()> {
        let ([queries, _], [keys, width]) = (head(0).queries.sizes(), head(0).values.sizes());
        if out.is_empty() || keys == 0 {
            return Ok(());
        }
        assert!(out.len().is_multiple_of(queries.saturating_mul(width).saturating_mul(self.heads)));
        let step = (SCORES / keys).clamp(2 * ROWS, 16 * ROWS) / ROWS * ROWS;
        let (count, blocks, stride) =
            (out.len() / (queries * width), queries.div_ceil(step), self.heads * width);
        let threads = threads_for(
            out.len().saturating_mul(keys.saturating_mul(4)) / PRODUCTS_PER_OPERATION.min(queries),
        );
        // Each task packs the keys, so a head is shared only if there are few. Its parts take
        // blocks in turn.
        let parts =
            if count >= 4 * threads || count % threads == 0 { 1 } else { blocks.min(threads) };
        // Keys that are expanded can be more than any memory holds, and scratch memory cannot fail.
        let per_key = head(0).keys.sizes()[1].saturating_add(width).saturating_add(256);
        let needed = keys.saturating_mul(per_key);
        if needed > 1 << 24 {
            std::hint::black_box(list::with_capacity::<T>(needed)?);
        }
        let write = |out: Disjoint<'_, T>| {
            for_each_range(
                threads,
                count * parts,
                (count * parts).div_ceil(8 * threads),
                &|tasks| {
                    let [mut for_keys, mut for_values, mut for_scores, mut scratch] =
                        [(); 4].map(|()| Scratch::default());
                    for task in tasks {
                        let (index, head) = (task / parts, head(task / parts));
                        assert!(
                            [head.queries, head.keys, head.values]
                                .iter()
                                .chain(&head.bias)
                                .all(Matrix::has_dense_rows)
                        );
                        let packed = (queries > ROWS).then(|| {
                            (
                                for_keys.packed(head.keys.transposed()),
                                for_values.packed(head.values),
                            )
                        });
                        for rows in (task % parts..blocks)
                            .step_by(parts)
                            .map(|block| block * step..queries.min((block + 1) * step))
                        {
                            let seen = if self.is_causal { keys.min(rows.end) } else { keys };
                            let (turned_keys, values) = match packed {
                                Some((turned, values)) => (
                                    Right::Packed(Elements::Wide(turned), head.keys.sizes()[1]),
                                    Right::Packed(Elements::Wide(values), keys),
                                ),
                                None => (
                                    Right::Plain(head.keys.transposed()),
                                    Right::Plain(head.values.rows(0..seen)),
                                ),
                            };
                            // Rows that start on cache lines are quicker.
                            let room = if packed.is_some() {
                                seen.next_multiple_of(panel_width::<T>().min(16))
                            } else {
                                seen
                            };
                            let (scores, mut shares) =
                                (for_scores.room::<T>(rows.len() * room), [T::ZERO; 16 * ROWS]);
                            on_this_thread(
                                scores,
                                room,
                                &Product::of(
                                    Left::of(head.queries.rows(rows.clone())),
                                    turned_keys,
                                ),
                                &mut scratch,
                            );
                            vectorized!({
                                for ((scores, share), row) in
                                    scores.chunks_exact_mut(room).zip(&mut shares).zip(rows.clone())
                                {
                                    let (visible, hidden) =
                                        scores.split_at_mut(if self.is_causal {
                                            seen.min(row + 1)
                                        } else {
                                            seen
                                        });
                                    *share =
                                        self.exponentiate(visible, head.bias.map(|it| it.row(row)));
                                    hidden.fill(T::ZERO);
                                }
                            },);
                            let weights =
                                Left::of(Matrix::new(scores, [rows.len(), seen], [room, 1]));
                            let first = out
                                .at((index / self.heads * queries + rows.start) * stride
                                    + index % self.heads * width);
                            // SAFETY: these rows of this head are inside `out`, and no other task has any
                            // of them.
                            unsafe {
                                block::write(
                                    &Product::of(weights, values),
                                    (0..rows.len(), 0..width),
                                    (first, stride),
                                    &mut scratch,
                                );
                                vectorized!({
                                    for (row, &share) in shares[..rows.len()].iter().enumerate() {
                                        std::slice::from_raw_parts_mut(
                                            first.add(row * stride),
                                            width,
                                        )
                                        .iter_mut()
                                        .for_each(|it| *it = *it * share);
                                    }
                                },);
                            }
                        }
                    }
                },
            )
        };
        // SAFETY: the tasks cover every query of every head.
        unsafe { out.write_all(write) };
        Ok(())
    }

    /// Turns scores into weights, and returns the factor that makes those add up to 1.
    #[inline(always)]
    fn exponentiate(&self, scores: &mut [T], bias: Option<&[T]>) -> T {
        let scale = match bias {
            None if (T::of(1e-10)..T::of(1e10)).contains(&self.scale) => self.scale,
            _ => {
                scores.iter_mut().for_each(|it| *it = *it * self.scale);
                scores
                    .iter_mut()
                    .zip(bias.unwrap_or_default())
                    .for_each(|(it, &bias)| *it = *it + bias);
                T::ONE
            }
        };
        let Some(largest) = peak(scores) else {
            scores.fill(T::ZERO);
            return self.unseeing;
        };
        T::decay(scores, largest, scale).recip()
    }
}
