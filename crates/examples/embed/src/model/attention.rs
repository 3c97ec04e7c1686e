//! Self-attention, the one step that cares where a text ends.

use anyhow::Result;
use aten_native::{Device, ScalarType, Tensor};
use rayon::prelude::*;

use crate::kernels::{Product, matmul, softmax};

/// Writes the attention of each text over itself to `out`. All are nested, `[texts, *, width]`.
///
/// A head is a strided view of a component. Nothing is copied, and no padding needs a mask.
pub fn attend([queries, keys, values]: &[Tensor; 3], heads: i64, out: &Tensor) -> Result<()> {
    let head_width = out.size(2)? / heads;
    let scale = (head_width as f32).sqrt().recip();
    // [texts, heads, *, head_width]
    let by_head = |batch: &Tensor| batch.unflatten(2, [heads, head_width])?.transpose(1, 2);
    let texts = (
        by_head(queries)?.read_components()?,
        by_head(keys)?.transpose(2, 3)?.read_components()?,
        by_head(values)?.read_components()?,
        by_head(out)?.write_components()?,
    );
    texts.into_par_iter().try_for_each(|(queries, keys, values, out)| {
        let length = queries.sizes()[1];
        let mut scores =
            Tensor::empty([length, length], ScalarType::Float, Device::CPU)?.write_strided()?;
        let inputs = queries.unbind(0)?.into_iter().zip(keys.unbind(0)?).zip(values.unbind(0)?);
        for (((queries, keys), values), mut out) in inputs.zip(out.unbind(0)?) {
            matmul(&mut scores, Product::Replaces, scale, &queries, &keys)?;
            scores.rows_mut()?.for_each(softmax);
            matmul(&mut out, Product::Replaces, 1.0, &scores, &values)?;
        }
        Ok(())
    })
}
