//! Attention, on dense and on ragged batches.

use aten_nested::NestedTensorImpl;
use c10_core::{DispatchKeySet, Result, ScalarType, Strided, TensorImpl, list};
use thc_cuda::compute::{Attention, Batch, Sequence};

use super::{Staged, float_dtype};
use crate::execute::source::Arrangement::{Dense, DenseRows};
use crate::{NestedLayout, Tensor};

/// How the products of queries and keys become scores.
#[derive(Clone, Copy)]
pub(crate) struct Scores {
    pub scale: f64,
    pub is_causal: bool,
}

/// The `[heads, length, features]` of one operand for one entry of a batch.
#[derive(Clone, Copy)]
struct Part {
    sizes: [i64; 3],
    strides: [i64; 3],
    offset: i64,
}

impl Part {
    /// A dimension of size 1 is broadcast.
    fn new(sizes: &[i64], strides: &[i64], offset: i64) -> Option<Self> {
        let (sizes, strides): ([i64; 3], [i64; 3]) =
            (sizes.try_into().ok()?, strides.try_into().ok()?);
        let strides = [0, 1, 2].map(|dim| if sizes[dim] == 1 { 0 } else { strides[dim] });
        let is_counted = sizes.iter().all(|&it| it <= i32::MAX.into());
        (is_counted && (sizes[2] <= 1 || strides[2] == 1)).then_some(Self {
            sizes,
            strides,
            offset,
        })
    }
}

/// What a launch needs for these operands, if they fit each other. The results start at `offset`,
/// and have their heads side by side if they are `interleaved`.
fn entry(
    [query, key, value]: [Part; 3],
    bias: Option<Part>,
    (offset, is_interleaved): (i64, bool),
    scores: Scores,
) -> Option<(Attention, Sequence)> {
    let ([heads, queries, depth], [_, keys, width]) = (query.sizes, value.sizes);
    let is_shared = |part: &Part| heads.checked_rem(part.sizes[0]) == Some(0);
    let fits = [heads, depth, width].iter().all(|&it| it > 0)
        && key.sizes[1..] == [keys, depth]
        && is_shared(&key)
        && is_shared(&value)
        && bias.is_none_or(|it| {
            [1, heads].contains(&it.sizes[0])
                && [1, queries].contains(&it.sizes[1])
                && it.sizes[2] == keys
        });
    fits.then_some(())?;
    let strides =
        if is_interleaved { [width, heads * width, 1] } else { [queries * width, width, 1] };
    let result = Part { sizes: [heads, queries, width], strides, offset };
    let parts = [query, key, value, result, bias.unwrap_or(result)];
    let sequence = Sequence {
        queries: queries as u64,
        keys: keys as u64,
        offsets: parts.map(|it| it.offset as u64),
        head_strides: parts.map(|it| it.strides[0] as u64),
        row_strides: parts.map(|it| it.strides[1] as u64),
    };
    let (Scores { scale, is_causal }, sharers) =
        (scores, [key, value].map(|it| (heads / it.sizes[0]) as u32));
    Some((
        Attention {
            heads: heads as u32,
            sharers,
            depth: depth as u32,
            width: width as u32,
            scale,
            is_causal,
        },
        sequence,
    ))
}

fn narrow_float(x: &Tensor) -> Option<ScalarType> {
    float_dtype(x.dtype()).filter(|&it| it != ScalarType::Double)
}

