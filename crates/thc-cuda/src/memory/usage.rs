//! Which streams have used an allocation, and who has to wait for them.

use c10_core::Result;
use parking_lot::Mutex;
use smallvec::SmallVec;

use crate::Stream;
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
}

impl Usage {
    /// Makes `stream` wait for the uses on other streams that conflict with `access`.
    pub fn order(&self, stream: &Stream, access: Access) -> Result<()> {
        let Record { uses, unknown_streams } = &mut *self.0.lock();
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
