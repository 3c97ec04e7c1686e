//! What the lease table is made of. The model checks swap in loom's versions, under the same names.

#[cfg(not(all(test, loom)))]
pub(super) use std::sync::{Condvar, Mutex, MutexGuard};

#[cfg(all(test, loom))]
pub(super) use loom::{
    cell::UnsafeCell,
    sync::{Condvar, Mutex, MutexGuard},
};

/// A cell that is told whether each access reads or writes.
#[cfg(not(all(test, loom)))]
pub(super) struct UnsafeCell<T>(std::cell::UnsafeCell<T>);

#[cfg(not(all(test, loom)))]
impl<T> UnsafeCell<T> {
    #[inline]
    pub fn new(value: T) -> Self {
        Self(value.into())
    }

    #[inline]
    pub fn with<R>(&self, read: impl FnOnce(*const T) -> R) -> R {
        read(self.0.get())
    }

    #[inline]
    pub fn with_mut<R>(&self, write: impl FnOnce(*mut T) -> R) -> R {
        write(self.0.get())
    }
}

/// A number that no other living thread has.
pub(super) fn this_thread() -> usize {
    #[cfg(all(test, loom))]
    use loom::thread_local;
    thread_local!(static MARK: u8 = u8::default());
    MARK.with(|mark| std::ptr::from_ref(mark).addr())
}
