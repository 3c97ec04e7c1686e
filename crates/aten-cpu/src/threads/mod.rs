//! Sharing work among threads, in a way that is safe while a lease is held.
//!
//! In a pool such as rayon's, a waiting thread runs other jobs, and one of those may want the lease
//! that the thread holds. Here the caller claims chunks itself, and waits for none but those that a
//! helper has started.

mod helpers;
mod job;

use std::marker::PhantomData;
use std::num::NonZero;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use job::{Close, Job};

const MAX_THREADS: usize = 1024;
/// About ten microseconds of work.
const COST_PER_THREAD: usize = 1 << 15;

/// What [`set_num_threads`] was given.
static REQUESTED: AtomicUsize = AtomicUsize::new(0);

/// Sets how many threads a large operator may use, the calling one included, up to 1024.
/// 0 restores the default, which is one for each CPU that the process may use.
///
/// The threads are the library's own. They stay alert for half a millisecond after a call, and then
/// sleep.
pub fn set_num_threads(threads: usize) {
    REQUESTED.store(threads.min(MAX_THREADS), Ordering::Relaxed);
}

/// How many threads a large operator may use.
#[doc(alias = "get_num_threads")]
pub fn num_threads() -> usize {
    // Not a lazy cell, whose lock a fork could catch.
    static CPUS: AtomicUsize = AtomicUsize::new(0);
    match (REQUESTED.load(Ordering::Relaxed), CPUS.load(Ordering::Relaxed)) {
        (0, 0) => {
            let cpus = thread::available_parallelism().map_or(1, NonZero::get).min(MAX_THREADS);
            CPUS.store(cpus, Ordering::Relaxed);
            cpus
        }
        (0, threads) | (threads, _) => threads,
    }
}

/// Calls `work` on consecutive ranges that cover `0..count`, of about `grain` each, on up to
/// `threads` threads. One thread gets the whole range in one call.
pub(super) fn for_each_range(
    threads: usize,
    count: usize,
    grain: usize,
    work: &(dyn Fn(std::ops::Range<usize>) + Sync),
) {
    let grain = grain.max(1);
    if threads <= 1 || count <= grain {
        return work(0..count);
    }
    let chunks = count.div_ceil(grain);
    let chunk = |index: usize| work(index * grain..count.min((index + 1).saturating_mul(grain)));
    let job = Arc::new(Job::new(threads.min(chunks), chunks, &chunk));
    let _close = Close(&job);
    helpers::invite(&job, threads.min(chunks) - 1);
    job.run(0);
}

/// How many threads are worth waking for work of `cost`, in simple operations on one element.
pub(crate) fn threads_for(cost: usize) -> usize {
    (cost / COST_PER_THREAD).clamp(1, num_threads())
}

/// A slice of which threads write parts that do not meet.
pub(crate) struct Disjoint<'a, T>(*mut T, PhantomData<&'a mut [T]>);

// SAFETY: it only gives out pointers, and whoever follows one answers for having that part alone.
unsafe impl<T: Send> Sync for Disjoint<'_, T> {}

impl<'a, T> Disjoint<'a, T> {
    pub fn new(slice: &'a mut [T]) -> Self {
        Self(slice.as_mut_ptr(), PhantomData)
    }

    pub fn cast<U>(self) -> Disjoint<'a, U> {
        Disjoint(self.0.cast(), PhantomData)
    }

    pub fn at(&self, index: usize) -> *mut T {
        self.0.wrapping_add(index)
    }
}
