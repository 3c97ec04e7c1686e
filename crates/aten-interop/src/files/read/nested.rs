//! Nested tensors from their dense parts, in the three ways that files store them.

use aten_native::{NestedLayout, Tensor};
use c10_core::{Result, ScalarType, Strided, bail, ensure};

use super::catalog::View;
use crate::files::limits;

/// PyTorch's strided nested tensor: a buffer and three matrices.
#[derive(Clone, Debug)]
pub struct Nested {
    pub buffer: View,
    pub sizes: View,
    pub strides: View,
    pub offsets: View,
}

impl Nested {
    pub fn assemble(
        &self,
        load: impl Fn(&View) -> Result<Tensor>,
        file_bytes: u64,
    ) -> Result<Tensor> {
        let layout = match *self.sizes.layout.sizes() {
            // Without components, PyTorch saves a scalar of no meaning in each matrix's place.
            [] if self.offsets.layout.numel() == 0 => NestedLayout::packed(0, 0, Vec::new())?,
            [_, rank] => NestedLayout::new(
                rank as usize,
                integers(&self.sizes, &load)?,
                integers(&self.strides, &load)?,
                integers(&self.offsets, &load)?,
            )?,
            ref other => bail!(Format, "its sizes should be a matrix, not of shape {other:?}"),
        };
        over_storage(&load(&self.buffer)?, &layout, file_bytes)
    }
}

/// PyTorch's jagged tensor: `values`, cut along `dim` at `offsets`. With `lengths`, components may
/// stop short of the next.
#[derive(Clone, Debug)]
pub struct Jagged {
    pub values: View,
    pub offsets: View,
    pub lengths: Option<View>,
    pub dim: usize,
}

impl Jagged {
    pub fn assemble(
        &self,
        load: impl Fn(&View) -> Result<Tensor>,
        file_bytes: u64,
    ) -> Result<Tensor> {
        let cuts = integers(&self.offsets, &load)?;
        let lengths = match &self.lengths {
            Some(lengths) => integers(lengths, &load)?,
            None => cuts.windows(2).map(|pair| pair[1].saturating_sub(pair[0])).collect(),
        };
        ensure!(lengths.len() + 1 == cuts.len(), Format, "its offsets and lengths do not agree");

        let whole = &self.values.layout;
        let (total, stride) = (whole.sizes()[self.dim], whole.strides()[self.dim]);
        let mut sizes = whole.sizes().repeat(lengths.len());
        let mut offsets = Vec::with_capacity(lengths.len());
        for ((row, &start), &length) in sizes.chunks_mut(whole.rank()).zip(&cuts).zip(&lengths) {
            ensure!(
                (0..=total).contains(&start) && (0..=total - start).contains(&length),
                Format,
                "a component of {length} rows from row {start} is outside its {total} rows"
            );
            row[self.dim] = length;
            offsets.push(start.saturating_mul(stride).saturating_add(whole.offset()));
        }
        let strides = whole.strides().repeat(lengths.len());
        let layout = NestedLayout::new(whole.rank(), sizes, strides, offsets)?;
        over_storage(&load(&self.values)?, &layout, file_bytes)
    }
}

/// From the 1-D `values`, which holds the components end to end, and the matrix of their sizes.
pub fn from_packed(values: &Tensor, sizes: &Tensor) -> Result<Tensor> {
    let (&[count, rank], len) = (sizes.sizes()?, values.numel()?) else {
        bail!(Format, "its sizes are no matrix");
    };
    // A matrix with no columns, or a zero stride, takes no room however many rows it claims.
    let is_stored =
        |tensor: &Tensor| tensor.as_impl().strided().and_then(has_room).unwrap_or(false);
    ensure!(
        is_stored(values) && is_stored(sizes) && (rank > 0 || count == len),
        Format,
        "its sizes, {count} rows of {rank}, do not describe its {len} values"
    );
    let layout = NestedLayout::packed(count as usize, rank as usize, sizes.to_vec()?)?;
    let described = layout.numel();
    ensure!(described == len, Format, "its sizes describe {described} values, but it has {len}");
    Tensor::nested_from_buffer(&values.contiguous()?, &layout)
}

/// Whether a layout's elements are no more than the positions that it spans.
fn has_room(layout: &Strided) -> Result<bool> {
    Ok(layout.numel() <= layout.storage_length()?)
}

fn integers(view: &View, load: impl Fn(&View) -> Result<Tensor>) -> Result<Vec<i64>> {
    ensure!(
        matches!(view.dtype, ScalarType::Long | ScalarType::Int) && has_room(&view.layout)?,
        Format,
        "its sizes, strides and offsets should be stored integers, not {} with {:?}",
        view.dtype,
        view.layout
    );
    load(view)?.to_dtype(ScalarType::Long)?.to_vec()
}

/// `layout` counts from the start of the storage of `part`, whatever of it `part` views.
fn over_storage(part: &Tensor, layout: &NestedLayout, file_bytes: u64) -> Result<Tensor> {
    let item_size = part.dtype().item_size();
    limits::check_expansion((layout.numel() as u64).saturating_mul(item_size as u64), file_bytes)?;
    let len = part.storage()?.nbytes() / item_size;
    Tensor::nested_from_buffer(&part.as_strided([len as i64], [1], 0)?, layout)
}
