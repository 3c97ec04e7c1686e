//! The memory of a graph. It serves one value after another, and nobody else.

use std::sync::Arc;

use c10_core::Result;
use parking_lot::Mutex;

use super::free_list::{Class, FreeList, GRANULE, Span};
use super::pool::is_caching;
use super::{Access, Block, Usage};
use crate::Stream;

pub(crate) struct Arena {
    stream: Stream,
    state: Mutex<State>,
}

struct State {
    /// All that it has taken from the pool.
    blocks: Vec<Block>,
    free: FreeList,
    /// The ends of the uses of the blocks that it has lent.
    uses: Usage,
}

impl Arena {
    pub fn new(stream: Stream) -> Arc<Self> {
        let state = State { blocks: Vec::new(), free: FreeList::new(), uses: Default::default() };
        Arc::new(Self { stream, state: Mutex::new(state) })
    }

    /// A block for its stream, which it keeps when that is dropped.
    pub fn lend(self: &Arc<Self>, bytes: usize) -> Result<Block> {
        let size = (bytes as u64).max(1).checked_next_multiple_of(GRANULE).filter(|_| is_caching());
        let take = |size| self.state.lock().free.take(Class::of(size, self.stream.id()), size);
        let span = match size.and_then(take) {
            Some(span) => span,
            None => {
                let block = Block::from_pool(&self.stream, bytes)?;
                let span = block.span().clone();
                self.state.lock().blocks.push(block);
                span
            }
        };
        let block = Block::lent(Arc::clone(self), span);
        block.usage.record(self.stream.mark(), Access::Write);
        Ok(block)
    }

    pub(super) fn take_back(&self, span: Span, usage: &mut Usage) {
        let (mut state, unknown) = (self.state.lock(), usage.unknown_streams());
        unknown.into_iter().for_each(|it| state.uses.record_unknown_streams(it));
        let mut is_private = unknown.is_none();
        for end in usage.take() {
            is_private &= end.stream == self.stream.id();
            state.uses.record(Some(end), Access::Write);
        }
        if is_private {
            state.free.give(span);
        }
    }
}

impl Drop for Arena {
    fn drop(&mut self) {
        let State { blocks, uses, .. } = self.state.get_mut();
        let unknown = uses.unknown_streams();
        for end in uses.take() {
            blocks.iter().for_each(|it| it.usage.record(Some(end.clone()), Access::Write));
        }
        unknown
            .into_iter()
            .for_each(|it| blocks.iter().for_each(|block| block.usage.record_unknown_streams(it)));
    }
}
