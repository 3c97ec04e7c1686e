//! What the lease table is made of. The model checks swap in loom's versions, under the same names.

#[cfg(all(test, loom))]
pub(super) use modelled::{Condvar, Mutex, MutexGuard, UnsafeCell};
#[cfg(not(all(test, loom)))]
pub(super) use real::{Condvar, Mutex, MutexGuard, UnsafeCell};

#[cfg(not(all(test, loom)))]
mod real {
    pub use parking_lot::{Condvar, Mutex, MutexGuard};

    /// A cell that is told whether each access reads or writes.
    pub struct UnsafeCell<T>(std::cell::UnsafeCell<T>);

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
}

#[cfg(all(test, loom))]
mod modelled {
    use std::ops::{Deref, DerefMut};

    pub use loom::cell::UnsafeCell;

    pub struct Mutex<T>(loom::sync::Mutex<T>);

    /// It is empty only while it waits.
    pub struct MutexGuard<'a, T>(Option<loom::sync::MutexGuard<'a, T>>);

    pub struct Condvar(loom::sync::Condvar);

    impl<T> Mutex<T> {
        pub fn new(value: T) -> Self {
            Self(loom::sync::Mutex::new(value))
        }

        pub fn lock(&self) -> MutexGuard<'_, T> {
            MutexGuard(Some(self.0.lock().unwrap()))
        }

        pub fn get_mut(&mut self) -> &mut T {
            self.0.get_mut().unwrap()
        }
    }

    impl<T> Deref for MutexGuard<'_, T> {
        type Target = T;

        fn deref(&self) -> &T {
            self.0.as_ref().unwrap()
        }
    }

    impl<T> DerefMut for MutexGuard<'_, T> {
        fn deref_mut(&mut self) -> &mut T {
            self.0.as_mut().unwrap()
        }
    }

    impl Condvar {
        pub fn new() -> Self {
            Self(loom::sync::Condvar::new())
        }

        pub fn wait<T>(&self, guard: &mut MutexGuard<'_, T>) {
            guard.0 = Some(self.0.wait(guard.0.take().unwrap()).unwrap());
        }

        pub fn notify_all(&self) {
            self.0.notify_all();
        }
    }
}
