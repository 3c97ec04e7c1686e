//! A small store of freed host blocks, since faulting in new pages costs more than filling them.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::cpu::{Contents, allocate_on_heap};
use super::huge_pages::{HUGE_PAGE, Mapping};
use crate::fork::PerProcess;
use crate::{DataPtr, Device};

/// From this size on, glibc gives a freed block's pages back to the kernel.
pub(super) const SMALLEST: usize = 128 << 10;
const MOST_KEPT_BYTES: usize = 256 << 20;
/// The layers of a small model have results of many sizes, which together are far above its peak.
const LEAST_SLACK: usize = 16 << 20;

/// The capacity of all blocks, and the most of it that was ever in use at once.
static HELD: AtomicUsize = AtomicUsize::new(0);
static PEAK: AtomicUsize = AtomicUsize::new(0);

enum Memory {
    Heap(DataPtr),
    Mapped(Mapping),
}

struct Block {
    memory: Memory,
    capacity: usize,
}

impl Block {
    fn new(capacity: usize, contents: Contents) -> Option<Self> {
        let memory = match capacity {
            HUGE_PAGE.. => Memory::Mapped(Mapping::new(capacity)?),
            _ => Memory::Heap(allocate_on_heap(capacity, contents)?),
        };
        HELD.fetch_add(capacity, Relaxed);
        Some(Self { memory, capacity })
    }

    fn start(&self) -> *mut u8 {
        match &self.memory {
            Memory::Heap(data) => data.as_ptr(),
            Memory::Mapped(mapping) => mapping.start(),
        }
    }

    fn clear(&mut self, nbytes: usize) {
        assert!(nbytes <= self.capacity);
        match &mut self.memory {
            // SAFETY: the block has these bytes, and nobody uses it.
            Memory::Heap(data) => unsafe { data.as_ptr().write_bytes(0, nbytes) },
            Memory::Mapped(mapping) => mapping.clear(nbytes),
        }
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        HELD.fetch_sub(self.capacity, Relaxed);
    }
}

#[derive(Default)]
struct Kept {
    /// The oldest first.
    blocks: VecDeque<Block>,
    bytes: usize,
}

impl Kept {
    fn take(&mut self, index: usize) -> Option<Block> {
        self.blocks.remove(index).inspect(|block| self.bytes -= block.capacity)
    }
}

static KEPT: PerProcess<Kept> = PerProcess::cleared_by(|kept| *kept = Kept::default());

/// The owner of a block in use, which keeps it when it is freed.
struct InUse(Option<Block>);

impl Drop for InUse {
    fn drop(&mut self) {
        let Some(block) = self.0.take().filter(|block| block.capacity <= MOST_KEPT_BYTES) else {
            return;
        };
        let kept_bytes = {
            let mut kept = KEPT.lock();
            kept.bytes += block.capacity;
            kept.blocks.push_back(block);
            kept.bytes
        };
        release(kept_bytes.saturating_sub(MOST_KEPT_BYTES));
    }
}

/// Frees the oldest kept blocks, until `nbytes` are released or none is left.
pub(super) fn release(mut nbytes: usize) {
    while nbytes > 0 {
        let Some(oldest) = KEPT.lock().take(0) else { return };
        nbytes = nbytes.saturating_sub(oldest.capacity);
    }
}

fn reuse(nbytes: usize) -> Option<Block> {
    let close_enough = nbytes..=nbytes.saturating_add(nbytes / 4);
    let mut kept = KEPT.lock();
    let newest = kept.blocks.iter().rposition(|block| close_enough.contains(&block.capacity))?;
    kept.take(newest)
}

pub(super) fn allocate(nbytes: usize, contents: Contents) -> Option<DataPtr> {
    let block = match reuse(nbytes) {
        Some(mut block) if contents == Contents::Zeros => {
            block.clear(nbytes);
            block
        }
        Some(block) => block,
        None => {
            let block = Block::new(nbytes, contents).or_else(|| {
                release(usize::MAX);
                Block::new(nbytes, contents)
            })?;
            // Without some slack, results of different sizes would push each other out in every round.
            let (kept, held) = (KEPT.lock().bytes, HELD.load(Relaxed));
            let used = held.saturating_sub(kept);
            let peak = PEAK.fetch_max(used, Relaxed).max(used);
            release(held.saturating_sub(peak + LEAST_SLACK.max(peak / 4)));
            block
        }
    };
    // SAFETY: the owner keeps the block, which has room for `nbytes` and is this pointer's alone.
    Some(unsafe { DataPtr::from_raw(block.start(), nbytes, Device::CPU, InUse(Some(block))) })
}
