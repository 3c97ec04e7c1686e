//! An operand, and the dtype and arrangement in which a kernel wants it.

use std::borrow::Cow;

use c10_core::{
    Device, DispatchKeySet, Element, MemoryFormat, Result, ScalarType, Storage, TensorImpl,
};

use crate::Tensor;
use crate::kernels::transfer;

#[derive(Clone, Copy)]
pub(crate) struct Source<'a> {
    pub(super) tensor: Option<&'a Tensor>,
    dtype: ScalarType,
    arrangement: Arrangement,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Arrangement {
    Dense,
    DenseRows,
    Any,
}

impl Arrangement {
    pub fn of<'a>(self, tensor: impl Into<Option<&'a Tensor>>, dtype: ScalarType) -> Source<'a> {
        Source { tensor: tensor.into(), dtype, arrangement: self }
    }
}

/// As row-major elements of `T`. A tensor that is absent gives none.
pub(crate) fn dense<'a, T: Element>(tensor: impl Into<Option<&'a Tensor>>) -> Source<'a> {
    Arrangement::Dense.of(tensor, T::DTYPE)
}

/// As elements of `T` with any strides.
pub(crate) fn strided<'a, T: Element>(tensor: impl Into<Option<&'a Tensor>>) -> Source<'a> {
    Arrangement::Any.of(tensor, T::DTYPE)
}

/// As elements of `T` that are neighbours along the last dimension.
pub(crate) fn in_rows<'a, T: Element>(tensor: impl Into<Option<&'a Tensor>>) -> Source<'a> {
    Arrangement::DenseRows.of(tensor, T::DTYPE)
}

impl<'a> Source<'a> {
    /// The tensor if it is as wanted and on `device`, and else a copy that is.
    pub(super) fn staged(&self, device: Device) -> Result<Option<Cow<'a, TensorImpl>>> {
        let Some(tensor) = self.tensor.map(Tensor::as_impl) else { return Ok(None) };
        let layout = tensor.strided()?;
        let (sizes, strides) = (layout.sizes(), layout.strides());
        let is_arranged = match self.arrangement {
            Arrangement::Dense => {
                c10_core::layout::is_contiguous(sizes, strides, MemoryFormat::Contiguous)?
            }
            Arrangement::DenseRows => {
                sizes.last().is_none_or(|&it| it <= 1) || strides.last() == Some(&1)
            }
            Arrangement::Any => true,
        };
        let is_there =
            |it: &Storage| it.device() == device && it.is_aligned_to(self.dtype.item_size());
        let is_ready = is_arranged
            && tensor.dtype() == self.dtype
            && !tensor.keys().has_any(DispatchKeySet::LAZY_VALUES)
            && tensor.storage().is_ok_and(is_there);
        if is_ready {
            return Ok(Some(Cow::Borrowed(tensor)));
        }
        let format = match self.arrangement {
            Arrangement::Any => MemoryFormat::Preserve,
            _ => MemoryFormat::Contiguous,
        };
        let copy = transfer::copied(
            tensor,
            aten_geometry::output::like(layout, format)?,
            self.dtype,
            device,
        );
        copy.map(|it| Some(Cow::Owned(it)))
    }
}
