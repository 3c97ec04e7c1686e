//! Sharing work among threads, in a way that is safe while a lease is held.
//!
//! Rayon's `join` and `scope` let a waiting thread run other jobs, and one of those may want the
//! lease that the thread holds. So helpers are only ever spawned. The caller claims chunks
//! itself, and waits for none but those that a helper has started.

use std::marker::PhantomData;
use std::num::NonZero;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::thread;

use c10_core::fork::PerProcess;
use rayon::{ThreadPool, ThreadPoolBuilder};

const MAX_THREADS: usize = 1024;
/// About ten microseconds of work.
const COST_PER_THREAD: usize = 1 << 15;
/// How often the caller looks for the last chunks to end before it sleeps.
const SPINS: usize = 2000;

/// What [`set_num_threads`] was given.
static REQUESTED: AtomicUsize = AtomicUsize::new(0);
/// A forked child has none of the threads of its parent's pool, and so leaves that alone.
static POOL: PerProcess<Option<ThreadPool>> = PerProcess::cleared_by(|_| {});

/// Sets how many threads a large operator may use, the calling one included, up to 1024.
/// 0 restores the default, which is one for each CPU that the process may use.
///
/// The threads are the library's own. Rayon's global pool is left alone.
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
    spawn_helpers(&job);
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

    pub fn at(&self, index: usize) -> *mut T {
        self.0.wrapping_add(index)
    }
}

fn spawn_helpers(job: &Arc<Job>) {
    let helpers = job.shares.len() - 1;
    let mut pool = POOL.lock();
    if pool.as_ref().is_none_or(|pool| pool.current_num_threads() < helpers) {
        let builder = ThreadPoolBuilder::new().thread_name(|index| format!("aten-{index}"));
        // If the system has no threads to give, the caller does all the chunks.
        *pool = builder.num_threads(helpers.max(num_threads() - 1)).build().ok();
    }
    if let Some(pool) = &*pool {
        for share in 1..=helpers {
            let job = Arc::clone(job);
            pool.spawn(move || job.run(share));
        }
    }
}

/// The chunks that one thread starts on. Neighbouring chunks share pages and prefetches, and a
/// repeated copy finds its share in the same core's cache.
#[repr(align(128))]
struct Share {
    next: AtomicUsize,
    start: usize,
    end: usize,
}

struct Job {
    shares: Box<[Share]>,
    /// Dangles once the job is closed, when no chunk can be claimed any more.
    work: *const (dyn Fn(usize) + Sync),
    finished: AtomicUsize,
    /// Whether the caller sleeps, and how to wake it.
    caller: (Mutex<bool>, Condvar),
}

// SAFETY: `work` points to a `Sync` closure, and is used only while the caller keeps that alive.
unsafe impl Send for Job {}
// SAFETY: as above.
unsafe impl Sync for Job {}

impl Job {
    fn new(threads: usize, chunks: usize, work: &(dyn Fn(usize) + Sync)) -> Self {
        let edge = |thread: usize| chunks / threads * thread + thread.min(chunks % threads);
        let share = |t| Share { next: AtomicUsize::new(edge(t)), start: edge(t), end: edge(t + 1) };
        Self {
            shares: (0..threads).map(share).collect(),
            // SAFETY: only the lifetime changes, and `Close` ends all use within it.
            work: unsafe { std::mem::transmute::<&(dyn Fn(usize) + Sync), _>(work) },
            finished: AtomicUsize::new(0),
            caller: Default::default(),
        }
    }

    /// Works through share number `first`, and then through what is left of the others.
    fn run(&self, first: usize) {
        let mut report = Report { job: self, chunks: 0 };
        for share in self.shares[first..].iter().chain(&self.shares[..first]) {
            let claims = std::iter::repeat_with(|| share.next.fetch_add(1, Ordering::Relaxed));
            for chunk in claims.take_while(|&chunk| chunk < share.end) {
                report.chunks += 1;
                // SAFETY: the caller does not return before this claimed chunk is reported.
                unsafe { (*self.work)(chunk) };
            }
        }
    }
}

/// Counts a thread's chunks as finished, even if one of them panicked.
struct Report<'a> {
    job: &'a Job,
    chunks: usize,
}

impl Drop for Report<'_> {
    fn drop(&mut self) {
        self.job.finished.fetch_add(self.chunks, Ordering::Release);
        let (is_asleep, wake) = &self.job.caller;
        if is_asleep.lock().is_ok_and(|is_asleep| *is_asleep) {
            wake.notify_one();
        }
    }
}

/// Ends the claiming of chunks, and waits for those that were claimed.
struct Close<'a>(&'a Job);

impl Drop for Close<'_> {
    fn drop(&mut self) {
        let close = |s: &Share| s.next.swap(s.end, Ordering::Relaxed).min(s.end) - s.start;
        let claimed: usize = self.0.shares.iter().map(close).sum();
        let is_running = || self.0.finished.load(Ordering::Acquire) < claimed;
        (0..SPINS).take_while(|_| is_running()).for_each(|_| std::hint::spin_loop());
        let (is_asleep, wake) = &self.0.caller;
        // Nothing that holds this lock can panic, so it is never poisoned.
        let mut is_asleep = is_asleep.lock().unwrap_or_else(PoisonError::into_inner);
        *is_asleep = true;
        drop(wake.wait_while(is_asleep, |_| is_running()));
    }
}
