//! Ordering a stream's work against the other uses of the memory that it touches.

use smallvec::SmallVec;

use c10_core::Result;

use crate::Stream;
use crate::memory::{Access, Memory};

/// Memory and what is done to it. It is `None` if another allocator made it, and has no record.
pub(crate) type Use<'a> = (Option<&'a Memory>, Access);

/// Work that is being queued. When this is dropped, its end is recorded as a use.
pub(crate) struct Uses<'a> {
    uses: SmallVec<[Use<'a>; 3]>,
    stream: &'a Stream,
}

impl<'a> Uses<'a> {
    /// Makes `stream` wait for what conflicts with `uses`, which the caller has leased.
    pub fn begin(uses: impl IntoIterator<Item = Use<'a>>, stream: &'a Stream) -> Result<Self> {
        let uses: SmallVec<_> = uses.into_iter().collect();
        order(&uses, stream)?;
        pass_checks_on(&uses)?;
        Ok(Self { uses, stream })
    }
}

impl Drop for Uses<'_> {
    fn drop(&mut self) {
        record(&self.uses, self.stream);
    }
}

/// What is written depends on the checks of what is read.
fn pass_checks_on(uses: &[Use<'_>]) -> Result<()> {
    let with = |wanted: Access| uses.iter().filter(move |it| it.1 == wanted).map(|it| it.0);
    for read in with(Access::Read).flatten() {
        let checks = read.usage().checks();
        for written in with(Access::Write).filter(|_| !checks.is_empty()) {
            match written {
                Some(memory) => memory.usage().add_checks(&checks),
                None => read.usage().verify()?,
            }
        }
    }
    Ok(())
}

/// Verifies the checks of memory that is about to leave our sight.
pub(crate) fn verify(memory: Option<&Memory>) -> Result<()> {
    memory.map_or(Ok(()), |memory| memory.usage().verify())
}

pub(crate) fn order(uses: &[Use<'_>], stream: &Stream) -> Result<()> {
    let mut tracked = uses.iter().filter_map(|&(memory, access)| Some((memory?, access)));
    tracked.try_for_each(|(memory, access)| memory.usage().order(stream, access))
}

pub(crate) fn record(uses: &[Use<'_>], stream: &Stream) {
    if uses.iter().any(|(memory, _)| memory.is_none()) {
        // Nobody could learn of this work later, so it has to end now.
        return stream.drain();
    }
    let mark = stream.mark();
    for (memory, access) in uses {
        memory.iter().for_each(|memory| memory.usage().record(mark.clone(), *access));
    }
}
