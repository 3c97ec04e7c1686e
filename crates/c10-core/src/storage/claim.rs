//! What one lease holds, and whether an access may pass it.

use std::ops::Range;

use super::Access;
use super::footprint::{Gapped, intersect, may_meet_run};
use crate::{Error, ErrorKind, Result};

/// All of one holder's accesses to the storage, as two hulls. A guard has only one of them.
#[derive(Clone)]
pub(super) struct Claim {
    read: Range<usize>,
    written: Range<usize>,
}

impl Claim {
    #[inline(always)]
    pub fn of<'a, 'b: 'a>(accesses: impl Iterator<Item = &'a Access<'b>>) -> Self {
        let (mut read, mut written) = (0..0, 0..0);
        for access in accesses {
            match access.exclusive {
                true => written = hull(written, &access.region.bytes),
                false => read = hull(read, &access.region.bytes),
            }
        }
        Self { read, written }
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.read.is_empty() && self.written.is_empty()
    }

    /// Whether a guard's claim is to write, and its span.
    pub fn of_guard(&self) -> (bool, &Range<usize>) {
        if self.written.is_empty() { (false, &self.read) } else { (true, &self.written) }
    }

    /// Gives up what is only read, and says whether anything is left.
    pub fn keep_written(&mut self) -> bool {
        self.read = 0..0;
        !self.written.is_empty()
    }

    pub fn forbids(&self, wanted: &Range<usize>, exclusive: bool) -> bool {
        intersect(&self.written, wanted) || (exclusive && intersect(&self.read, wanted))
    }

    /// Refuses `access` if it conflicts with this guard, which has all of its span or `elements`.
    pub fn admit(&self, elements: Option<&Gapped>, access: &Access<'_>) -> Result<()> {
        let region = &access.region;
        let conflicts = self.forbids(&region.bytes, access.exclusive)
            && elements
                .map_or_else(|| may_meet_run(region, self.of_guard().1), |it| it.may_meet(region));
        if conflicts { Err(busy(self, access)) } else { Ok(()) }
    }

    pub fn conflicts_with(&self, other: &Self) -> bool {
        self.forbids(&other.read, false) || self.forbids(&other.written, true)
    }
}

#[inline(always)]
fn hull(a: Range<usize>, b: &Range<usize>) -> Range<usize> {
    match (a.is_empty(), b.is_empty()) {
        (true, _) => b.clone(),
        (_, true) => a,
        _ => a.start.min(b.start)..a.end.max(b.end),
    }
}

#[cold]
fn busy(guard: &Claim, access: &Access<'_>) -> Error {
    let (writes, held) = guard.of_guard();
    let kind = if writes { "write" } else { "read" };
    let wanted = match &access.region.bytes {
        bytes if bytes.end == usize::MAX => "the storage cannot be reallocated".to_owned(),
        bytes if access.exclusive => format!("bytes {bytes:?} cannot be written"),
        bytes => format!("bytes {bytes:?} cannot be read"),
    };
    let message =
        format!("{wanted} while a {kind} guard holds bytes {held:?}; drop the guard first");
    Error::new(ErrorKind::Busy, message)
}
