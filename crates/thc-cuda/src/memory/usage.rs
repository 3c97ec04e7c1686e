//! Which streams have used an allocation, and who has to wait for them.

use c10_core::{ErrorKind, Result};
use parking_lot::Mutex;
use smallvec::SmallVec;

use crate::Stream;
use crate::checks::Check;
use crate::context::Context;
use crate::stream::Mark;

/// With more uses than this, those that are over are looked for and forgotten.
const TIDY_ABOVE: usize = 8;

/// What a use does to the memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Access {
    Read,
    Write,
}

#[derive(Default)]
pub(crate) struct Usage(Mutex<Record>);

#[derive(Default)]
struct Record {
    /// For each stream, the last write of an allocation and the last read after that.
    uses: SmallVec<[(Mark, Access); 2]>,
    /// A context of which any stream may have work queued on it too.
    unknown_streams: Option<&'static Context>,
    /// Those that its contents depend on, the earliest first.
    checks: Vec<Check>,
}

impl Usage {
    /// Makes `stream` wait for the uses on other streams that conflict with `access`.
    pub fn order(&self, stream: &Stream, access: Access) -> Result<()> {
        let Record { uses, unknown_streams, .. } = &mut *self.0.lock();
        unknown_streams.map_or(Ok(()), Context::synchronize)?;
        *unknown_streams = None;
        for at in (0..uses.len()).rev() {
            let (mark, earlier) = &mut uses[at];
            if mark.stream == stream.id() || access.max(*earlier) == Access::Read {
                continue;
            }
            if mark.is_done() {
                uses.swap_remove(at);
            } else {
                stream.wait(mark.event()?)?;
            }
        }
        Ok(())
    }

    /// Remembers a use that ends at `mark`.
    pub fn record(&self, mark: Option<Mark>, access: Access) {
        let Some(mark) = mark else { return };
        let covers = |(later, strong): (&Mark, Access), (earlier, weak): (&Mark, Access)| {
            later.stream == earlier.stream && later.position >= earlier.position && strong >= weak
        };
        let uses = &mut self.0.lock().uses;
        uses.retain(|(known, how)| !covers((&mark, access), (known, *how)));
        if uses.len() > TIDY_ABOVE {
            uses.retain(|(known, _)| !known.is_done());
        }
        uses.push((mark, access));
    }

    /// The checks that what is computed from it depends on.
    pub fn checks(&self) -> Vec<Check> {
        let checks = &mut self.0.lock().checks;
        if checks.len() > TIDY_ABOVE {
            // They end in order, so the first that has not passed saves asking about the rest.
            checks.drain(..checks.iter().take_while(|it| it.has_passed()).count());
        }
        checks.iter().filter(|it| !it.is_reported()).cloned().collect()
    }

    pub fn add_checks(&self, more: &[Check]) {
        let checks = &mut self.0.lock().checks;
        let new: Vec<_> = more.iter().filter(|it| !checks.contains(it)).cloned().collect();
        checks.extend(new);
    }

    pub fn take_checks(&self) -> Vec<Check> {
        std::mem::take(&mut self.0.lock().checks)
    }

    /// Waits for its checks, and gives the first failure. Each is reported here once.
    pub fn verify(&self) -> Result<()> {
        let checks = self.0.lock().checks.clone();
        let outcomes: Vec<_> = checks.iter().map(Check::verify).collect();
        let is_settled =
            |it: &Result<()>| it.as_ref().err().is_none_or(|it| it.kind() != ErrorKind::Device);
        if outcomes.iter().all(is_settled) {
            self.0.lock().checks.retain(|it| !checks.contains(it));
        }
        outcomes.into_iter().collect()
    }

    pub fn record_unknown_streams(&self, context: &'static Context) {
        self.0.lock().unknown_streams = Some(context);
    }

    pub fn unknown_streams(&mut self) -> Option<&'static Context> {
        self.0.get_mut().unknown_streams
    }

    /// The ends of all uses, which are forgotten.
    pub fn take(&mut self) -> impl Iterator<Item = Mark> {
        self.0.get_mut().uses.drain(..).map(|(mark, _)| mark)
    }
}
