//! Telling a forked child from its parent. The child has the parent's memory and only one of its
//! threads, so a lock or a lease that another thread held is never given back.
//!
//! What is held for a moment is behind a [`BriefLock`], for which a fork waits. What may be held
//! for long is [`PerProcess`], or notes the `generation`. All use the standard library's locks:
//! those of `parking_lot` share one table of waiting threads, in which the parent's would stay.

mod brief;

use std::marker::PhantomData;
use std::ptr;
use std::sync::atomic::{AtomicPtr, AtomicU32, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

pub use brief::{BriefGuard, BriefLock};

/// 0 until forks are watched.
static GENERATION: AtomicU32 = AtomicU32::new(0);

/// A number that differs from any that this function gave in an ancestor process. It is not 0.
#[inline]
pub(crate) fn generation() -> u32 {
    match GENERATION.load(Ordering::Acquire) {
        0 => watch_forks(),
        generation => generation,
    }
}

#[cold]
fn watch_forks() -> u32 {
    #[cfg(all(unix, not(miri)))]
    {
        extern "C" fn in_child() {
            GENERATION.fetch_add(1, Ordering::Release);
            brief::reset();
        }
        // SAFETY: the handlers touch only atomics and a plain thread-local. If racing threads
        // register them twice, the number still changes at each fork, and the count of forks still
        // returns to 0.
        unsafe {
            libc::pthread_atfork(Some(brief::before_fork), Some(brief::after_fork), Some(in_child))
        };
    }
    GENERATION.fetch_max(1, Ordering::AcqRel).max(1)
}

/// A `static` value behind a lock, of which a forked child gets a new one.
#[derive(Debug)]
pub struct PerProcess<T: 'static> {
    /// Null, or a leaked box with the generation that made it.
    current: AtomicPtr<(u32, Mutex<T>)>,
    clear: fn(&mut T),
    shared: PhantomData<Mutex<T>>,
}

impl<T: Default> PerProcess<T> {
    /// In a child, `clear` gets the parent's value, unless that was locked. It is never dropped.
    pub const fn cleared_by(clear: fn(&mut T)) -> Self {
        Self { current: AtomicPtr::new(ptr::null_mut()), clear, shared: PhantomData }
    }

    /// This process's value.
    pub fn lock(&self) -> MutexGuard<'_, T> {
        loop {
            let (seen, now) = (self.current.load(Ordering::Acquire), generation());
            // SAFETY: the pointer is null or to a box that is never freed.
            let old = match unsafe { seen.as_ref() } {
                Some((made, value)) if *made == now => {
                    return value.lock().unwrap_or_else(PoisonError::into_inner);
                }
                old => old,
            };
            let new = Box::into_raw(Box::new((now, Mutex::default())));
            if self
                .current
                .compare_exchange(seen, new, Ordering::AcqRel, Ordering::Relaxed)
                .is_err()
            {
                // SAFETY: the box was made just above, and nobody else has seen it.
                drop(unsafe { Box::from_raw(new) });
            } else if let Some(Ok(mut inherited)) = old.map(|(_, value)| value.try_lock()) {
                (self.clear)(&mut inherited);
            }
        }
    }
}
