//! Changing a tensor's sizes, strides and offset.
//!
//! None of these looks at the storage: geometry may run ahead of it, and is checked at each access.

use super::{Flags, Policy, SymbolicShape};
use crate::{Int, MemoryFormat, Result, Strided, SymInt, TensorImpl, ensure, wrap_dim};

impl TensorImpl {
    /// Replaces the whole layout.
    ///
    /// # Errors
    /// The metadata is frozen, or a subclass has its own strides. So it is for every setter here.
    #[inline]
    pub fn set_strided(&mut self, strided: Strided) -> Result<()> {
        self.check_can_set_shape()?;
        self.store_strided(strided);
        Ok(())
    }

    /// Replaces the whole layout. If nothing in it is symbolic, neither is the tensor.
    ///
    /// # Errors
    /// As [`set_strided`](Self::set_strided).
    pub fn set_sym_strided(&mut self, strided: Strided<SymInt>) -> Result<()> {
        self.set_symbolic(strided, None)
    }

    fn set_symbolic(
        &mut self,
        strided: Strided<SymInt>,
        format: Option<MemoryFormat>,
    ) -> Result<()> {
        if !strided.is_symbolic() {
            return self.set_strided(strided.try_map(SymInt::guard_int)?);
        }
        self.set_strided(Strided::default())?;
        self.extra_mut().symbolic = Some(SymbolicShape { strided, format });
        self.flags.insert(Flags::SYMBOLIC);
        Ok(())
    }

    /// Sets sizes, strides and, if given, the offset. A negative stride is derived from the next
    /// dimension, as if the two were contiguous.
    ///
    /// # Errors
    /// The parts are not a valid [`Strided`], or the offset is symbolic and none is given.
    pub fn set_sizes_and_strides(
        &mut self,
        sizes: &[i64],
        strides: &[i64],
        offset: Option<i64>,
    ) -> Result<()> {
        let offset = offset.map_or_else(|| self.default_storage_offset(), Ok)?;
        self.set_strided(Strided::with_derived_strides(sizes, strides, offset)?)
    }

    /// Like [`set_sizes_and_strides`](Self::set_sizes_and_strides), symbolic or not.
    ///
    /// # Errors
    /// The parts are not a valid [`Strided`].
    pub fn set_sym_sizes_and_strides(
        &mut self,
        sizes: &[SymInt],
        strides: &[SymInt],
        offset: Option<SymInt>,
    ) -> Result<()> {
        let offset = offset.unwrap_or(self.stored_sym_strided()?.offset());
        self.set_sym_strided(Strided::with_derived_strides(sizes, strides, offset)?)
    }

    /// Sets the sizes, with row-major strides. The offset stays.
    ///
    /// # Errors
    /// A size is negative, the sizes overflow, or the offset is symbolic.
    #[inline]
    pub fn set_sizes_contiguous(&mut self, sizes: &[i64]) -> Result<()> {
        if self.is_symbolic() {
            let offset = self.default_storage_offset()?;
            return self.set_strided(Strided::contiguous(sizes)?.with_offset(offset)?);
        }
        self.check_can_set_shape()?;
        self.strided.set_contiguous(sizes)?;
        self.flags.set(Flags::NO_LAYOUT, self.is_sparse());
        Ok(())
    }

    /// Like [`set_sizes_contiguous`](Self::set_sizes_contiguous), symbolic or not.
    ///
    /// # Errors
    /// A size is negative, or the sizes overflow.
    #[doc(alias = "generic_set_sizes_contiguous")]
    pub fn set_sym_sizes_contiguous(&mut self, sizes: &[SymInt]) -> Result<()> {
        self.set_sym_sizes_in(sizes, MemoryFormat::Contiguous)
    }

    fn set_sym_sizes_in(&mut self, sizes: &[SymInt], format: MemoryFormat) -> Result<()> {
        let offset = self.stored_sym_strided()?.offset();
        self.set_symbolic(Strided::with_format(sizes, format)?.with_offset(offset)?, Some(format))
    }

    /// Gives the present sizes, symbolic or not, the strides of `format`. No data moves.
    ///
    /// # Errors
    /// `format` is `Preserve`, or is for another rank.
    #[doc(alias = "empty_tensor_restride", alias = "empty_tensor_restride_symint")]
    pub fn restride(&mut self, format: MemoryFormat) -> Result<()> {
        self.set_sym_sizes_in(self.stored_sym_strided()?.sizes(), format)
    }

    /// Sets the size of one dimension. The strides stay.
    ///
    /// # Errors
    /// The dimension is out of range, the size is negative or too large, or the tensor is symbolic.
    pub fn set_size(&mut self, dim: i64, size: i64) -> Result<()> {
        self.set_dim(dim, |_, stride| (size, stride))
    }

    /// Sets the stride of one dimension.
    ///
    /// # Errors
    /// The dimension is out of range, the stride is negative, or the tensor is symbolic.
    pub fn set_stride(&mut self, dim: i64, stride: i64) -> Result<()> {
        self.set_dim(dim, |size, _| (size, stride))
    }

    fn set_dim(&mut self, dim: i64, change: impl Fn(i64, i64) -> (i64, i64)) -> Result<()> {
        let old = self.strided()?;
        let changed = wrap_dim(dim, old.rank())?;
        self.set_strided(Strided::from_fn(old.rank(), old.offset(), |dim| {
            let (size, stride) = (old.sizes()[dim], old.strides()[dim]);
            Ok(if dim == changed { change(size, stride) } else { (size, stride) })
        })?)
    }

    /// Sets the position of the first element.
    ///
    /// # Errors
    /// It is negative, or the tensor is symbolic.
    pub fn set_storage_offset(&mut self, offset: i64) -> Result<()> {
        self.check_can_set_shape()?;
        self.strided = self.strided()?.clone().with_offset(offset)?;
        Ok(())
    }

    /// Checks that the setters here would accept a valid layout, for a caller that must not fail
    /// after it has changed something else.
    ///
    /// # Errors
    /// The metadata is frozen, or a subclass has its own strides.
    #[inline]
    #[doc(hidden)]
    pub fn check_can_set_shape(&self) -> Result<()> {
        self.check_not_frozen("the layout")?;
        ensure!(
            !self.policy.contains(Policy::CUSTOM_STRIDES),
            Unsupported,
            "a {} has a layout of its own, which cannot be set",
            self.type_name()
        );
        Ok(())
    }

    #[inline]
    pub(super) fn store_strided(&mut self, strided: Strided) {
        if self.is_symbolic() {
            self.extra_mut().symbolic = None;
            self.flags.remove(Flags::SYMBOLIC);
        }
        self.strided = strided;
        self.flags.set(Flags::NO_LAYOUT, self.is_sparse());
    }
}
