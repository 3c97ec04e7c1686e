//! Chunks of work that threads claim.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Condvar, Mutex, PoisonError};
use std::time::{Duration, Instant};

/// Waking a thread takes as long as a small operator does, so one waits this long awake.
const ALERT: Duration = Duration::from_micros(500);

/// Whether `is_ready` came to hold within [`ALERT`].
pub(super) fn spin_until(is_ready: impl Fn() -> bool) -> bool {
    let mut start = None;
    loop {
        for _ in 0..256 {
            if is_ready() {
                return true;
            }
            std::hint::spin_loop();
        }
        if start.get_or_insert_with(Instant::now).elapsed() > ALERT {
            return false;
        }
        // With more threads than cores, the one that is awaited may need this core.
        std::thread::yield_now();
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

pub(super) struct Job {
    shares: Box<[Share]>,
    /// Dangles once the job is closed, when no chunk can be claimed any more.
    work: *const (dyn Fn(usize) + Sync),
    finished: AtomicUsize,
    /// Whether the caller sleeps, and how to wake it.
    caller: (Mutex<bool>, Condvar),
}

// SAFETY: `work` points to a `Sync` closure, and is used only while the caller keeps that alive.
unsafe impl Send for Job {}
// SAFETY: threads share only atomics, locks, and that `Sync` closure.
unsafe impl Sync for Job {}

impl Job {
    pub fn new(threads: usize, chunks: usize, work: &(dyn Fn(usize) + Sync)) -> Self {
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
    pub fn run(&self, first: usize) {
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
pub(super) struct Close<'a>(pub &'a Job);

impl Drop for Close<'_> {
    fn drop(&mut self) {
        let close = |s: &Share| s.next.swap(s.end, Ordering::Relaxed).min(s.end) - s.start;
        let claimed: usize = self.0.shares.iter().map(close).sum();
        let is_running = || self.0.finished.load(Ordering::Acquire) < claimed;
        if spin_until(|| !is_running()) {
            return;
        }
        let (is_asleep, wake) = &self.0.caller;
        // Nothing that holds this lock can panic, so it is never poisoned.
        let mut is_asleep = is_asleep.lock().unwrap_or_else(PoisonError::into_inner);
        *is_asleep = true;
        drop(wake.wait_while(is_asleep, |_| is_running()));
    }
}
