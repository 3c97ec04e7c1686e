//! A tensor's storage, and the way from a tensor to its data.

use super::Flags;
use crate::error::values_not_stored;
use crate::{
    DispatchKeySet, Error, ErrorKind, MemoryFormat, ReadGuard, Region, Result, Storage, TensorImpl,
    WriteGuard, ensure,
};

impl TensorImpl {
    /// Whether it has a storage.
    #[inline]
    pub fn has_storage(&self) -> bool {
        self.handles.storage.is_some()
    }

    /// The storage.
    ///
    /// # Errors
    /// It has none, or access [was denied](Self::deny_storage_access).
    #[inline]
    pub fn storage(&self) -> Result<&Storage> {
        match &self.handles.storage {
            Some(storage) if !self.flags.contains(Flags::STORAGE_DENIED) => Ok(storage),
            _ => Err(self.no_storage()),
        }
    }

    #[cold]
    #[doc(alias = "throw_storage_access_error")]
    fn no_storage(&self) -> Error {
        let message = match self.extra.as_ref().and_then(|extra| extra.messages.storage.as_ref()) {
            Some(custom) => custom.to_string(),
            None if self.has_storage() => {
                format!("the storage of this {} is not accessible", self.type_name())
            }
            None => format!("this {} has no storage", self.type_name()),
        };
        Error::new(ErrorKind::InvalidState, message)
    }

    #[inline]
    fn storage_for_data(&self) -> Result<&Storage> {
        self.storage().map_err(|usual| {
            let custom = self.extra.as_ref().and_then(|extra| extra.messages.data.as_ref());
            custom.map_or(usual, |custom| Error::new(ErrorKind::InvalidState, custom))
        })
    }

    /// Makes [`storage`](Self::storage) and every data access fail, as a wrapper tensor wants.
    #[doc(alias = "set_storage_access_should_throw")]
    pub fn deny_storage_access(&mut self) {
        self.flags.insert(Flags::STORAGE_DENIED);
    }

    /// Sets what [`storage`](Self::storage) says when it fails.
    #[doc(alias = "custom_storage_error_msg_")]
    pub fn set_storage_error_message(&mut self, message: &str) {
        self.extra_mut().messages.storage = Some(message.into());
    }

    /// Sets what a data access says when there is no accessible storage.
    #[doc(alias = "custom_data_ptr_error_msg_", alias = "throw_data_ptr_access_error")]
    pub fn set_data_error_message(&mut self, message: &str) {
        self.extra_mut().messages.data = Some(message.into());
    }

    /// Replaces the storage of this tensor alone, and takes its device. The dtype, the layout and
    /// the version counter stay.
    ///
    /// # Errors
    /// The metadata is frozen.
    #[doc(alias = "set_storage_keep_dtype")]
    pub fn set_storage(&mut self, storage: Storage) -> Result<()> {
        self.check_not_frozen("the storage")?;
        self.store_storage(storage);
        Ok(())
    }

    pub(super) fn store_storage(&mut self, storage: Storage) {
        self.device = Some(storage.device());
        self.handles_mut().storage = Some(storage);
    }

    /// Whether no other tensor, guard or handle has this storage.
    pub fn is_storage_unique(&self) -> bool {
        self.handles.is_unique() && self.handles.storage.as_ref().is_some_and(Storage::is_unique)
    }

    /// Whether the storage has data, or the tensor needs none.
    ///
    /// # Errors
    /// There is no accessible storage, or the tensor is ragged or symbolic.
    #[doc(alias = "storage_initialized")]
    pub fn is_storage_initialized(&self) -> Result<bool> {
        Ok(self.storage()?.has_data() || self.strided()?.numel() == 0)
    }

    /// The part of the storage that holds the elements, from the first to the last, to be leased.
    /// It comes from the tensor's own fields: no subclass is asked.
    ///
    /// # Errors
    /// There is no accessible storage; the tensor is ragged or symbolic; its conjugate, negative
    /// or zero bit is set, so that the bytes are not its values; or the layout overflows.
    #[inline(always)]
    pub fn region(&self) -> Result<Region<'_>> {
        self.check_values_are_stored()?;
        Region::spanning(self.storage_for_data()?, self.dtype, self.strided()?)
    }

    /// Checks that the stored bytes are the tensor's values.
    ///
    /// # Errors
    /// The conjugate, negative or zero bit is set.
    #[inline]
    pub fn check_values_are_stored(&self) -> Result<()> {
        if self.keys.has_any(DispatchKeySet::LAZY_VALUES) {
            return Err(values_not_stored(self.keys));
        }
        Ok(())
    }

    fn contiguous_region(&self) -> Result<Region<'_>> {
        let region = self.region()?;
        ensure!(
            self.default_is_contiguous(MemoryFormat::Contiguous)?,
            Shape,
            "a tensor with {:?} is not contiguous; call `contiguous` first, or use \
             `read_strided` or `write_strided`",
            self.strided
        );
        Ok(region)
    }

    /// The elements of a contiguous tensor on the CPU, to read.
    ///
    /// # Errors
    /// The tensor is not contiguous; or as [`region`](Self::region) and [`ReadGuard::new`].
    #[doc(alias = "data", alias = "const_data_ptr")]
    pub fn read<T: 'static>(&self) -> Result<ReadGuard<T>> {
        self.contiguous_region()
            .and_then(ReadGuard::new)
            .map_err(|error| error.in_operation("read"))
    }

    /// The elements of a contiguous tensor on the CPU, to write. This bumps the version.
    ///
    /// # Errors
    /// As [`read`](Self::read) and [`bump_version`](Self::bump_version); or the memory is
    /// read-only.
    #[doc(alias = "mutable_data", alias = "mutable_data_ptr")]
    pub fn write<T: 'static>(&self) -> Result<WriteGuard<T>> {
        let guard = self.contiguous_region().and_then(WriteGuard::new);
        let counted = guard.and_then(|guard| self.bump_version().map(|()| guard));
        counted.map_err(|error| error.in_operation("write"))
    }
}
