//! The caching allocator, for a device's memory and for pinned host memory alike.

use std::collections::VecDeque;
use std::ptr;

use c10_core::{Error, ErrorKind, Result};
use parking_lot::Mutex;

use super::free_list::{Class, FreeList, GRANULE, Segment, Span, segment_size};
use super::{Access, MemoryStats, Usage};
use crate::Stream;
use crate::context::Context;
use crate::driver::call;
use crate::stream::Mark;

/// Larger requests are refused unasked, which keeps the rounding from overflowing.
const LARGEST_REQUEST: u64 = 1 << 60;

pub(super) static PINNED: Pool = Pool::new(Place::Pinned);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Place {
    Device,
    Pinned,
}

pub(crate) struct Pool {
    place: Place,
    state: Mutex<State>,
}

struct State {
    free: FreeList,
    /// Dropped blocks that streams other than their own may still use, oldest first.
    waiting: VecDeque<(Span, Vec<Mark>)>,
    stats: MemoryStats,
}

/// Memory from a pool, with the record of its uses. It goes back when it is dropped.
pub(crate) struct Block {
    pool: &'static Pool,
    span: Span,
    pub usage: Usage,
}

impl Block {
    /// Device memory that `stream` can use at once. Its contents are unspecified.
    pub fn on(stream: &Stream, bytes: usize) -> Result<Self> {
        stream.context().pool.allocate(stream.context(), stream.id(), bytes)
    }

    /// Pinned host memory that the host can use at once. Its contents are unspecified.
    pub fn pinned(context: &'static Context, bytes: usize) -> Result<Self> {
        PINNED.allocate(context, 0, bytes)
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
        for mark in self.usage.take() {
            if mark.stream == span.class.stream {
                span.note_use(Some(mark));
            } else {
                others.push(mark);
            }
        }
        let mut state = self.pool.state.lock();
        state.stats.allocated_bytes -= span.size;
        if others.is_empty() {
            state.free.give(span);
        } else {
            state.waiting.push_back((span, others));
        }
    }
}

impl Pool {
    pub const fn device() -> Self {
        Self::new(Place::Device)
    }

    const fn new(place: Place) -> Self {
        let state =
            State { free: FreeList::new(), waiting: VecDeque::new(), stats: MemoryStats::ZERO };
        Self { place, state: Mutex::new(state) }
    }

    pub fn stats(&self) -> MemoryStats {
        self.state.lock().stats
    }

    pub fn set_limit(&self, bytes: Option<u64>) {
        self.state.lock().stats.limit = bytes;
    }

    pub fn empty_cache(&self) -> Result<()> {
        self.release_unused(&mut self.state.lock())
    }

    fn allocate(
        &'static self,
        context: &'static Context,
        stream: u64,
        bytes: usize,
    ) -> Result<Block> {
        let mut state = self.state.lock();
        if bytes as u64 > LARGEST_REQUEST {
            return Err(self.out_of_memory(context, bytes, &state.stats));
        }
        let size = (bytes as u64).max(1).next_multiple_of(GRANULE);
        let class = Class::of(size, stream);
        state.collect_oldest();
        let found = match state.free.take(class, size) {
            None => self.replenish(&mut state, context, class, size)?,
            cached => cached,
        };
        let mut span = found.ok_or_else(|| self.out_of_memory(context, bytes, &state.stats))?;
        let stats = &mut state.stats;
        stats.allocated_bytes += span.size;
        stats.peak_allocated_bytes = stats.peak_allocated_bytes.max(stats.allocated_bytes);
        drop(state);
        // Another stream has to wait for what the block's last owner queued.
        let usage = Usage::default();
        usage.record(span.last_use.take(), Access::Write);
        Ok(Block { pool: self, span, usage })
    }

    /// Finds a span when the class has none, at ever greater cost.
    #[cold]
    fn replenish(
        &self,
        state: &mut State,
        context: &'static Context,
        class: Class,
        size: u64,
    ) -> Result<Option<Span>> {
        state.collect_all();
        if let Some(span) = state.free.take(class, size).or_else(|| state.adopt(class, size)) {
            return Ok(Some(span));
        }
        let mut segment = self.reserve(&mut state.stats, context, segment_size(size))?;
        if segment.is_none() {
            self.release_unused(state)?;
            if let Some(span) = state.free.take(class, size) {
                return Ok(Some(span));
            }
            segment = self.reserve(&mut state.stats, context, size)?;
        }
        Ok(segment.map(|segment| state.free.trim(Span::whole(segment, class), size)))
    }

    /// A new segment, or `None` if the limit or the driver says that there is no room.
    fn reserve(
        &self,
        stats: &mut MemoryStats,
        context: &'static Context,
        size: u64,
    ) -> Result<Option<Segment>> {
        let allowed = stats.limit.is_none_or(|limit| stats.reserved_bytes + size <= limit);
        let Some(bytes) = usize::try_from(size).ok().filter(|_| allowed) else { return Ok(None) };
        let (mut address, mut host) = (0, ptr::null_mut());
        // SAFETY: a context is current, and the pointers are to locals.
        let outcome = context.scope(|| unsafe {
            match self.place {
                Place::Device => call!(cuMemAlloc_v2(&raw mut address, bytes)),
                // No flags: write-combined memory is very slow for the host to read.
                Place::Pinned => call!(cuMemHostAlloc(&raw mut host, bytes, 0)),
            }
        });
        match outcome {
            Err(error) if error.kind() == ErrorKind::OutOfMemory => return Ok(None),
            outcome => outcome?,
        }
        if self.place == Place::Pinned {
            address = host.expose_provenance() as u64;
        }
        stats.reserved_bytes += size;
        stats.driver_allocations += 1;
        Ok(Some(Segment { context, address, size }))
    }

    /// Waits for the work on dropped blocks, and frees each segment that holds no live one.
    fn release_unused(&self, state: &mut State) -> Result<()> {
        while let Some((_, marks)) = state.waiting.front_mut() {
            marks.iter_mut().try_for_each(|mark| mark.event()?.synchronize())?;
            state.collect_oldest();
        }
        let mut unused = Vec::new();
        for span in state.free.unused_segments() {
            span.last_use.iter_mut().try_for_each(|mark| mark.event()?.synchronize())?;
            unused.push(span.segment);
        }
        for Segment { context, address, size } in unused {
            // SAFETY: the segment came from the matching call, and nothing uses it any more.
            context.scope(|| unsafe {
                match self.place {
                    Place::Device => call!(cuMemFree_v2(address)),
                    Place::Pinned => {
                        call!(cuMemFreeHost(ptr::with_exposed_provenance_mut(address as usize)))
                    }
                }
            })?;
            state.free.remove(address);
            state.stats.reserved_bytes -= size;
        }
        Ok(())
    }

    #[cold]
    fn out_of_memory(&self, context: &Context, bytes: usize, stats: &MemoryStats) -> Error {
        let place = match self.place {
            Place::Device => context.device().to_string(),
            Place::Pinned => "pinned host memory".to_owned(),
        };
        let (allocated, reserved) = (stats.allocated_bytes, stats.reserved_bytes);
        let limit = stats.limit.map(|limit| format!(", of a limit of {limit}")).unwrap_or_default();
        let message = format!(
            "{place} has no room for {bytes} bytes: {allocated} are allocated and {reserved} \
             reserved{limit}; drop some tensors or use smaller ones"
        );
        Error::new(ErrorKind::OutOfMemory, message)
    }
}

impl State {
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
        let suits = |span: &&mut Span| span.class.small == class.small && span.size >= size;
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
