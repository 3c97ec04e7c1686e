//! The caching allocator, for a device's memory and for pinned host memory alike.

use std::collections::VecDeque;
use std::ptr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use c10_core::{Error, ErrorKind, Result};
use parking_lot::Mutex;

use super::free_list::{Class, Fit, FreeList, GRANULE, Span, segment_size};
use super::segment::{Segment, Source};
use super::{Access, Arena, MemoryStats, Usage};
use crate::context::Context;
use crate::stream::Mark;
use crate::{Stream, recording};

/// Larger requests are refused unasked, which keeps the rounding from overflowing.
const LARGEST_REQUEST: u64 = 1 << 60;

pub(super) static PINNED: Pool = Pool::new();
/// Kernels reach its blocks at their host addresses, which memory that was pinned later need not allow.
pub(super) static MAPPED: Pool = Pool::new();
pub(super) static IS_CACHING: AtomicBool = AtomicBool::new(true);

pub(crate) struct Pool {
    state: Mutex<State>,
}

/// A block, and the ends of its uses on other streams than its own.
type Dropped = (Span, Vec<Mark>);

struct State {
    free: FreeList,
    /// Dropped blocks that streams other than their own may still use, oldest first.
    waiting: VecDeque<Dropped>,
    /// Dropped blocks that any stream of the context may still use.
    returned: Option<(&'static Context, Vec<Dropped>)>,
    stats: MemoryStats,
}

enum Lender {
    Pool(&'static Pool),
    Arena(Arc<Arena>),
}

pub(super) fn is_caching() -> bool {
    IS_CACHING.load(Ordering::Relaxed)
}

/// Memory from a pool, with the record of its uses. It goes back when it is dropped.
pub(crate) struct Block {
    lender: Lender,
    span: Span,
    pub usage: Usage,
}

impl Block {
    /// Device memory that `stream` can use at once. Its contents are unspecified.
    pub fn on(stream: &Stream, bytes: usize) -> Result<Self> {
        recording::arena(stream).map_or_else(|| Self::from_pool(stream, bytes), |it| it.lend(bytes))
    }

    pub(super) fn lent(arena: Arc<Arena>, span: Span) -> Self {
        Self { lender: Lender::Arena(arena), span, usage: Usage::default() }
    }

    pub fn is_from(&self, arena: &Arc<Arena>) -> bool {
        matches!(&self.lender, Lender::Arena(own) if Arc::ptr_eq(own, arena))
    }

    pub(super) fn span(&self) -> &Span {
        &self.span
    }

    pub(super) fn from_pool(stream: &Stream, bytes: usize) -> Result<Self> {
        stream.context().pool.allocate(Source::Device(stream.context()), stream.id(), bytes)
    }

    /// Pinned host memory that the host can use at once. Its contents are unspecified.
    pub fn pinned(context: Option<&'static Context>, bytes: usize) -> Result<Self> {
        PINNED.allocate(context.map_or(Source::Early, Source::Pinned), 0, bytes)
    }

    /// Pinned host memory that kernels can use too.
    pub fn mapped(context: &'static Context, bytes: usize) -> Result<Self> {
        MAPPED.allocate(Source::Pinned(context), 0, bytes)
    }

    pub fn address(&self) -> u64 {
        self.span.address
    }

    /// The address of pinned memory, as a pointer.
    pub fn host_pointer(&self) -> *mut u8 {
        ptr::with_exposed_provenance_mut(self.span.address as usize)
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        let (mut span, mut others) = (self.span.clone(), Vec::new());
        let pool = match &self.lender {
            Lender::Pool(pool) => pool,
            Lender::Arena(arena) => return arena.take_back(span, &mut self.usage),
        };
        for mark in self.usage.take() {
            if mark.stream == span.class.stream {
                span.note_use(Some(mark));
            } else {
                others.push(mark);
            }
        }
        let mut state = pool.state.lock();
        state.stats.allocated_bytes -= span.size;
        if let Some(context) = self.usage.unknown_streams() {
            state.returned.get_or_insert((context, Vec::new())).1.push((span, others));
        } else if others.is_empty() {
            state.free.give(span);
        } else {
            state.waiting.push_back((span, others));
        }
    }
}

impl Pool {
    pub const fn new() -> Self {
        let state = State {
            free: FreeList::new(),
            waiting: VecDeque::new(),
            returned: None,
            stats: MemoryStats::ZERO,
        };
        Self { state: Mutex::new(state) }
    }

    pub fn stats(&self) -> MemoryStats {
        self.state.lock().stats
    }

    pub fn set_limit(&self, bytes: Option<u64>) {
        self.state.lock().stats.limit = bytes;
    }

    pub fn empty_cache(&self) -> Result<()> {
        self.state.lock().release_unused()
    }

