//! Questions about a tensor's shape. Each goes to the subclass if its policy says so.

use super::{Flags, Policy, SymbolicShape};
use crate::error::not_for_nested;
use crate::{
    Error, ErrorKind, Int, MemoryFormat, Result, Strided, SymInt, TensorImpl, layout, wrap_dim,
};

/// Defines a question that a subclass answers under `$policy`, and its `$default` otherwise.
macro_rules! customisable {
    ($($(#[$doc:meta])+ $name:ident($($arg:ident: $type:ty),*) -> $answer:ty, $policy:ident or $default:ident;)+) => {$(
        $(#[$doc])+
        #[inline]
        pub fn $name(&self, $($arg: $type),*) -> $answer {
            match self.hooks(Policy::$policy) {
                Some(subclass) => subclass.$name(self, $($arg),*),
                None => self.$default($($arg),*),
            }
        }
    )+};
}

/// Asks a layout predicate of the plain or the symbolic shape.
macro_rules! ask {
    ($tensor:ident, $predicate:ident $(, $arg:ident)*) => {
        match $tensor.symbolic() {
            _ if $tensor.flags.contains(Flags::NO_LAYOUT) => Ok(false),
            Some(shape) => layout::$predicate(shape.strided.sizes(), shape.strided.strides() $(, $arg)*),
            None => layout::$predicate($tensor.strided.sizes(), $tensor.strided.strides() $(, $arg)*),
        }
    };
}

impl TensorImpl {
    customisable! {
        /// The number of dimensions.
        #[doc(alias = "dim_custom")]
        dim() -> i64, CUSTOM_SIZES or default_dim;

        /// The size of each dimension.
        ///
        /// # Errors
        /// The tensor is ragged or symbolic.
        #[doc(alias = "sizes_custom")]
        sizes() -> Result<&[i64]>, CUSTOM_SIZES or default_sizes;

        /// The size of one dimension, which may count from the end.
        ///
        /// # Errors
        /// The dimension is out of range, ragged or symbolic.
        #[doc(alias = "size_custom")]
        size(dim: i64) -> Result<i64>, CUSTOM_SIZES or default_size;

        /// The number of elements.
        ///
        /// # Errors
        /// The tensor is symbolic.
        #[doc(alias = "numel_custom")]
        numel() -> Result<i64>, CUSTOM_SIZES or default_numel;

        /// The position of the first element in the storage.
        ///
        /// # Errors
        /// The tensor is symbolic.
        #[doc(alias = "storage_offset_custom")]
        storage_offset() -> Result<i64>, CUSTOM_SIZES or default_storage_offset;

        /// The step, in elements, along each dimension.
        ///
        /// # Errors
        /// The tensor is ragged or symbolic.
        #[doc(alias = "strides_custom")]
        strides() -> Result<&[i64]>, CUSTOM_STRIDES or default_strides;

        /// The sizes, symbolic or not.
        ///
        /// # Errors
        /// The tensor is ragged.
        #[doc(alias = "sym_sizes_custom")]
        sym_sizes() -> Result<Vec<SymInt>>, CUSTOM_SIZES or default_sym_sizes;

        /// The number of elements, symbolic or not.
        ///
        /// # Errors
        /// A subclass refuses.
        #[doc(alias = "sym_numel_custom")]
        sym_numel() -> Result<SymInt>, CUSTOM_SIZES or default_sym_numel;

        /// The storage offset, symbolic or not.
        ///
        /// # Errors
        /// A subclass refuses.
        #[doc(alias = "sym_storage_offset_custom")]
        sym_storage_offset() -> Result<SymInt>, CUSTOM_SIZES or default_sym_storage_offset;

        /// The strides, symbolic or not.
        ///
        /// # Errors
        /// The tensor is ragged.
        #[doc(alias = "sym_strides_custom")]
        sym_strides() -> Result<Vec<SymInt>>, CUSTOM_STRIDES or default_sym_strides;

        /// Whether the elements lie back to back in the order of `format`.
        ///
        /// # Errors
        /// That depends on a symbol without a hint.
        #[doc(alias = "is_contiguous_custom")]
        is_contiguous(format: MemoryFormat) -> Result<bool>, CUSTOM_STRIDES or default_is_contiguous;

        /// Whether the strides are ordered as in a channels-last `format`.
        ///
        /// # Errors
        /// That depends on a symbol without a hint.
        #[doc(alias = "is_strides_like_custom", alias = "is_strides_like_channels_last")]
        is_strides_like(format: MemoryFormat) -> Result<bool>, CUSTOM_STRIDES or default_is_strides_like;

        /// Whether some order of the dimensions is contiguous.
        ///
        /// # Errors
        /// That depends on a symbol without a hint.
        #[doc(alias = "is_non_overlapping_and_dense_custom")]
        is_non_overlapping_and_dense() -> Result<bool>, CUSTOM_STRIDES or default_is_dense;
    }

    /// The stride of one dimension, which may count from the end.
    ///
    /// # Errors
    /// The dimension is out of range, or the tensor is ragged or symbolic.
    #[inline]
    pub fn stride(&self, dim: i64) -> Result<i64> {
        entry(self.strides()?, dim)
    }

    /// The size of one dimension, symbolic or not.
    ///
    /// # Errors
    /// The dimension is out of range or ragged.
    #[doc(alias = "sym_size_custom")]
    pub fn sym_size(&self, dim: i64) -> Result<SymInt> {
        if self.is_symbolic() {
            entry(&self.sym_sizes()?, dim)
        } else {
            self.size(dim).map(SymInt::from)
        }
    }

    /// Whether a size, a stride or the offset is symbolic.
    #[inline]
    #[doc(alias = "has_symbolic_sizes_strides")]
    pub fn is_symbolic(&self) -> bool {
        self.flags.contains(Flags::SYMBOLIC)
    }

    /// The layout by which the data is addressed. No subclass is asked.
    ///
    /// # Errors
    /// It is symbolic, or a subclass has replaced it with one of its own, as a ragged tensor does.
    #[inline]
    pub fn strided(&self) -> Result<&Strided> {
        self.plain_strided().ok_or_else(|| self.no_plain_layout())
    }

    /// Like [`strided`](Self::strided), without the cost of an error.
    #[inline]
    #[doc(hidden)]
    pub fn plain_strided(&self) -> Option<&Strided> {
        let is_replaced = self.is_symbolic() || self.policy.contains(Policy::CUSTOM_STRIDES);
        (!is_replaced).then_some(&self.strided)
    }

    /// Like [`strided`](Self::strided), symbolic or not.
    ///
    /// # Errors
    /// A subclass has replaced the layout.
    pub fn sym_strided(&self) -> Result<Strided<SymInt>> {
        if self.policy.contains(Policy::CUSTOM_STRIDES) {
            return Err(self.no_plain_layout());
        }
        self.stored_sym_strided()
    }

    #[cold]
    fn no_plain_layout(&self) -> Error {
        match self.symbolic() {
            Some(shape) => {
                let message = format_args!(
                    "this is not defined for symbolic tensors, and one has {:?}; use a tensor of \
                     plain sizes",
                    shape.strided
                );
                Error::new(ErrorKind::Symbolic, message)
            }
            None if self.is_nested() => not_for_nested(),
            None => {
                let message =
                    format!("a {} has no single list of sizes and strides", self.type_name());
                Error::new(ErrorKind::Unsupported, message)
            }
        }
    }

    #[inline]
    pub(super) fn symbolic(&self) -> Option<&SymbolicShape> {
        self.extra.as_ref()?.symbolic.as_ref()
    }

    #[inline]
    fn stored_strided(&self) -> Result<&Strided> {
        if self.is_symbolic() { Err(self.no_plain_answer()) } else { Ok(&self.strided) }
    }

    #[cold]
    fn no_plain_answer(&self) -> Error {
        let Some(SymbolicShape { strided, .. }) = self.symbolic() else {
            return self.no_plain_layout();
        };
        let message = format_args!(
            "the tensor is symbolic ({strided:?}); use `sym_sizes`, `sym_strides`, `sym_numel` or \
             `sym_storage_offset`"
        );
        Error::new(ErrorKind::Symbolic, message)
    }

    pub(super) fn stored_sym_strided(&self) -> Result<Strided<SymInt>> {
        match self.symbolic() {
            Some(shape) => Ok(shape.strided.clone()),
            None => self.strided.try_map(|&value| Ok(value.into())),
        }
    }

    #[inline]
    pub(super) fn default_dim(&self) -> i64 {
        self.symbolic().map_or(self.strided.rank(), |shape| shape.strided.rank()) as i64
    }

    #[inline]
    pub(super) fn default_sizes(&self) -> Result<&[i64]> {
        Ok(self.stored_strided()?.sizes())
    }

    #[inline]
    pub(super) fn default_size(&self, dim: i64) -> Result<i64> {
        entry(self.sizes()?, dim)
    }

    #[inline]
    fn default_numel(&self) -> Result<i64> {
        Ok(self.stored_strided()?.numel())
    }

    #[inline]
    pub(super) fn default_storage_offset(&self) -> Result<i64> {
        Ok(self.stored_strided()?.offset())
    }

    #[inline]
    pub(super) fn default_strides(&self) -> Result<&[i64]> {
        Ok(self.stored_strided()?.strides())
    }

    // Without a symbolic shape, these four follow the plain questions, and so a subclass's answers.

    pub(super) fn default_sym_sizes(&self) -> Result<Vec<SymInt>> {
        self.symbolic()
            .map_or_else(|| self.sizes().map(lift), |shape| Ok(shape.strided.sizes().to_vec()))
    }

    pub(super) fn default_sym_strides(&self) -> Result<Vec<SymInt>> {
        self.symbolic()
            .map_or_else(|| self.strides().map(lift), |shape| Ok(shape.strided.strides().to_vec()))
    }

    pub(super) fn default_sym_numel(&self) -> Result<SymInt> {
        self.symbolic()
            .map_or_else(|| self.numel().map(SymInt::from), |shape| Ok(shape.strided.numel()))
    }

    pub(super) fn default_sym_storage_offset(&self) -> Result<SymInt> {
        self.symbolic().map_or_else(
            || self.storage_offset().map(SymInt::from),
            |shape| Ok(shape.strided.offset()),
        )
    }

    #[inline]
    pub(super) fn default_is_contiguous(&self, format: MemoryFormat) -> Result<bool> {
        Ok(self.assumed_format() == Some(format) || ask!(self, is_contiguous, format)?)
    }

    fn default_is_strides_like(&self, format: MemoryFormat) -> Result<bool> {
        let is_assumed =
            format != MemoryFormat::Contiguous && self.assumed_format() == Some(format);
        Ok(is_assumed || ask!(self, is_strides_like, format)?)
    }

    fn default_is_dense(&self) -> Result<bool> {
        Ok(self.assumed_format().is_some() || ask!(self, is_non_overlapping_and_dense)?)
    }

    /// The format that symbolic strides were made for.
    #[inline]
    #[doc(hidden)]
    pub fn assumed_format(&self) -> Option<MemoryFormat> {
        self.symbolic()?.format.filter(|_| !self.flags.contains(Flags::NO_LAYOUT))
    }
}

#[inline]
fn entry<I: Int>(values: &[I], dim: i64) -> Result<I> {
    Ok(values[wrap_dim(dim, values.len())?].clone())
}

fn lift(values: &[i64]) -> Vec<SymInt> {
    values.iter().map(|&value| value.into()).collect()
}
