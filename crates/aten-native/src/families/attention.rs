//! Scaled dot-product attention.

use aten_cpu::Real;
use aten_cpu::attention::{self, Head};
use aten_geometry::pointwise::broadcast_sizes;
use c10_core::{Result, ScalarType, ensure};

use super::common::{check_float, check_least_rank, check_same_dtype, sizes_with, wide};
use super::products::matrix_of;
use super::random::dropout;
use crate::Tensor;
use crate::declare::operators;
use crate::execute::{compute, in_rows, lane_of, on_gpu, with_lane};

operators! {
    //! # Attention

    /// `softmax(query · keyᵀ · scale + mask) · value`, over `[…, heads, length, features]`, in
    /// memory that grows with the length and not its square. A mask of `Bool` is true where a key
    /// is seen. A query that sees none gets zeros. With `enable_gqa`, query heads share key heads.
    "scaled_dot_product_attention" functional scaled_dot_product_attention(
        query: Tensor, key: Tensor, value: Tensor; mask: Option<Tensor>, dropout_p: f64,
        is_causal: bool, scale: Option<f64>, enable_gqa: bool
    ) -> Tensor {
        let attention = Attention::new([query, key, value], mask, is_causal, scale)?;
        if dropout_p > 0.0 {
            let [key, value] = [key, value].map(|it| shared_out(it, query, enable_gqa));
            let weights = attention.scores(query, &key?)?.softmax(-1)?.nan_to_num()?;
            return dropout(&weights, dropout_p, true)?
                .matmul(&wide(&value?)?)?
                .to_dtype(query.dtype());
        }
        attention.run([query, key, value], enable_gqa)
    }
    "_scaled_dot_product_flash_attention_for_cpu" (
        query: Tensor, key: Tensor, value: Tensor, dropout_p: f64, is_causal: bool,
        mask: Option<Tensor>, scale: Option<f64>
    ) -> Two {
        let result = scaled_dot_product_attention_with(
            query, key, value, mask, dropout_p, is_causal, scale, true,
        )?;
        let scores = Attention::new([query, key, value], mask, is_causal, scale)?
            .scores(query, &shared_out(key, query, true)?)?;
        Ok((result, scores.logsumexp(-1)?))
    }
}

/// `softmax(query · keyᵀ · scale + mask) · value` on the CPU, for `aten-export`. Unlike
/// `scaled_dot_product_attention`, it gives NaNs for a query that sees no key.
#[doc(hidden)]
pub fn softmax_attention(
    operands: [&Tensor; 3],
    mask: Option<&Tensor>,
    scale: f64,
) -> Result<Tensor> {
    ensure!(operands[0].device().is_cpu(), Device, "it has a kernel only for the CPU");
    Attention { unseeing: f64::NAN, ..Attention::new(operands, mask, false, Some(scale))? }
        .run(operands, false)
}

struct Attention {
    /// What is added to the scores.
    bias: Option<Tensor>,
    is_causal: bool,
    scale: f64,
    /// The result of a query that sees no key.
    unseeing: f64,
}

/// How many heads of `query` share each of `x`.
fn sharing(x: &Tensor, query: &Tensor) -> Result<i64> {
    let (own, wanted) = (x.size(-3)?, query.size(-3)?);
    ensure!(
        own == wanted || own > 0 && wanted % own == 0,
        Shape,
        "{wanted} heads cannot share {own}"
    );
    Ok(wanted.checked_div(own).unwrap_or(1))
}

fn shared_out(x: &Tensor, query: &Tensor, is_grouped: bool) -> Result<Tensor> {
    if is_grouped { x.repeat_interleave(sharing(x, query)?, -3) } else { Ok(x.clone()) }
}

/// `x` with one dimension before its heads, which stands for all of those in `batch`.
#[cfg(feature = "cuda")]
fn of_rank_4(x: &Tensor, batch: &[i64]) -> Result<Tensor> {
    if batch.len() <= 2 {
        return super::common::with_rank(x, 4);
    }
    let outer = &batch[..batch.len() - 1];
    super::common::with_rank(x, batch.len() + 2)?.expand([outer, &[-1; 3]].concat())?.flatten(0, -4)
}

