//! What a kernel finds wrong, reported when the host reads a result that came from it.
//!
//! A storage keeps the checks that its contents depend on, and passes them on to what is computed
//! from it. So the host waits for nothing, and one thread's error never reaches another's tensors.

use std::cell::RefCell;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use c10_core::{Error, ErrorKind, Result, Storage};
use parking_lot::Mutex;

use crate::memory::{Access, Block, Memory};
use crate::stream::Mark;
use crate::{Stream, recording};

/// The reason for a bad index. Those of [`Check::reasons`] follow it.
const BAD_INDEX: u64 = 1;

/// As in `kernels/fault.cuh`.
#[derive(Clone, Copy, Default)]
#[repr(C)]
struct Report {
    reason: u64,
    index: i64,
    bound: i64,
}

/// As in `kernels/fault.cuh`. The default has no place for a report.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub(crate) struct Fault {
    pub report: u64,
    reason: u64,
}

/// A place for the report of some kernels on one stream. Clones are the same check.
#[derive(Clone)]
pub struct Check(Arc<Slot>);

struct Slot {
    /// Pinned, so that the device can write it and the host needs no copy.
    report: Block,
    stream: u64,
    /// The end of the last kernel that may write it.
    end: Mutex<Option<Mark>>,
    reasons: Mutex<Vec<(ErrorKind, String)>>,
    is_reported: AtomicBool,
}

thread_local! {
    /// Within [`Check::collect`], the check that its kernels share, once one has needed it.
    static SHARED: RefCell<Option<Option<Check>>> = const { RefCell::new(None) };
}

impl Check {
    fn new(stream: &Stream) -> Result<Self> {
        let report = Block::mapped(stream.context(), size_of::<Report>())?;
        // SAFETY: the block is ours, aligned and that long.
        unsafe { report.host_pointer().cast::<Report>().write(Report::default()) };
        let (end, reasons, is_reported) = Default::default();
        Ok(Self(Arc::new(Slot { report, stream: stream.id(), end, reasons, is_reported })))
    }

    /// Calls `launch` with a place to report to. Without a `reason`, that is for a bad index.
    pub(crate) fn of(
        stream: &Stream,
        reason: Option<(ErrorKind, &str)>,
        launch: impl FnOnce(Fault) -> Result<()>,
    ) -> Result<Self> {
        let shared = SHARED.with_borrow(|it| it.clone().flatten());
        let check =
            shared.filter(|it| it.0.stream == stream.id()).map_or_else(|| Self::new(stream), Ok)?;
        SHARED.with_borrow_mut(|it| {
            _ = it.as_mut().map(|it| it.get_or_insert_with(|| check.clone()))
        });
        let reason = reason.map_or(BAD_INDEX, |(kind, message)| {
            let mut reasons = check.0.reasons.lock();
            reasons.push((kind, message.to_owned()));
            BAD_INDEX + reasons.len() as u64
        });
        launch(Fault { report: check.0.report.address(), reason })?;
        check.note_end(stream);
        // A graph of that launch keeps the place.
        let kept = check.clone();
        recording::add(stream, move |_| {
            let _kept = &kept;
            Ok(())
        });
        Ok(check)
    }

    fn note_end(&self, stream: &Stream) {
        let end = stream.mark();
        self.0.report.usage.record(end.clone(), Access::Write);
        *self.0.end.lock() = end;
    }

    /// Runs `work`, and gives the one check that all its kernels on a stream have shared.
    pub fn collect<R>(work: impl FnOnce() -> R) -> (R, Option<Self>) {
        struct Restore(Option<Option<Check>>);
        impl Drop for Restore {
            fn drop(&mut self) {
                SHARED.set(self.0.take());
            }
        }
        let _outer = Restore(SHARED.replace(Some(None)));
        (work(), SHARED.take().flatten())
    }

    /// Whether this thread is within [`collect`](Self::collect).
    pub fn is_collecting() -> bool {
        SHARED.with_borrow(Option::is_some)
    }

    /// A new check that gets this one's report. This one is empty again, and is passed on no more.
    ///
    /// # Errors
    /// The driver fails.
    pub fn handed_over(&self, stream: &Stream) -> Result<Self> {
        let heir = Self::new(stream)?;
        heir.0.reasons.lock().clone_from(&self.0.reasons.lock());
        // SAFETY: both are reports, which the marks below keep from being reused.
        unsafe {
            crate::compute::hand_over([&heir, self].map(|it| it.0.report.address()), stream)
        }?;
        heir.note_end(stream);
        self.note_end(stream);
        self.0.is_reported.store(true, Ordering::Relaxed);
        Ok(heir)
    }

    /// Has a read of any of `storages` verify it. If none can carry it, that is done now.
    ///
    /// # Errors
    /// It was verified now, and failed.
    pub fn attach<'a>(&self, storages: impl IntoIterator<Item = &'a Storage>) -> Result<()> {
        let add = |it: &Memory| it.usage().add_checks(std::slice::from_ref(self));
        let carriers = storages.into_iter().filter_map(|it| it.with_owner(add)).count();
        let is_collected = SHARED.with_borrow(|it| matches!(it, Some(Some(it)) if it == self));
        if carriers > 0 || is_collected { Ok(()) } else { self.verify() }
    }

    fn report(&self) -> Report {
        // SAFETY: the block holds a report, of which any bits are valid.
        unsafe { self.0.report.host_pointer().cast::<Report>().read_volatile() }
    }

    /// Waits for its kernels, and gives what they found.
    pub(crate) fn verify(&self) -> Result<()> {
        let end = self.0.end.lock().clone();
        end.map_or(Ok(()), |mut end| end.event()?.synchronize())?;
        let Report { reason, index, bound } = self.report();
        let (kind, message) = match reason {
            0 => return Ok(()),
            BAD_INDEX => (
                ErrorKind::OutOfRange,
                format!("index {index} is out of range for a dimension of size {bound}"),
            ),
            _ => self.0.reasons.lock()[(reason - BAD_INDEX - 1) as usize].clone(),
        };
        self.0.is_reported.store(true, Ordering::Relaxed);
        Err(Error::new(kind, format!("an earlier operator on the GPU failed: {message}")))
    }

    /// Whether its error has reached the user, so that later results need not repeat it.
    pub(crate) fn is_reported(&self) -> bool {
        self.0.is_reported.load(Ordering::Relaxed)
    }

    /// Whether its kernels are known to have found nothing.
    pub(crate) fn has_passed(&self) -> bool {
        self.0.end.lock().as_mut().is_none_or(Mark::is_done) && self.report().reason == 0
    }
}

/// Gives each of `heirs` the checks of `sources`, in the place of its own.
pub fn inherit(heirs: &[&Storage], sources: &[&Storage]) {
    let mut checks = Vec::new();
    for check in
        sources.iter().filter_map(|it| it.with_owner(|it: &Memory| it.usage().checks())).flatten()
    {
        if !checks.contains(&check) {
            checks.push(check);
        }
    }
    for heir in heirs {
        drop(heir.with_owner(|it: &Memory| {
            let replaced = it.usage().take_checks();
            it.usage().add_checks(&checks);
            replaced
        }));
    }
}

impl PartialEq for Check {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl std::fmt::Debug for Check {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Check")
    }
}
