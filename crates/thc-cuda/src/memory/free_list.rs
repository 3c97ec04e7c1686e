//! The allocator's bookkeeping: best fit, splitting and merging. It makes no driver call.

use std::collections::{BTreeMap, BTreeSet};

use super::segment::Segment;
use crate::stream::Mark;

const MIB: u64 = 1 << 20;
/// Every block's size and address within its segment is a multiple of this.
pub(super) const GRANULE: u64 = 512;

/// Blocks of different classes never share a segment.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Class {
    /// The id of the stream that may reuse the block at once, or 0 for none.
    pub stream: u64,
    pub fit: Fit,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Fit {
    /// These are kept apart, so that they do not fragment large segments.
    Small,
    Large,
    /// The block is its whole segment, and is not reused.
    Exact,
}

impl Class {
    pub fn of(size: u64, stream: u64) -> Self {
        Self { stream, fit: if size <= MIB { Fit::Small } else { Fit::Large } }
    }
}

/// How much to ask the driver for, so that later requests of about `size` bytes fit as well.
pub(super) fn segment_size(size: u64) -> u64 {
    match size {
        ..=MIB => 2 * MIB,
        _ if size < 10 * MIB => 20 * MIB,
        _ => size.next_multiple_of(2 * MIB),
    }
}

/// A part of a segment.
#[derive(Clone)]
pub(super) struct Span {
    pub address: u64,
    pub size: u64,
    pub segment: Segment,
    pub class: Class,
    /// Where the class's stream last used these bytes. No other stream still does.
    pub last_use: Option<Mark>,
}

impl Span {
    pub fn whole(segment: Segment, class: Class) -> Self {
        Self { address: segment.address, size: segment.size, segment, class, last_use: None }
    }

    /// Keeps the later of `mark` and the last use so far.
    pub fn note_use(&mut self, mark: Option<Mark>) {
        let position = |mark: &Option<Mark>| mark.as_ref().map(|mark| mark.position);
        if position(&mark) > position(&self.last_use) {
            self.last_use = mark;
        }
    }
}

pub(super) struct FreeList {
    by_address: BTreeMap<u64, Span>,
    by_size: BTreeSet<(Class, u64, u64)>,
}

impl FreeList {
    pub const fn new() -> Self {
        Self { by_address: BTreeMap::new(), by_size: BTreeSet::new() }
    }

    /// Takes `size` bytes from the smallest span that has them.
    pub fn take(&mut self, class: Class, size: u64) -> Option<Span> {
        let fitting = (class, size, 0)..=(class, u64::MAX, u64::MAX);
        let &(.., address) = self.by_size.range(fitting).next()?;
        let span = self.remove(address)?;
        Some(self.trim(span, size))
    }

    /// Cuts `span` down to `size` bytes and keeps the rest, unless that would be of no use.
    pub fn trim(&mut self, mut span: Span, size: u64) -> Span {
        let rest = span.size - size;
        if rest > if span.class.fit == Fit::Small { 0 } else { MIB } {
            self.add(Span { address: span.address + size, size: rest, ..span.clone() });
            span.size = size;
        }
        span
    }

    /// Adds a span, merged with its free neighbours.
    pub fn give(&mut self, mut span: Span) {
        let before = self.by_address.range(span.segment.address..span.address).next_back();
        let before = before.filter(|(_, other)| other.address + other.size == span.address);
        let end = span.address + span.size;
        let after = (end < span.segment.address + span.segment.size).then_some(end);
        for address in [before.map(|(&address, _)| address), after].into_iter().flatten() {
            if let Some(neighbour) = self.remove(address) {
                span.address = span.address.min(neighbour.address);
                span.size += neighbour.size;
                span.note_use(neighbour.last_use);
            }
        }
        self.add(span);
    }

    /// The spans that are a whole segment.
    pub fn unused_segments(&mut self) -> impl Iterator<Item = &mut Span> {
        self.by_address.values_mut().filter(|span| span.size == span.segment.size)
    }

    pub fn remove(&mut self, address: u64) -> Option<Span> {
        let span = self.by_address.remove(&address)?;
        self.by_size.remove(&(span.class, span.size, address));
        Some(span)
    }

    fn add(&mut self, span: Span) {
        self.by_size.insert((span.class, span.size, span.address));
        self.by_address.insert(span.address, span);
    }
}