impl Attention {
    fn new(
        [query, key, value]: [&Tensor; 3],
        mask: Option<&Tensor>,
        is_causal: bool,
        scale: Option<f64>,
    ) -> Result<Self> {
        check_float(query)?;
        [query, key, value]
            .iter()
            .try_for_each(|it| check_least_rank(it, 2).and(check_same_dtype(query, it)))?;
        let fits = query.size(-1)? == key.size(-1)? && key.size(-2)? == value.size(-2)?;
        ensure!(
            fits,
            Shape,
            "sizes {:?}, {:?} and {:?} are no queries, keys and values",
            query.sizes()?,
            key.sizes()?,
            value.sizes()?
        );
        let bias = |mask: &Tensor| {
            // A mask is often expanded from much less.
            let repeated = (0..mask.dim()).filter(|&dim| {
                mask.stride(dim).is_ok_and(|it| it == 0) && mask.size(dim).is_ok_and(|it| it > 1)
            });
            let stored = { repeated }.try_fold(mask.clone(), |mask, dim| mask.narrow(dim, 0, 1))?;
            let lane = lane_of(query.dtype())?;
            match mask.dtype() {
                ScalarType::Bool => Tensor::r#where(
                    &stored,
                    stored.new_zeros_with([], lane, None)?,
                    f64::NEG_INFINITY,
                ),
                _ => check_float(mask).and_then(|()| stored.to_dtype(lane)),
            }
        };
        let scale = scale.unwrap_or((query.size(-1)?.max(1) as f64).sqrt().recip());
        Ok(Self { bias: mask.map(bias).transpose()?, is_causal, scale, unseeing: 0.0 })
    }

    fn scores(&self, query: &Tensor, key: &Tensor) -> Result<Tensor> {
        let scores = wide(query)?.matmul(&wide(key)?.mt()?)?.mul(self.scale)?;
        let scores = self.bias.as_ref().map_or(Ok(scores.clone()), |bias| scores.add(bias))?;
        let later = || {
            scores
                .new_ones_with([scores.size(-2)?, scores.size(-1)?], ScalarType::Bool, None)?
                .triu_with(1)
        };
        if self.is_causal { scores.masked_fill(&later()?, f64::NEG_INFINITY) } else { Ok(scores) }
    }

    fn run(&self, [query, key, value]: [&Tensor; 3], is_grouped: bool) -> Result<Tensor> {
        let shares =
            if is_grouped { [1, sharing(key, query)?, sharing(value, query)?] } else { [1; 3] };
        let batches = [query, key, value].into_iter().zip(shares).map(|(it, share)| {
            let mut batch = it.sizes()?[..it.dim() as usize - 2].to_vec();
            batch.last_mut().into_iter().for_each(|heads| *heads *= share);
            Ok(batch)
        });
        let batch =
            broadcast_sizes(batches.collect::<Result<Vec<_>>>()?.iter().map(Vec::as_slice))?;
        let sizes @ [queries, keys, _, width] =
            [query.size(-2)?, key.size(-2)?, key.size(-1)?, value.size(-1)?];
        let of_each_key = |bias: &Tensor| {
            bias.expand([&batch, &[queries, keys][..]].concat())?;
            let bias = bias.atleast_1d()?;
            bias.expand(sizes_with(&bias, -1, keys)?)
        };
        let bias = self.bias.as_ref().map(of_each_key).transpose()?;
        // Heads that are shared have a batch of their own, in which the numbers of the sharers are
        // one.
        let batches = shares.map(|share| {
            let mut batch = batch.to_vec();
            batch.last_mut().into_iter().for_each(|heads| *heads /= share.max(1));
            batch
        });
        // The heads lie side by side, as the next layer wants them and as PyTorch leaves them.
        let (outer, heads) = batch.split_at(batch.len() - usize::from(batch.len() == 2));
        let result = [outer, &[queries], heads, &[width]].concat();
        let [queries, keys, depth, width] = sizes.map(|it| it as usize);
        let on_host = || {
            with_lane!(real, query.dtype(), |T| {
                let sources =
                    [Some(query), Some(key), Some(value), bias.as_ref()].map(in_rows::<T>);
                compute(&sources, (&result, query.dtype()), |src, out| {
                    let of = |source: usize, index: usize, sizes: [usize; 2]| {
                        let place = (&batches[source % 3][..], index / shares[source % 3] as usize);
                        matrix_of::<T>(src, source, place, sizes)
                    };
                    let (scale, heads) =
                        (T::of(self.scale), heads.first().map_or(1, |&it| it as usize));
                    let unseeing = T::of(self.unseeing);
                    attention::Attention { scale, is_causal: self.is_causal, heads, unseeing }.run(
                        out,
                        &|index| Head {
                            queries: of(0, index, [queries, depth]).unwrap_or_default(),
                            keys: of(1, index, [keys, depth]).unwrap_or_default(),
                            values: of(2, index, [keys, width]).unwrap_or_default(),
                            bias: of(3, index, [queries, keys]),
                        },
                    )
                })
            })
        };
        let result = on_gpu!(query => {
            let query = query.expand([&batch, &[-1, -1][..]].concat())?;
            let [query, key, value] = [&query, key, value].map(|it| of_rank_4(it, &batch));
            let bias = bias.as_ref().map(|it| of_rank_4(it, &batch)).transpose()?;
            let scores = gpu::Scores { scale: self.scale, is_causal: self.is_causal };
            let operands = [&query?, &key?, &value?];
            gpu::attention(operands, bias.as_ref(), scores, (&result, !heads.is_empty()))
        }, else on_host())?;
        if heads.is_empty() { Ok(result) } else { result.transpose(1, 2) }
    }
}
