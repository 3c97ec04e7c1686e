//! Temporary device memory, and small transfers to and from it through pinned memory.

use std::sync::Arc;

use c10_core::Result;

use crate::Stream;
use crate::driver::call;
use crate::memory::{Access, Block};

/// Queues a copy to `address` of the `bytes` that `write` stores through its argument.
///
/// # Safety
/// The stream may write that many bytes there.
pub(crate) unsafe fn upload(
    address: u64,
    bytes: usize,
    write: impl FnOnce(*mut u8),
    stream: &Stream,
) -> Result<()> {
    let host = Arc::new(Block::pinned(Some(stream.context()), bytes)?);
    write(host.host_pointer());
    let kept = Arc::clone(&host);
    // SAFETY: the pinned block is long enough, and is not reused before the mark below.
    stream.queue(move |on| unsafe {
        call!(cuMemcpyHtoDAsync_v2(address, kept.host_pointer().cast(), bytes, on.raw()))
    })?;
    host.usage.record(stream.mark(), Access::Read);
    Ok(())
}

/// Device memory for work that is queued on one stream while this lives.
pub(crate) struct Scratch<'a> {
    block: Block,
    stream: &'a Stream,
}

impl<'a> Scratch<'a> {
    /// Memory whose contents are unspecified.
    pub fn new(bytes: usize, stream: &'a Stream) -> Result<Self> {
        Ok(Self { block: Block::on(stream, bytes)?, stream })
    }

    /// Queues a copy of the `bytes` that `write` stores through its argument, which is aligned to
    /// 16. The scratch memory must be that long.
    pub fn upload(&self, bytes: usize, write: impl FnOnce(*mut u8)) -> Result<()> {
        // SAFETY: the scratch memory is that long, and is not reused before the stream is done.
        unsafe { upload(self.address(), bytes, write, self.stream) }
    }

    /// Scratch memory that gets a copy of `values`, which have no padding.
    pub fn with<T: Copy>(values: &[T], stream: &'a Stream) -> Result<Self> {
        let scratch = Self::new(size_of_val(values), stream)?;
        // SAFETY: the pinned block has room for them, and is aligned.
        scratch.upload(size_of_val(values), |to| unsafe {
            to.cast::<T>().copy_from_nonoverlapping(values.as_ptr(), values.len())
        })?;
        Ok(scratch)
    }

    /// Waits for the stream, and gives the first word.
    pub fn first_word(&self) -> Result<u32> {
        let host = Block::pinned(Some(self.stream.context()), size_of::<u32>())?;
        let word = host.host_pointer().cast::<u32>();
        // SAFETY: every block has room for a word, and neither is reused before the copy is done.
        self.stream.submit(|on| unsafe {
            call!(cuMemcpyDtoHAsync_v2(word.cast(), self.address(), size_of::<u32>(), on.raw()))
        })?;
        self.stream.synchronize().inspect_err(|_| {
            host.usage.record(self.stream.mark(), Access::Write);
        })?;
        // SAFETY: the block is aligned, and the copy is done.
        Ok(unsafe { word.read() })
    }

    /// Keeps the memory from being reused before the work that `other` has now is done.
    pub fn keep_for(&self, other: &Stream) {
        self.block.usage.record(other.mark(), Access::Read);
    }

    pub fn address(&self) -> u64 {
        self.block.address()
    }
}

impl Drop for Scratch<'_> {
    fn drop(&mut self) {
        self.block.usage.record(self.stream.mark(), Access::Write);
    }
}