    fn allocate(&'static self, source: Source, stream: u64, bytes: usize) -> Result<Block> {
        let mut state = self.state.lock();
        let size = (bytes as u64).max(1);
        let found = match is_caching() {
            _ if size > LARGEST_REQUEST => None,
            true => state.cached(source, stream, size.next_multiple_of(GRANULE))?,
            false => state.exact(source, stream, size)?,
        };
        let mut span = found.ok_or_else(|| out_of_memory(source, bytes, &state.stats))?;
        let stats = &mut state.stats;
        stats.allocated_bytes += span.size;
        stats.peak_allocated_bytes = stats.peak_allocated_bytes.max(stats.allocated_bytes);
        drop(state);
        // Another stream has to wait for what the block's last owner queued.
        let usage = Usage::default();
        usage.record(span.last_use.take(), Access::Write);
        Ok(Block { lender: Lender::Pool(self), span, usage })
    }
}

#[cold]
fn out_of_memory(source: Source, bytes: usize, stats: &MemoryStats) -> Error {
    let place = match source {
        Source::Device(context) => context.device().to_string(),
        Source::Pinned(_) | Source::Early => "pinned host memory".to_owned(),
    };
    let (allocated, reserved) = (stats.allocated_bytes, stats.reserved_bytes);
    let limit = stats.limit.map(|limit| format!(", of a limit of {limit}")).unwrap_or_default();
    let message = format!(
        "{place} has no room for {bytes} bytes: {allocated} are allocated and {reserved} \
         reserved{limit}; drop some tensors or use smaller ones"
    );
    Error::new(ErrorKind::OutOfMemory, message)
}

impl State {
    fn cached(&mut self, source: Source, stream: u64, size: u64) -> Result<Option<Span>> {
        let class = Class::of(size, stream);
        self.collect_oldest();
        match self.free.take(class, size) {
            None => self.replenish(source, class, size),
            cached => Ok(cached),
        }
    }

    /// Finds a span when the class has none, at ever greater cost.
    #[cold]
    fn replenish(&mut self, source: Source, class: Class, size: u64) -> Result<Option<Span>> {
        self.take_back_returned()?;
        self.collect_all();
        if let Some(span) = self.free.take(class, size).or_else(|| self.adopt(class, size)) {
            return Ok(Some(span));
        }
        let mut segment = self.reserve(source, segment_size(size))?;
        if segment.is_none() {
            self.release_unused()?;
            if let Some(span) = self.free.take(class, size) {
                return Ok(Some(span));
            }
            segment = self.reserve(source, size)?;
        }
        Ok(segment.map(|segment| self.free.trim(Span::whole(segment, class), size)))
    }

    /// A segment of its own, after freeing those that are idle.
    #[cold]
    fn exact(&mut self, source: Source, stream: u64, size: u64) -> Result<Option<Span>> {
        self.take_back_returned()?;
        self.collect_all();
        self.free_unused(|mark| Ok(mark.is_done()))?;
        let mut segment = self.reserve(source, size)?;
        if segment.is_none() {
            self.release_unused()?;
            segment = self.reserve(source, size)?;
        }
        Ok(segment.map(|segment| Span::whole(segment, Class { stream, fit: Fit::Exact })))
    }

    /// A new segment, or `None` if the limit or the driver says that there is no room.
    fn reserve(&mut self, source: Source, size: u64) -> Result<Option<Segment>> {
        let stats = &mut self.stats;
        if stats.limit.is_some_and(|limit| stats.reserved_bytes + size > limit) {
            return Ok(None);
        }
        Ok(Segment::new(source, size)?.inspect(|_| {
            stats.reserved_bytes += size;
            stats.driver_allocations += 1;
        }))
    }

    /// Waits for the work on dropped blocks, and frees each segment that holds no live one.
    fn release_unused(&mut self) -> Result<()> {
        self.take_back_returned()?;
        while let Some((_, marks)) = self.waiting.front_mut() {
            marks.iter_mut().try_for_each(|mark| mark.event()?.synchronize())?;
            self.collect_oldest();
        }
        self.free_unused(|mark| mark.event()?.synchronize().map(|()| true))
    }

    fn free_unused(&mut self, is_over: fn(&mut Mark) -> Result<bool>) -> Result<()> {
        let mut unused = Vec::new();
        for span in self.free.unused_segments() {
            if span.last_use.as_mut().map_or(Ok(true), is_over)? {
                unused.push(span.segment);
            }
        }
        for segment in unused {
            // SAFETY: it holds no block, its last use is over, and it leaves the list.
            unsafe { segment.free() }?;
            self.free.remove(segment.address);
            self.stats.reserved_bytes -= segment.size;
        }
        Ok(())
    }

    fn take_back_returned(&mut self) -> Result<()> {
        self.returned.iter().try_for_each(|(context, _)| context.synchronize())?;
        self.waiting.extend(self.returned.take().into_iter().flat_map(|(_, blocks)| blocks));
        Ok(())
    }

    /// Frees waiting blocks up to the first that is still in use, which takes one query as a rule.
    fn collect_oldest(&mut self) {
        while self.waiting.front_mut().is_some_and(|(_, marks)| all_done(marks)) {
            self.waiting.pop_front().into_iter().for_each(|(span, _)| self.free.give(span));
        }
    }

    fn collect_all(&mut self) {
        self.waiting.retain_mut(|(span, marks)| {
            let done = all_done(marks);
            if done {
                self.free.give(span.clone());
            }
            !done
        });
    }

    /// Moves an idle segment over from another stream, which may well be gone.
    fn adopt(&mut self, class: Class, size: u64) -> Option<Span> {
        let suits = |span: &&mut Span| span.class.fit == class.fit && span.size >= size;
        let idle = self
            .free
            .unused_segments()
            .filter(suits)
            .filter_map(|span| all_done(span.last_use.as_mut_slice()).then_some(span.segment));
        let segment = idle.min_by_key(|segment| segment.size)?;
        self.free.remove(segment.address);
        Some(self.free.trim(Span::whole(segment, class), size))
    }
}

fn all_done(marks: &mut [Mark]) -> bool {
    marks.iter_mut().all(Mark::is_done)
}
