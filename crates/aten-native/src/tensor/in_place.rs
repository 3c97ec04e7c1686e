//! Operators that change a tensor's geometry or storage.

use c10_core::dispatch::{Arguments, Operator};
use c10_core::{MemoryFormat, Result, Storage, TensorImpl, VersionCounter};

use super::{Tensor, dispatched};
use crate::kernels::resize;
use crate::ops;

#[derive(Clone, Copy, PartialEq)]
enum Bump {
    Yes,
    No,
}

impl Tensor {
    /// Runs `call` on the tensor, and counts the change. `other` is the call's second tensor.
    #[inline]
    fn change_with<A: Arguments>(
        &mut self,
        operator: &Operator<A, ()>,
        other: Option<&Self>,
        bump: Bump,
        call: impl FnOnce(&mut TensorImpl) -> Result<()>,
    ) -> Result<()> {
        if bump == Bump::Yes {
            self.0.check_can_bump_version().map_err(|error| error.in_operation(operator.name()))?;
        }
        if operator.goes_to_dense_default(self.keys() | other.map_or(self.keys(), Self::keys)) {
            call(&mut self.0)?;
        } else {
            // Someone else's kernel could fail halfway, or leave something that is no `Tensor`.
            let mut changed = self.0.clone();
            call(&mut changed)?;
            *self = changed.try_into()?;
        }
        self.0
            .version_counter()
            .filter(|_| bump == Bump::Yes)
            .into_iter()
            .for_each(VersionCounter::bump);
        Ok(())
    }

    #[inline]
    fn bump_unless_sizes_are(&self, sizes: Option<&[i64]>) -> Bump {
        match (self.0.plain_strided(), sizes) {
            (Some(own), Some(sizes)) if own.sizes().iter().eq(sizes) => Bump::No,
            _ => Bump::Yes,
        }
    }
}

/// # Changing geometry in place
///
/// These affect one tensor, not its aliases, and bump the version. They fail if the metadata is
/// frozen, or for an inference tensor outside inference mode.
impl Tensor {
    /// Gives the tensor new sizes, with row-major strides, from the same offset. The storage grows
    /// if it must, keeps its bytes, and never shrinks. With the same sizes nothing happens.
    ///
    /// # Errors
    /// A size is negative, or the storage must grow and cannot: it is foreign memory, a guard or an
    /// export holds it, or memory runs out.
    #[inline]
    pub fn resize_(&mut self, sizes: impl AsRef<[i64]>) -> Result<()> {
        self.resize_to(sizes.as_ref(), None)
    }

    /// Like [`resize_`](Self::resize_), and the strides become those of `format` in any case.
    ///
    /// # Errors
    /// Also if `format` is `Preserve`, or is for another rank.
    pub fn resize_in_(&mut self, sizes: impl AsRef<[i64]>, format: MemoryFormat) -> Result<()> {
        self.resize_to(sizes.as_ref(), Some(format))
            .map_err(|error| error.in_operation("resize_in_"))
    }

    fn resize_to(&mut self, sizes: &[i64], format: Option<MemoryFormat>) -> Result<()> {
        let bump = self.bump_unless_sizes_are(Some(sizes));
        self.change_with(&ops::RESIZE_, None, bump, |tensor| {
            if !ops::RESIZE_.goes_to_dense_default(tensor.keys()) {
                return dispatched(|| ops::RESIZE_.call((tensor, sizes, format)));
            }
            resize::resize_(tensor, sizes, format)
                .map_err(|error| error.in_operation(ops::RESIZE_.name()))
        })
    }

    /// [`resize_`](Self::resize_) to the sizes of `template`. A `format` acts as in
    /// [`resize_in_`](Self::resize_in_), and `Preserve` means the template's.
    ///
    /// # Errors
    /// As those two.
    pub fn resize_as_(
        &mut self,
        template: &Self,
        format: impl Into<Option<MemoryFormat>>,
    ) -> Result<()> {
        let bump = self.bump_unless_sizes_are(template.sizes().ok());
        self.change_with(&ops::RESIZE_AS_, Some(template), bump, |tensor| {
            ops::RESIZE_AS_.call((tensor, &template.0, format.into()))
        })
    }

    /// Takes the storage and layout of `source`. The version counter stays this tensor's.
    ///
    /// # Errors
    /// The dtypes or devices differ.
    pub fn set_(&mut self, source: &Self) -> Result<()> {
        self.change_with(&ops::SET_, Some(source), Bump::Yes, |tensor| {
            ops::SET_.call((tensor, &source.0))
        })
    }

    /// Takes `storage`, which grows if it must, under the given layout. With no strides it is
    /// row-major. As in PyTorch, if the sizes and any given strides are the tensor's own, the
    /// strides stay and the storage must be large enough already.
    ///
    /// # Errors
    /// Something is negative, the devices differ, or the storage is too small and cannot grow.
    pub fn set_storage_(
        &mut self,
        storage: &Storage,
        offset: i64,
        sizes: impl AsRef<[i64]>,
        strides: Option<&[i64]>,
    ) -> Result<()> {
        self.change_with(&ops::SET_STORAGE_, None, Bump::Yes, |tensor| {
            ops::SET_STORAGE_.call((tensor, storage, offset, sizes.as_ref(), strides))
        })
    }

    /// Takes a new storage of no bytes, and sizes `[0]`. This is `set_()` without arguments.
    ///
    /// # Errors
    /// As the others here.
    pub fn set_empty_(&mut self) -> Result<()> {
        self.change_with(&ops::SET_EMPTY_, None, Bump::Yes, |tensor| {
            ops::SET_EMPTY_.call((tensor,))
        })
    }

    /// Becomes its own [`transpose`](Self::transpose).
    ///
    /// # Errors
    /// A dimension is out of range.
    pub fn transpose_(&mut self, dim0: i64, dim1: i64) -> Result<()> {
        self.change_with(&ops::TRANSPOSE_, None, Bump::Yes, |tensor| {
            ops::TRANSPOSE_.call((tensor, dim0, dim1))
        })
    }

    /// Becomes its own [`squeeze`](Self::squeeze).
    ///
    /// # Errors
    /// The dimension is out of range.
    pub fn squeeze_(&mut self, dim: impl Into<Option<i64>>) -> Result<()> {
        self.change_with(&ops::SQUEEZE_, None, Bump::Yes, |tensor| {
            ops::SQUEEZE_.call((tensor, dim.into()))
        })
    }

    /// Becomes its own [`unsqueeze`](Self::unsqueeze).
    ///
    /// # Errors
    /// The dimension is out of range.
    pub fn unsqueeze_(&mut self, dim: i64) -> Result<()> {
        self.change_with(&ops::UNSQUEEZE_, None, Bump::Yes, |tensor| {
            ops::UNSQUEEZE_.call((tensor, dim))
        })
    }
}
