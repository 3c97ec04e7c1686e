//! Single allocations from the driver, which the pools cut up.

use std::ptr;

use c10_core::{ErrorKind, Result};

use super::early;
use crate::context::Context;
use crate::driver::{call, cu};

/// What kind of memory, and the context that gives it.
#[derive(Clone, Copy)]
pub(super) enum Source {
    Device(&'static Context),
    Pinned(&'static Context),
    /// Pinned, while no device is in use.
    Early,
}

#[derive(Clone, Copy)]
pub(super) struct Segment {
    pub source: Source,
    pub address: u64,
    pub size: u64,
}

impl Segment {
    /// `None` if there is no room.
    pub fn new(source: Source, size: u64) -> Result<Option<Self>> {
        let Ok(bytes) = usize::try_from(size) else { return Ok(None) };
        let (mut address, mut host) = (0, ptr::null_mut());
        let outcome = match source {
            // SAFETY: a context is current, and the pointer is to a local.
            Source::Device(context) => context
                .scope(|| unsafe { call!(cuMemAlloc_v2(&raw mut address, bytes)) })
                .map(|()| Some(address)),
            // SAFETY: a context is current, and the pointer is to a local. It is not write-
            // combined, which is very slow for the host to read.
            Source::Pinned(context) => context
                .scope(|| unsafe { call!(cuMemHostAlloc(&raw mut host, bytes, cu::HOST_PORTABLE)) })
                .map(|()| Some(host.expose_provenance() as u64)),
            Source::Early => Ok(early::allocate(bytes)),
        };
        match outcome {
            Err(error) if error.kind() == ErrorKind::OutOfMemory => Ok(None),
            outcome => Ok(outcome?.map(|address| Self { source, address, size })),
        }
    }

    /// # Safety
    /// Nothing uses it any more, and it has not been freed.
    pub unsafe fn free(self) -> Result<()> {
        let host = ptr::with_exposed_provenance_mut(self.address as usize);
        // SAFETY: it came from the matching call, and the caller vouches for the rest.
        unsafe {
            match self.source {
                Source::Device(context) => context.scope(|| call!(cuMemFree_v2(self.address))),
                Source::Pinned(context) => context.scope(|| call!(cuMemFreeHost(host))),
                Source::Early => early::free(self.address),
            }
        }
    }
}
