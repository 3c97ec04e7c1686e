//! Writes a file from start to end, while the caller prepares what comes next.
//!
//! Whole blocks go straight to the disk where the system allows it. The file is about to be synced
//! anyway, and filling the page cache first can take several times as long as the disk does.

use std::fs::File;
use std::io::{self, Write};
use std::thread::{self, JoinHandle};

use c10_core::{Device, Result, Storage, WriteGuard};

const BLOCK_BYTES: usize = 4 << 20;
/// What direct writes ask of an address.
const ALIGNMENT: usize = 4096;

struct Block {
    memory: WriteGuard<u8>,
    start: usize,
    len: usize,
}

impl Block {
    fn new(capacity: usize) -> Result<Self> {
        let memory = Storage::new(capacity + ALIGNMENT, Device::CPU)?.write_bytes()?;
        Ok(Self { start: memory.as_ptr().addr().wrapping_neg() % ALIGNMENT, memory, len: 0 })
    }

    fn filled(&self) -> &[u8] {
        &self.memory[self.start..][..self.len]
    }
}

/// Nothing is certain to be written until [`flush`](Write::flush), which ends the direct writes.
pub struct SequentialWriter<'a> {
    file: &'a File,
    capacity: usize,
    filling: Block,
    /// The other block is here or in flight. A file that fits one block has no other.
    spare: Option<Block>,
    in_flight: Option<JoinHandle<io::Result<Block>>>,
}

impl<'a> SequentialWriter<'a> {
    /// For an empty file that will have `len` bytes.
    pub fn new(file: &'a File, len: u64) -> Result<Self> {
        let capacity = len.clamp(1, BLOCK_BYTES as u64) as usize;
        let spare = (len > capacity as u64).then(|| Block::new(capacity)).transpose()?;
        let filling = Block::new(capacity)?;
        set_direct(file, spare.is_some());
        Ok(Self { file, capacity, filling, spare, in_flight: None })
    }

    fn wait(&mut self) -> io::Result<()> {
        if let Some(thread) = self.in_flight.take() {
            let block = thread.join().map_err(|_| io::Error::other("the writer panicked"))??;
            self.spare = Some(Block { len: 0, ..block });
        }
        Ok(())
    }

    fn send_full_block(&mut self) -> io::Result<()> {
        self.wait()?;
        let Some(spare) = self.spare.take() else { return self.flush() };
        let (block, file) = (std::mem::replace(&mut self.filling, spare), self.file.try_clone()?);
        let write = move || write_block(&file, block.filled()).map(|()| block);
        self.in_flight = Some(thread::Builder::new().spawn(write)?);
        Ok(())
    }
}

impl Write for SequentialWriter<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.filling.len == self.capacity {
            self.send_full_block()?;
        }
        let Block { memory, start, len } = &mut self.filling;
        let count = bytes.len().min(self.capacity - *len);
        memory[*start + *len..][..count].copy_from_slice(&bytes[..count]);
        *len += count;
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.wait()?;
        // The last block may have any length.
        set_direct(self.file, false);
        self.file.write_all(self.filling.filled())?;
        self.filling.len = 0;
        Ok(())
    }
}

impl Drop for SequentialWriter<'_> {
    /// The thread has the file open, and must let go before that can be removed.
    fn drop(&mut self) {
        _ = self.wait();
    }
}

/// Some file systems accept the flag, and refuse only the write.
fn write_block(mut file: &File, mut bytes: &[u8]) -> io::Result<()> {
    match file.write(bytes) {
        Ok(count) if count == bytes.len() => return Ok(()),
        Ok(count) => bytes = &bytes[count..],
        Err(_) => {}
    }
    set_direct(file, false);
    file.write_all(bytes)
}

/// Only a hint: the writes are right either way.
fn set_direct(file: &File, direct: bool) {
    #[cfg(target_os = "linux")]
    {
        use rustix::fs::OFlags;
        _ = rustix::fs::fcntl_setfl(file, if direct { OFlags::DIRECT } else { OFlags::empty() });
    }
    #[cfg(not(target_os = "linux"))]
    let _ = (file, direct);
}
