//! The counted pointer behind storages, version counters and the pairs of them.

use std::fmt;
use std::mem::ManuallyDrop;
use std::ops::Deref;

use triomphe::{Arc, UniqueArc};

/// An `Arc` whose last owner frees it without an atomic write. A tensor has three of these, and on
/// some CPUs each such write costs as much as an allocation.
pub(crate) struct Shared<T>(ManuallyDrop<Arc<T>>);

impl<T> Shared<T> {
    #[inline]
    pub fn new(value: T) -> Self {
        Self(ManuallyDrop::new(Arc::new(value)))
    }

    /// Allocates first, so that a large value is built where it will stay.
    #[inline(always)]
    pub fn unshared_with(make: impl FnOnce() -> T) -> UniqueArc<T> {
        let mut place = UniqueArc::new_uninit();
        place.write(make());
        // SAFETY: it has just been written.
        unsafe { UniqueArc::assume_init(place) }
    }

    /// A number that no other living value has.
    #[inline]
    pub fn address(&self) -> usize {
        Arc::as_ptr(&self.0).addr()
    }

    pub fn is_unique(&self) -> bool {
        self.0.is_unique()
    }

    pub fn get_mut(&mut self) -> Option<&mut T> {
        Arc::get_mut(&mut self.0)
    }

    /// The value, which is cloned first if it has other owners.
    pub fn make_mut(&mut self) -> &mut T
    where
        T: Clone,
    {
        Arc::make_mut(&mut self.0)
    }
}

impl<T> From<UniqueArc<T>> for Shared<T> {
    #[inline]
    fn from(unshared: UniqueArc<T>) -> Self {
        Self(ManuallyDrop::new(unshared.shareable()))
    }
}

impl<T> Clone for Shared<T> {
    #[inline]
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T: Default> Default for Shared<T> {
    #[inline]
    fn default() -> Self {
        Self::new(T::default())
    }
}

impl<T> Deref for Shared<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T> Drop for Shared<T> {
    #[inline]
    fn drop(&mut self) {
        #[inline(never)]
        fn free<T>(last: UniqueArc<T>) {
            // Dropped as it is, a `UniqueArc` would count down like any other.
            drop(UniqueArc::into_inner(last));
        }

        // SAFETY: the field is not used again.
        if let Ok(last) = Arc::try_unique(unsafe { ManuallyDrop::take(&mut self.0) }) {
            free(last);
        }
    }
}

impl<T: fmt::Debug> fmt::Debug for Shared<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        T::fmt(self, f)
    }
}
