//! Notes what a thread queues while it runs something for real, so that a graph can repeat it.
//!
//! Capturing the run itself would forbid the events and waits that the allocator lives on.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;

use c10_core::{Result, Storage, StoragePin};

use crate::Stream;
use crate::driver::Handle;
use crate::memory::{Access, Arena, Memory};
use crate::uses::Use;

pub(crate) type Step = Box<dyn Fn(Handle) -> Result<()> + Send + Sync>;

pub(crate) struct Recording {
    stream: Stream,
    pub arena: Arc<Arena>,
    pub steps: Vec<Step>,
    /// The storages from before it that its steps use.
    pub outside: HashMap<usize, (StoragePin, Access)>,
    /// Whether something happened that its steps would not repeat.
    pub is_spoiled: bool,
}

thread_local!(static CURRENT: RefCell<Option<Recording>> = const { RefCell::new(None) });

fn with_current<R>(change: impl FnOnce(&mut Recording) -> R) -> Option<R> {
    CURRENT.try_with(|it| it.borrow_mut().as_mut().map(change)).ok()?
}

/// Runs `work`, and gives what it queued on `stream`.
pub(crate) fn of<R>(stream: &Stream, work: impl FnOnce() -> R) -> (R, Option<Recording>) {
    struct Restore(Option<Recording>);
    impl Drop for Restore {
        fn drop(&mut self) {
            drop(CURRENT.replace(self.0.take()));
        }
    }
    spoil();
    let (arena, (steps, outside, is_spoiled)) = (Arena::new(stream.clone()), Default::default());
    let new = Recording { stream: stream.clone(), arena, steps, outside, is_spoiled };
    let _outer = Restore(CURRENT.replace(Some(new)));
    (work(), CURRENT.take())
}

pub(crate) fn is_on() -> bool {
    with_current(|_| ()).is_some()
}

pub(crate) fn spoil() {
    with_current(|it| it.is_spoiled = true);
}

pub(crate) fn add(stream: &Stream, step: impl Fn(Handle) -> Result<()> + Send + Sync + 'static) {
    with_current(|it| {
        it.is_spoiled |= it.stream != *stream;
        it.steps.push(Box::new(step));
    });
}

pub(crate) fn arena(stream: &Stream) -> Option<Arc<Arena>> {
    with_current(|it| (it.stream == *stream).then(|| Arc::clone(&it.arena)))?
}

pub(crate) fn note_use(storage: &Storage, (memory, access): Use<'_>) {
    with_current(|it| {
        if !matches!(memory, Some(Memory::Cached(block)) if block.is_from(&it.arena)) {
            let (_, known) =
                it.outside.entry(storage.id()).or_insert_with(|| (storage.pin(), access));
            *known = access.max(*known);
        }
    });
}
