//! A lock that no forked child finds held, because `fork` waits until every thread has left it.

use std::cell::Cell;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread::yield_now;

/// Threads that hold or wait for such a lock.
static INSIDE: AtomicUsize = AtomicUsize::new(0);
/// Threads that are forking.
static FORKING: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    static DEPTH: Cell<usize> = const { Cell::new(0) };
}

/// A mutex under which no code of a user's runs, and nothing waits but for another of these.
#[derive(Debug, Default)]
pub struct BriefLock<T>(Mutex<T>);

/// The held lock.
#[derive(Debug)]
pub struct BriefGuard<'a, T> {
    value: MutexGuard<'a, T>,
    /// It is dropped second.
    _pass: Pass,
}

impl<T> BriefLock<T> {
    /// An open lock.
    pub const fn new(value: T) -> Self {
        Self(Mutex::new(value))
    }

    /// Waits for it.
    pub fn lock(&self) -> BriefGuard<'_, T> {
        let _pass = Pass::new();
        BriefGuard { value: self.0.lock().unwrap_or_else(PoisonError::into_inner), _pass }
    }

    pub(crate) fn get_mut(&mut self) -> &mut T {
        self.0.get_mut().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<T> Deref for BriefGuard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T> DerefMut for BriefGuard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.value
    }
}

/// Keeps forks waiting. Only a thread's outermost counts, or it would wait for a fork that waits
/// for it.
#[derive(Debug)]
struct Pass(PhantomData<*const ()>);

impl Pass {
    fn new() -> Self {
        // Installs the handlers.
        super::generation();
        if DEPTH.replace(DEPTH.get() + 1) == 0 {
            INSIDE.fetch_add(1, SeqCst);
            while FORKING.load(SeqCst) > 0 {
                INSIDE.fetch_sub(1, SeqCst);
                while FORKING.load(SeqCst) > 0 {
                    yield_now();
                }
                INSIDE.fetch_add(1, SeqCst);
            }
        }
        Self(PhantomData)
    }
}

impl Drop for Pass {
    fn drop(&mut self) {
        if DEPTH.replace(DEPTH.get() - 1) == 1 {
            INSIDE.fetch_sub(1, SeqCst);
        }
    }
}

#[cfg(all(unix, not(miri)))]
pub(super) extern "C" fn before_fork() {
    FORKING.fetch_add(1, SeqCst);
    while INSIDE.load(SeqCst) > 0 {
        yield_now();
    }
    // Another library's handler may run next on this thread, and drop a tensor.
    DEPTH.set(DEPTH.get() + 1);
}

#[cfg(all(unix, not(miri)))]
pub(super) extern "C" fn after_fork() {
    DEPTH.set(DEPTH.get().saturating_sub(1));
    // A fork that began before the handlers were installed was not counted.
    _ = FORKING.fetch_update(SeqCst, SeqCst, |count| count.checked_sub(1));
}

/// The other threads, which may have been on their way in or forking too, are not in a child.
#[cfg(all(unix, not(miri)))]
pub(super) fn reset() {
    DEPTH.set(DEPTH.get().saturating_sub(1));
    INSIDE.store(0, SeqCst);
    FORKING.store(0, SeqCst);
}