/// # Safety
/// The batch stays within the staged queries, keys, values and biases, and writes `made` elements.
unsafe fn attend(
    staged: &Staged<'_>,
    (attention, batch): (Attention, Batch<'_>),
    result: (&[i64], ScalarType),
    made: (u64, ScalarType),
) -> Result<Option<Tensor>> {
    // SAFETY: the caller vouches for the batch, and the first three sources are present.
    unsafe {
        staged.produce(result, made, |[dst, queries], sources, stream| {
            let [keys, values] = [1, 2].map(|it| sources[it].unwrap_or(queries));
            attention.launch(batch, [queries, keys, values, dst], sources[3], stream)
        })
    }
}

/// Attention on operands of rank 4. The row-major result has `sizes`, and the elements of
/// `[batch, heads, queries, width]`, or with the middle two swapped if it `is_interleaved`.
pub(crate) fn attention(
    [query, key, value]: [&Tensor; 3],
    bias: Option<&Tensor>,
    scores: Scores,
    (sizes, is_interleaved): (&[i64], bool),
) -> Result<Option<Tensor>> {
    let Some(dtype) = narrow_float(query) else { return Ok(None) };
    let [queries, keys, values] = [query, key, value].map(|it| DenseRows.of(it, dtype));
    let staged = Staged::new(&[queries, keys, values, DenseRows.of(bias, ScalarType::Float)])?;
    let plan = || {
        let count = *staged.layout(0)?.sizes().first()?;
        let split = |source: usize| {
            let (&own, sizes) = staged.layout(source)?.sizes().split_first()?;
            let (&stride, strides) = staged.layout(source)?.strides().split_first()?;
            (own == 1 || own == count).then_some((
                Part::new(sizes, strides, 0)?,
                if own == 1 { 0 } else { stride as u64 },
            ))
        };
        let ([query, key, value], bias) =
            ([split(0)?, split(1)?, split(2)?], bias.map_or(Some(None), |_| split(3).map(Some))?);
        let (attention, first) =
            entry([query.0, key.0, value.0], bias.map(|it| it.0), (0, is_interleaved), scores)?;
        let each =
            (u64::from(attention.heads) * first.queries).checked_mul(attention.width.into())?;
        Some((
            attention,
            count as u64,
            first,
            [query.1, key.1, value.1, each, bias.map_or(0, |it| it.1)],
        ))
    };
    let Some((attention, count, first, strides)) = plan() else { return Ok(None) };
    let (batch, made) =
        (Batch::Dense(count, &first, strides), (count.saturating_mul(strides[3]), dtype));
    // SAFETY: the parts are the staged layouts, and each entry writes `strides[3]` results.
    unsafe { attend(&staged, (attention, batch), (sizes, query.dtype()), made) }
}

/// The storage of a nested tensor as a list, up to its last element.
fn elements(x: &Tensor, layout: &NestedLayout) -> Result<Tensor> {
    TensorImpl::dense(
        x.storage()?.clone(),
        x.dtype().into(),
        Strided::contiguous(&[layout.span().end])?,
    )?
    .try_into()
}

/// Attention on nested `[batch, heads, length, features]`, in one launch.
pub(crate) fn ragged_attention(
    operands: [&Tensor; 3],
    scale: Option<f64>,
    [is_causal, is_grouped]: [bool; 2],
) -> Result<Option<Tensor>> {
    let is_plain = |it: &&Tensor| {
        it.dtype() == operands[0].dtype()
            && !it.as_impl().keys().has_any(DispatchKeySet::LAZY_VALUES)
    };
    let layouts =
        operands.map(|it| NestedTensorImpl::layout_of(it.as_impl()).filter(|it| it.rank() == 4));
    let ([Some(query), Some(key), Some(value)], Some(dtype), true) =
        (layouts, narrow_float(operands[0]), operands.iter().all(is_plain))
    else {
        return Ok(None);
    };
    let (count, mut shared, mut total) = (query.count(), None, 0i64);
    let (mut sequences, mut sizes) = (list::with_capacity(count)?, list::with_capacity(3 * count)?);
    let mut add = |index: usize| {
        let part = |it: &NestedLayout| {
            (it.count() == count).then_some(())?;
            Part::new(
                &it.sizes()[3 * index..][..3],
                &it.strides()[3 * index..][..3],
                it.offsets()[index],
            )
        };
        let parts = [part(query)?, part(key)?, part(value)?];
        let scale = scale.unwrap_or((parts[0].sizes[2] as f64).sqrt().recip());
        let (attention, sequence) =
            entry(parts, None, (total, false), Scores { scale, is_causal })?;
        (*shared.get_or_insert(attention) == attention
            && (is_grouped || attention.sharers == [1, 1]))
        .then_some(())?;
        let own = [attention.heads.into(), sequence.queries as i64, attention.width.into()];
        total = total.checked_add((own[0] * own[1]).checked_mul(own[2])?)?;
        sizes.extend(own);
        sequences.push(sequence);
        Some(())
    };
    let (Some(()), Some(attention)) = ((0..count).try_for_each(&mut add), shared) else {
        return Ok(None);
    };
    let lists =
        [elements(operands[0], query)?, elements(operands[1], key)?, elements(operands[2], value)?];
    let staged = Staged::new(&lists.each_ref().map(|it| Dense.of(it, dtype)))?;
    let result = (&[total][..], operands[0].dtype());
    // SAFETY: each part is within its layout's span, and the results of the entries follow each other.
    let values = unsafe {
        attend(&staged, (attention, Batch::Ragged(&sequences)), result, (total as u64, dtype))
    }?;
    values
        .map(|it| Tensor::nested_from_buffer(&it, &NestedLayout::packed(count, 3, sizes)?))
        .transpose()
}
