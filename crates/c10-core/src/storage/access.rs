//! What an access asks for, and the one check that stands before all data.

use std::ops::Range;

use super::Footprint;
use crate::{
    DataPtr, Error, ErrorKind, Result, ScalarType, Storage, Strided, TypeMeta, bail, ensure,
};

/// A range of a storage, taken as elements of one type. It is checked when it is leased.
#[derive(Clone, Debug)]
pub struct Region<'a> {
    pub(super) storage: &'a Storage,
    pub(super) bytes: Range<usize>,
    pub(super) element: TypeMeta,
    /// Without it, every byte of the range counts.
    pub(super) elements: Option<&'a dyn Footprint>,
}

impl<'a> Region<'a> {
    /// The elements at positions `range`.
    ///
    /// # Errors
    /// A position is negative or overflows as bytes, or the element type is undefined.
    #[inline(always)]
    pub fn new(storage: &'a Storage, element: TypeMeta, range: Range<i64>) -> Result<Self> {
        if range.is_empty() {
            return Ok(Self { storage, bytes: 0..0, element, elements: None });
        }
        let item_size = element.item_size();
        let to_bytes = |position: i64| usize::try_from(position).ok()?.checked_mul(item_size);
        match (to_bytes(range.start), to_bytes(range.end)) {
            (Some(start), Some(end)) if item_size > 0 => {
                Ok(Self { storage, bytes: start..end, element, elements: None })
            }
            _ => Err(unaddressable(element, range)),
        }
    }

    /// The elements of `layout`, from its first to its last.
    ///
    /// # Errors
    /// As [`new`](Self::new).
    #[inline(always)]
    pub fn spanning(storage: &'a Storage, element: TypeMeta, layout: &Strided) -> Result<Self> {
        Self::new(storage, element, layout.offset()..layout.storage_length()?)
    }

    pub(super) fn whole(storage: &'a Storage) -> Self {
        Self {
            storage,
            bytes: 0..storage.nbytes(),
            element: ScalarType::Byte.into(),
            elements: None,
        }
    }

    /// Leaves the gaps between `elements`, which span this region, to guards. Whoever leases it
    /// touches nothing else. Work on a device is ordered by storage, and keeps the gaps.
    #[inline(always)]
    #[doc(hidden)]
    #[must_use]
    pub fn only(self, elements: &'a dyn Footprint) -> Self {
        Self { elements: self.storage.device().is_cpu().then_some(elements), ..self }
    }

    /// Undoes [`only`](Self::only).
    #[inline]
    #[doc(hidden)]
    #[must_use]
    pub fn with_gaps(self) -> Self {
        Self { elements: None, ..self }
    }

    /// The storage.
    #[inline]
    pub fn storage(&self) -> &'a Storage {
        self.storage
    }

    /// The range in bytes.
    #[inline]
    pub fn bytes(&self) -> Range<usize> {
        self.bytes.clone()
    }

    /// Asks to read the region, beside other readers.
    #[inline]
    pub fn shared(self) -> Access<'a> {
        Access { region: self, exclusive: false }
    }

    /// Asks to read and write the region, alone.
    #[inline]
    pub fn exclusive(self) -> Access<'a> {
        Access { region: self, exclusive: true }
    }
}

#[cold]
fn unaddressable(element: TypeMeta, range: Range<i64>) -> Error {
    if element == TypeMeta::UNDEFINED {
        return Error::new(ErrorKind::Dtype, "the tensor has no dtype yet, so it has no data");
    }
    Error::new(ErrorKind::Overflow, format!("positions {range:?} of {element} have no address"))
}

/// A [`Region`] and whether it will be written.
#[derive(Clone, Debug)]
pub struct Access<'a> {
    pub(super) region: Region<'a>,
    pub(super) exclusive: bool,
}

impl<'a> Access<'a> {
    /// The storage.
    #[inline]
    pub fn storage(&self) -> &'a Storage {
        self.region.storage
    }

    /// The check that all unsafe code leans on. It runs at every access, as the lease is granted,
    /// because a storage can shrink or change its type under a view. If it passes, then until the
    /// lease ends:
    /// - the bytes of the region are real memory inside `data`;
    /// - they hold elements of the region's type, or both are plain data;
    /// - they may be written, if the access is exclusive.
    #[inline]
    pub(super) fn check(&self, data: &DataPtr) -> Result<()> {
        if self.passes(data) { Ok(()) } else { self.refuse(data) }
    }

    /// The verdict of [`check`](Self::check), without its reason.
    #[inline(always)]
    pub(super) fn passes(&self, data: &DataPtr) -> bool {
        let Region { bytes, element, .. } = &self.region;
        let holds_type =
            data.object_type().map_or(element.is_plain_data(), |held| held == *element);
        let writable = !(self.exclusive && data.is_read_only());
        let in_bounds = bytes.end <= data.nbytes() && !data.as_ptr().is_null();
        bytes.is_empty() || (in_bounds && holds_type && writable)
    }

    #[cold]
    fn refuse(&self, data: &DataPtr) -> Result<()> {
        let (Region { bytes, element, .. }, nbytes) = (&self.region, data.nbytes());
        ensure!(
            bytes.end <= nbytes,
            OutOfRange,
            "bytes {bytes:?} are outside the storage, which has {nbytes}; it was shrunk, freed or never allocated"
        );
        ensure!(
            !data.as_ptr().is_null(),
            InvalidState,
            "this storage on `{}` has no data",
            data.device()
        );
        ensure!(
            !(self.exclusive && data.is_read_only()),
            ReadOnly,
            "the memory is read-only; write to a copy, such as `deep_clone` makes"
        );
        let held = data.object_type().map_or("plain data", TypeMeta::name);
        bail!(Dtype, "the storage holds {held}, which cannot be accessed as {element}")
    }
}
