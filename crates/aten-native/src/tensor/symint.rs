//! The operators that take symbolic sizes and indices.

use c10_core::{Device, MemoryFormat, Result, ScalarType, SymInt};
use smallvec::SmallVec;

use super::Tensor;
use crate::ops;

pub(super) fn lift(values: &[i64]) -> SmallVec<[SymInt; 6]> {
    values.iter().map(|&value| value.into()).collect()
}

/// # Symbolic shapes
///
/// A tensor on the meta device can have symbolic sizes, and every view works on it. Each method
/// here is the one without `_symint`, taking [`SymInt`]s. It fails as that one does, or if a
/// decision depends on a symbol without a hint.
///
/// ```
/// use aten_native::{Device, MemoryFormat, ScalarType, ShapeEnv, Tensor};
/// let tokens = ShapeEnv::new().symbol("tokens", 2.., None)?;
/// let sizes = [tokens, 768.into()];
/// let hidden = Tensor::empty_symint(sizes, ScalarType::Half, Device::META, MemoryFormat::Contiguous)?;
/// let heads = hidden.view([-1, 12, 64])?.transpose(0, 1)?;
/// assert_eq!(format!("{:?}", heads.sym_sizes()?), "[12, tokens, 64]");
/// # Ok::<(), aten_native::Error>(())
/// ```
#[allow(clippy::missing_errors_doc, reason = "the block's own text gives them")]
impl Tensor {
    /// The sizes, symbolic or not. It fails for a ragged tensor.
    pub fn sym_sizes(&self) -> Result<Vec<SymInt>> {
        self.0.sym_sizes().map_err(|error| error.in_operation("sym_sizes"))
    }

    /// The strides, symbolic or not. It fails for a ragged tensor.
    pub fn sym_strides(&self) -> Result<Vec<SymInt>> {
        self.0.sym_strides().map_err(|error| error.in_operation("sym_strides"))
    }

    /// The storage offset, symbolic or not.
    pub fn sym_storage_offset(&self) -> Result<SymInt> {
        self.0.sym_storage_offset().map_err(|error| error.in_operation("sym_storage_offset"))
    }

    /// The number of elements, symbolic or not.
    pub fn sym_numel(&self) -> Result<SymInt> {
        self.0.sym_numel().map_err(|error| error.in_operation("sym_numel"))
    }

    /// See [`empty_in`](Self::empty_in). With a symbolic size, the device must be meta.
    pub fn empty_symint(
        sizes: impl AsRef<[SymInt]>,
        dtype: ScalarType,
        device: Device,
        format: MemoryFormat,
    ) -> Result<Self> {
        Self::wrap_as("empty_symint", ops::EMPTY.call((sizes.as_ref(), dtype, device, format)))
    }

    /// See [`view`](Self::view).
    pub fn view_symint(&self, sizes: impl AsRef<[SymInt]>) -> Result<Self> {
        Self::wrap_as("view_symint", ops::VIEW.call((&self.0, sizes.as_ref())))
    }

    /// See [`reshape`](Self::reshape).
    pub fn reshape_symint(&self, sizes: impl AsRef<[SymInt]>) -> Result<Self> {
        Self::wrap_as("reshape_symint", ops::RESHAPE.call((&self.0, sizes.as_ref())))
    }

    /// See [`unflatten`](Self::unflatten).
    pub fn unflatten_symint(&self, dim: i64, sizes: impl AsRef<[SymInt]>) -> Result<Self> {
        Self::wrap_as("unflatten_symint", ops::UNFLATTEN.call((&self.0, dim, sizes.as_ref())))
    }

    /// See [`narrow`](Self::narrow).
    pub fn narrow_symint(
        &self,
        dim: i64,
        start: impl Into<SymInt>,
        length: impl Into<SymInt>,
    ) -> Result<Self> {
        Self::wrap_as(
            "narrow_symint",
            ops::NARROW.call((&self.0, dim, &start.into(), &length.into())),
        )
    }

    /// See [`select`](Self::select).
    pub fn select_symint(&self, dim: i64, index: impl Into<SymInt>) -> Result<Self> {
        Self::wrap_as("select_symint", ops::SELECT.call((&self.0, dim, &index.into())))
    }

    /// See [`slice`](Self::slice).
    pub fn slice_symint(
        &self,
        dim: i64,
        start: Option<SymInt>,
        end: Option<SymInt>,
        step: impl Into<SymInt>,
    ) -> Result<Self> {
        Self::wrap_as(
            "slice_symint",
            ops::SLICE.call((&self.0, dim, start.as_ref(), end.as_ref(), &step.into())),
        )
    }

    /// See [`expand`](Self::expand).
    pub fn expand_symint(&self, sizes: impl AsRef<[SymInt]>) -> Result<Self> {
        Self::wrap_as("expand_symint", ops::EXPAND.call((&self.0, sizes.as_ref())))
    }

    /// See [`as_strided`](Self::as_strided).
    pub fn as_strided_symint(
        &self,
        sizes: impl AsRef<[SymInt]>,
        strides: impl AsRef<[SymInt]>,
        offset: Option<SymInt>,
    ) -> Result<Self> {
        Self::wrap_as(
            "as_strided_symint",
            ops::AS_STRIDED.call((&self.0, sizes.as_ref(), strides.as_ref(), offset.as_ref())),
        )
    }

    /// See [`split`](Self::split). The number of pieces is pinned by a guard.
    pub fn split_symint(&self, size: impl Into<SymInt>, dim: i64) -> Result<Vec<Self>> {
        Self::wrap_all(ops::SPLIT.call((&self.0, &size.into(), dim)))
            .map_err(|error| error.in_operation("split_symint"))
    }

    /// See [`split_with_sizes`](Self::split_with_sizes).
    pub fn split_with_sizes_symint(
        &self,
        sizes: impl AsRef<[SymInt]>,
        dim: i64,
    ) -> Result<Vec<Self>> {
        Self::wrap_all(ops::SPLIT_WITH_SIZES.call((&self.0, sizes.as_ref(), dim)))
            .map_err(|error| error.in_operation("split_with_sizes_symint"))
    }
}
