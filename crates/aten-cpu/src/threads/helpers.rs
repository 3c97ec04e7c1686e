//! The library's threads, each with a place for one invitation.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::{self, Thread};

use c10_core::fork::PerProcess;

use super::job::{Job, spin_until};

#[derive(Default)]
#[repr(align(128))]
struct Mailbox {
    is_full: AtomicBool,
    /// A job, and the share to start on.
    invitation: Mutex<Option<(Arc<Job>, usize)>>,
}

/// A forked child has none of its parent's threads, and starts its own.
static HELPERS: PerProcess<Vec<(Thread, Arc<Mailbox>)>> = PerProcess::cleared_by(|_| {});

/// Asks up to `count` helpers. One that has an invitation waiting is passed over.
pub(super) fn invite(job: &Arc<Job>, count: usize) {
    let mut helpers = HELPERS.lock();
    while helpers.len() < count {
        let mailbox = Arc::<Mailbox>::default();
        let own = Arc::clone(&mailbox);
        // If the system has no threads to give, the caller does their chunks.
        let Ok(handle) = thread::Builder::new()
            .name(format!("aten-{}", helpers.len()))
            .spawn(move || serve(&own))
        else {
            break;
        };
        helpers.push((handle.thread().clone(), mailbox));
    }
    let free = helpers.iter().filter(|(_, mailbox)| !mailbox.is_full.load(Ordering::Relaxed));
    for (share, (thread, mailbox)) in (1..=count).zip(free) {
        *mailbox.invitation.lock().unwrap_or_else(PoisonError::into_inner) =
            Some((Arc::clone(job), share));
        mailbox.is_full.store(true, Ordering::Release);
        thread.unpark();
    }
}

fn serve(mailbox: &Mailbox) {
    loop {
        let is_full = || mailbox.is_full.load(Ordering::Acquire);
        if !spin_until(is_full) {
            while !is_full() {
                thread::park();
            }
        }
        let invitation = mailbox.invitation.lock().unwrap_or_else(PoisonError::into_inner).take();
        mailbox.is_full.store(false, Ordering::Release);
        // A chunk that was given up would leave a result unwritten, and the caller would not know.
        if invitation
            .is_some_and(|(job, share)| catch_unwind(AssertUnwindSafe(|| job.run(share))).is_err())
        {
            std::process::abort();
        }
    }
}
