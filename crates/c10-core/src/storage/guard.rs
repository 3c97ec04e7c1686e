//! Leases on host memory that give plain slices.

use std::any::{TypeId, type_name};
use std::fmt;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;

use crate::{Access, Lease, Region, Result, bail, ensure};

impl Lease {
    /// Takes a lease whose region is host memory that holds aligned elements of `T`, and gives
    /// the address of the first. If `T` is `bool`, the caller must still check the bytes.
    ///
    /// # Errors
    /// As [`new`](Self::new); or the memory is on another device, is of another type, or is
    /// misaligned.
    pub fn on_host<T: 'static>(access: Access<'_>) -> Result<(Self, NonNull<T>)> {
        let (name, Region { storage, element, .. }) = (type_name::<T>(), &access.region);
        ensure!(
            element.is::<T>(),
            Dtype,
            "the elements are {element}, not `{name}`; cast them with `to_dtype` first"
        );
        let device = storage.device();
        if !device.is_cpu() {
            ensure!(!device.is_meta(), Device, "a meta tensor has no data");
            bail!(Device, "the data is on `{device}`; move it to the CPU with `to_device` first");
        }
        let lease = Self::new(access)?;
        let first = NonNull::new(lease.base().wrapping_add(lease.bytes().start).cast::<T>());
        let first = first.filter(|_| !lease.bytes().is_empty()).unwrap_or(NonNull::dangling());
        ensure!(
            first.is_aligned(),
            Misaligned,
            "the data is not aligned for `{name}`; take the guard on a copy, such as `aligned` makes"
        );
        Ok((lease, first))
    }
}

/// Elements that nobody can write while this lives. It dereferences to a slice.
///
/// It keeps the storage alive, and can be sent to another thread.
pub struct ReadGuard<T> {
    lease: Lease,
    elements: NonNull<[T]>,
}

// SAFETY: the guard stands for a `&[T]`, and may be the one that drops the elements.
unsafe impl<T: Send + Sync> Send for ReadGuard<T> {}
// SAFETY: a shared guard gives only a `&[T]`.
unsafe impl<T: Send + Sync> Sync for ReadGuard<T> {}

impl<T: 'static> ReadGuard<T> {
    /// Leases `region` to read it.
    ///
    /// # Errors
    /// As [`Lease::on_host`]; or `T` is `bool` and a byte is neither 0 nor 1.
    pub fn new(region: Region<'_>) -> Result<Self> {
        Self::with_access(region.shared())
    }

    fn with_access(access: Access<'_>) -> Result<Self> {
        // A slice has the gaps too.
        let access = Access { region: access.region.with_gaps(), ..access };
        let (lease, first) = Lease::on_host::<T>(access)?;
        let nbytes = lease.bytes().len();
        if TypeId::of::<T>() == TypeId::of::<bool>() {
            // SAFETY: the lease covers these bytes, and they are initialised.
            let bytes =
                unsafe { NonNull::slice_from_raw_parts(first.cast::<u8>(), nbytes).as_ref() };
            ensure!(
                bytes.iter().fold(0, |all, byte| all | byte) <= 1,
                Dtype,
                "a bool element is a byte other than 0 or 1; read the bytes as uint8, with `view_dtype`"
            );
        }
        Ok(Self { lease, elements: NonNull::slice_from_raw_parts(first, nbytes / size_of::<T>()) })
    }
}

impl<T> ReadGuard<T> {
    /// Gives up the slice and keeps the lease, to hand it to a [`Fence`](crate::Fence).
    pub fn into_lease(self) -> Lease {
        self.lease
    }
}

impl<T> Deref for ReadGuard<T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        // SAFETY: the elements were checked under the lease, which keeps writers away.
        unsafe { self.elements.as_ref() }
    }
}

/// Elements that nobody else can touch while this lives. It dereferences to a mutable slice.
///
/// It keeps the storage alive, and can be sent to another thread.
pub struct WriteGuard<T> {
    exclusive: ReadGuard<T>,
    invariant: PhantomData<fn(T) -> T>,
}

impl<T: 'static> WriteGuard<T> {
    /// Leases `region` to write it. No tensor's version changes.
    ///
    /// # Errors
    /// As [`ReadGuard::new`].
    pub fn new(region: Region<'_>) -> Result<Self> {
        Ok(Self { exclusive: ReadGuard::with_access(region.exclusive())?, invariant: PhantomData })
    }
}

impl<T> WriteGuard<T> {
    /// Gives up the slice and keeps the lease, to hand it to a [`Fence`](crate::Fence).
    pub fn into_lease(self) -> Lease {
        self.exclusive.lease
    }
}

impl<T> Deref for WriteGuard<T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        &self.exclusive
    }
}

impl<T> DerefMut for WriteGuard<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: the lease is exclusive, and was checked to be on writable memory.
        unsafe { self.exclusive.elements.as_mut() }
    }
}

impl<T> AsRef<[T]> for ReadGuard<T> {
    fn as_ref(&self) -> &[T] {
        self
    }
}

impl<T> AsRef<[T]> for WriteGuard<T> {
    fn as_ref(&self) -> &[T] {
        self
    }
}

impl<T> AsMut<[T]> for WriteGuard<T> {
    fn as_mut(&mut self) -> &mut [T] {
        self
    }
}

impl<'a, T> IntoIterator for &'a ReadGuard<T> {
    type Item = &'a T;
    type IntoIter = std::slice::Iter<'a, T>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

impl<'a, T> IntoIterator for &'a WriteGuard<T> {
    type Item = &'a T;
    type IntoIter = std::slice::Iter<'a, T>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

impl<'a, T> IntoIterator for &'a mut WriteGuard<T> {
    type Item = &'a mut T;
    type IntoIter = std::slice::IterMut<'a, T>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter_mut()
    }
}

impl<T: fmt::Debug> fmt::Debug for ReadGuard<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.deref().fmt(f)
    }
}

impl<T: fmt::Debug> fmt::Debug for WriteGuard<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.deref().fmt(f)
    }
}
