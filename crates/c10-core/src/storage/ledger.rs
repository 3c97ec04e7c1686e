//! The list of who holds which part of one storage.

use std::sync::Arc;

use smallvec::SmallVec;

use super::claim::Claim;
use super::crowd::Crowd;
use super::footprint::Gapped;
use super::sync::this_thread;
use super::{Access, Fence};
use crate::{Error, ErrorKind, Result, ensure};

/// With this many leases listed, further guards go into the [`Crowd`].
const FEW: usize = 8;

/// Who holds a lease, which decides what a conflicting access does.
pub(super) enum Holder {
    /// Our own code, which ends soon: wait for it.
    Operator,
    /// Like an operator, except to the accesses of this thread, which are its steps.
    Turn(usize),
    /// The user, who may never let go: fail at once. It leaves any gaps to others.
    Guard(Option<Box<Gapped>>),
    /// A transfer in flight: wait on the fence, then retire the lease.
    Fence(Arc<dyn Fence>),
    /// Nobody yet. Those who came later wait for it, so that busy readers cannot starve a writer.
    Queued,
}

struct Entry {
    id: u64,
    claim: Claim,
    holder: Holder,
}

/// A fence that stands in the way. Its wait may be user code, so it is left to the caller, who
/// first lets go of every other lease.
pub(super) struct Fenced {
    pub id: u64,
    pub fence: Arc<dyn Fence>,
}

/// What an access has to wait for.
pub(super) enum Obstacle {
    Operator,
    Fence(Fenced),
}

#[derive(Default)]
pub(super) struct Ledger {
    entries: SmallVec<[Entry; 1]>,
    crowd: Option<Box<Crowd>>,
    next_id: u64,
    pub pins: usize,
}

impl Ledger {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty() && self.crowd.is_none()
    }

    #[inline]
    pub fn new_id(&mut self) -> u64 {
        self.next_id += 1;
        self.next_id
    }

    #[inline(always)]
    pub fn add(&mut self, id: u64, claim: Claim, holder: Holder) {
        match holder {
            Holder::Guard(elements) if self.entries.len() >= FEW => {
                self.crowd.get_or_insert_default().add(id, claim, elements);
            }
            holder => self.entries.push(Entry { id, claim, holder }),
        }
    }

    /// Ends a lease, if it has not ended already, and gives its holder.
    #[inline]
    pub fn remove(&mut self, id: u64) -> Option<Holder> {
        let Some(position) = self.entries.iter().rposition(|entry| entry.id == id) else {
            return self.leave_crowd(id).map(|_| Holder::Guard(None));
        };
        // Moving a whole entry that was just written would stall the CPU.
        let holder = std::mem::replace(&mut self.entries[position].holder, Holder::Queued);
        let last = self.entries.len() - 1;
        if position < last {
            self.entries.swap(position, last);
        }
        self.entries.truncate(last);
        Some(holder)
    }

    #[inline(never)]
    fn leave_crowd(&mut self, id: u64) -> Option<Claim> {
        let claim = self.crowd.as_mut()?.remove(id);
        self.crowd.take_if(|crowd| crowd.is_empty());
        claim
    }

    pub fn hand_over(&mut self, id: u64, fence: Arc<dyn Fence>) {
        if let Some(entry) = self.entries.iter_mut().find(|entry| entry.id == id) {
            entry.holder = Holder::Fence(fence);
        } else if let Some(claim) = self.leave_crowd(id) {
            self.add(id, claim, Holder::Fence(fence));
        }
    }

    #[inline]
    pub fn has_queue(&self) -> bool {
        self.entries.iter().any(|entry| matches!(entry.holder, Holder::Queued))
    }

    pub fn fences(&self) -> Vec<Fenced> {
        let fenced = self.entries.iter().filter_map(|entry| match &entry.holder {
            Holder::Fence(fence) => Some(Fenced { id: entry.id, fence: fence.clone() }),
            _ => None,
        });
        fenced.collect()
    }

    pub fn check_unpinned(&self) -> Result<()> {
        ensure!(
            self.pins == 0,
            Busy,
            "the storage is lent to another library, so it cannot be reallocated; let that release it first"
        );
        Ok(())
    }

    /// What keeps the request `id` from `accesses`, whose hulls are `claim`. A guard is an error.
    ///
    /// Operators take turns by their hulls, so that no step of a turn meets another operator. Only
    /// an actual access waits for a fence, and only its elements are refused for a guard.
    pub fn obstacle<'a, 'b: 'a>(
        &self,
        (id, claim): (u64, &Claim),
        accesses: impl Iterator<Item = &'a Access<'b>> + Clone,
    ) -> Result<Option<Obstacle>> {
        if let Some(crowd) = &self.crowd {
            accesses.clone().try_for_each(|access| crowd.admit(access))?;
        }
        let (mut fenced, mut is_taken, mut has_queue, mut is_step) = (None, false, false, false);
        for Entry { id: other, claim: held, holder } in &self.entries {
            match holder {
                Holder::Turn(thread) if *thread == this_thread() => is_step = true,
                Holder::Operator | Holder::Turn(_) => is_taken |= held.conflicts_with(claim),
                Holder::Queued => has_queue |= *other < id && held.conflicts_with(claim),
                Holder::Guard(elements) => {
                    accesses.clone().try_for_each(|it| held.admit(elements.as_deref(), it))?;
                }
                Holder::Fence(fence) => {
                    if accesses.clone().any(|it| held.forbids(&it.region.bytes, it.exclusive)) {
                        fenced = Some((*other, fence));
                    }
                }
            }
        }
        Ok(match fenced {
            Some((id, fence)) => Some(Obstacle::Fence(Fenced { id, fence: fence.clone() })),
            // The queue waits for the turn, so the turn's steps cannot wait for the queue.
            None => (is_taken || has_queue && !is_step).then_some(Obstacle::Operator),
        })
    }

    /// Settles, in a forked child, the leases that nobody will end. Those that read are void. What
    /// was being written stays out of reach. A guard may be this thread's, and so stays as it is.
    pub fn forget_other_threads(&mut self) {
        self.entries.retain(|Entry { claim, holder, .. }| {
            let transfer = match holder {
                Holder::Guard(_) => return true,
                Holder::Queued => return false,
                Holder::Fence(fence) => Some(fence.clone()),
                Holder::Operator | Holder::Turn(_) => None,
            };
            if !claim.keep_written() && transfer.is_none() {
                return false;
            }
            *holder = Holder::Fence(Arc::new(Abandoned(transfer)));
            true
        });
    }
}

/// Work of the parent process, with its fence if it was a transfer.
struct Abandoned(Option<Arc<dyn Fence>>);

impl Fence for Abandoned {
    fn wait(&self) -> Result<()> {
        if self.is_done() { Ok(()) } else { Err(abandoned()) }
    }

    fn is_done(&self) -> bool {
        self.0.as_ref().is_some_and(|transfer| transfer.is_done())
    }
}

#[cold]
pub(super) fn abandoned() -> Error {
    let message = "another thread was using this memory when the process forked, and will never \
                   finish in the child; fork while no other thread uses the tensor";
    Error::new(ErrorKind::InvalidState, message)
}
