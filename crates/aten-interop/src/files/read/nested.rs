//! Nested tensors from their dense parts, in the three ways that files store them.

use aten_native::{NestedLayout, Tensor};
use c10_core::{Result, ScalarType, Strided, bail, ensure};

use super::catalog::View;

/// PyTorch's strided nested tensor: a buffer and three matrices.
#[derive(Clone, Debug)]
pub struct Nested {
    pub buffer: View,
    pub sizes: View,
    pub strides: View,
    pub offsets: View,
}

impl Nested {
    pub fn layout(&self, load: impl Fn(&View) -> Result<Tensor>) -> Result<NestedLayout> {
        Ok(match *self.sizes.layout.sizes() {
            // Without components, PyTorch saves a scalar of no meaning in each matrix's place.
            [] if self.offsets.layout.numel() == 0 => NestedLayout::packed(0, 0, Vec::new())?,
            [_, rank] => NestedLayout::new(
                rank as usize,
                integers(&self.sizes, &load)?,
                integers(&self.strides, &load)?,
                integers(&self.offsets, &load)?,
            )?,
            ref other => bail!(Format, "its sizes should be a matrix, not of shape {other:?}"),
        })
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
    pub fn layout(&self, load: impl Fn(&View) -> Result<Tensor>) -> Result<NestedLayout> {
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
        NestedLayout::new(whole.rank(), sizes, strides, offsets)
    }
}

/// Whether two dense tensors have the form of a nested one's values and of the matrix of its sizes.
pub fn has_packed_form(values: &[i64], (sizes, dtype): (&[i64], ScalarType)) -> bool {
    (values.len(), sizes.len(), dtype) == (1, 2, ScalarType::Long)
}

/// The layout of components of these `sizes`, which must lie end to end in `len` values.
pub fn packed_layout(len: i64, sizes: &Tensor) -> Result<NestedLayout> {
    let layout = layout_of_sizes(sizes, len)?;
    let described = layout.numel();
    ensure!(described == len, Format, "its sizes describe {described} values, but it has {len}");
    Ok(layout)
}

/// The packed layout of components of these `sizes`, of which `most_scalars` may be scalars.
pub fn layout_of_sizes(sizes: &Tensor, most_scalars: i64) -> Result<NestedLayout> {
    let &[count, rank] = sizes.sizes()? else { bail!(Format, "its sizes are no matrix") };
    // A matrix with no columns, or a zero stride, takes no room however many rows it claims.
    ensure!(
        has_room(sizes.as_impl().strided()?)? && (rank > 0 || count <= most_scalars),
        Format,
        "its sizes, {count} rows of {rank}, do not describe its values"
    );
    NestedLayout::packed(count as usize, rank as usize, sizes.to_vec()?)
}

/// From the 1-D `values`, which holds the components end to end, and the matrix of their sizes.
pub fn from_packed(values: &Tensor, sizes: &Tensor) -> Result<Tensor> {
    ensure!(has_room(values.as_impl().strided()?)?, Format, "its values repeat one element");
    Tensor::nested_from_buffer(&values.contiguous()?, &packed_layout(values.numel()?, sizes)?)
}

/// Whether a layout's elements are no more than the positions that it spans.
pub fn has_room(layout: &Strided) -> Result<bool> {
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
