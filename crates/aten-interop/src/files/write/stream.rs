//! Moves records to a file through one small buffer.
//!
//! A tensor is cut along its leading dimensions into pieces that fit the buffer. One `copy_` per
//! piece permutes and casts it, and the buffer is still in cache when the system takes it.

use std::io::Write;

use aten_native::Tensor;
use c10_core::{Device, Result, ScalarType, Storage, Strided, bail};

use super::record::Record;
use crate::files::byte_order::{swap, swap_width};
use crate::files::errors::{Locate, write_failure};
use crate::storage;

const BUFFER_BYTES: u64 = 8 << 20;
/// Pieces have a multiple of this many rows where they can, so that transposes use whole tiles.
const TILE_ROWS: i64 = 16;

pub struct Streamer<'a> {
    /// Where pieces are put together, on the device that does the work.
    buffer: Storage,
    /// Where they are written from, which on the CPU is the same.
    host: Storage,
    big_endian: bool,
    progress: &'a mut dyn FnMut(&str, u64, u64),
    bytes_written: u64,
    total_bytes: u64,
    load_failed: bool,
}

impl<'a> Streamer<'a> {
    pub fn new(
        records: &[Record<'_>],
        device: Device,
        big_endian: bool,
        progress: &'a mut dyn FnMut(&str, u64, u64),
    ) -> Result<Self> {
        let total_bytes = records.iter().fold(0u64, |sum, it| sum.saturating_add(it.bytes()));
        if total_bytes > isize::MAX as u64 {
            bail!(Overflow, "the tensors have too many bytes for one file");
        }
        let capacity = records.iter().map(Record::bytes).max().unwrap_or(0).min(BUFFER_BYTES);
        let host = Storage::new(capacity as usize, Device::CPU)?;
        let buffer = match device.is_cpu() {
            true => host.clone(),
            false => Tensor::empty([capacity as i64], ScalarType::Byte, device)?.storage()?.clone(),
        };
        let (bytes_written, load_failed) = (0, false);
        Ok(Self { buffer, host, big_endian, progress, bytes_written, total_bytes, load_failed })
    }

    pub fn total_bytes(&self) -> u64 {
        self.total_bytes
    }

    /// Whether an error came from getting a tensor, and not from writing it.
    pub fn load_failed(&self) -> bool {
        self.load_failed
    }

    /// Writes the data of one of the records.
    pub fn write(&mut self, record: &Record<'_>, file: &mut dyn Write) -> Result<()> {
        let (device, dtype) = (self.buffer.device(), record.moved_as());
        let capacity = (self.host.nbytes() / dtype.item_size()) as i64;
        let mut run = Run { streamer: self, file, name: &record.name, dtype, capacity, filled: 0 };
        for part in &record.parts {
            let mut tensor = (part.load)().inspect_err(|_| run.streamer.load_failed = true)?;
            if !device.is_cpu() {
                tensor = tensor.to_device(device).in_tensor(&record.name)?;
            }
            run.put(&tensor, &part.sizes)?;
        }
        run.flush()
    }
}

/// The writing of one record. Counts are in its elements.
struct Run<'run, 'a> {
    streamer: &'run mut Streamer<'a>,
    file: &'run mut dyn Write,
    name: &'run str,
    dtype: ScalarType,
    capacity: i64,
    filled: i64,
}

impl Run<'_, '_> {
    /// Appends `tensor`, padded with zeros to `padded`.
    fn put(&mut self, tensor: &Tensor, padded: &[i64]) -> Result<()> {
        let layout = Strided::contiguous(padded)?;
        let sizes = tensor.sizes()?;
        if tensor.numel()? == 0 {
            return self.put_zeros(layout.numel());
        }
        if layout.numel() <= self.capacity {
            let start = self.claim(layout.numel())?;
            if sizes != padded {
                self.zero(start, layout.numel())?;
            }
            let window = Strided::new(sizes, layout.strides(), start)?;
            let window = storage::view(self.streamer.buffer.clone(), self.dtype, window)?;
            return window.copy_(tensor).in_tensor(self.name);
        }

        let (rows, row_len) = (sizes[0], layout.strides()[0]);
        match self.capacity / row_len {
            0 => (0..rows).try_for_each(|row| self.put(&tensor.select(0, row)?, &padded[1..]))?,
            fitting => {
                let step =
                    if fitting > TILE_ROWS { fitting - fitting % TILE_ROWS } else { fitting };
                let mut piece = padded.to_vec();
                for start in (0..rows).step_by(step as usize) {
                    piece[0] = step.min(rows - start);
                    self.put(&tensor.narrow(0, start, piece[0])?, &piece)?;
                }
            }
        }
        self.put_zeros((padded[0] - rows) * row_len)
    }

    fn put_zeros(&mut self, mut count: i64) -> Result<()> {
        while count > 0 {
            let piece = count.min(self.capacity);
            let start = self.claim(piece)?;
            self.zero(start, piece)?;
            count -= piece;
        }
        Ok(())
    }

    /// Makes room for `count` elements, and says where they start.
    fn claim(&mut self, count: i64) -> Result<i64> {
        if self.filled + count > self.capacity {
            self.flush()?;
        }
        self.filled += count;
        Ok(self.filled - count)
    }

    /// As bytes, since not every dtype can be filled.
    fn zero(&self, start: i64, count: i64) -> Result<()> {
        self.bytes(&self.streamer.buffer, start, count)?.fill_(0)
    }

    fn bytes(&self, of: &Storage, start: i64, count: i64) -> Result<Tensor> {
        let item_size = self.dtype.item_size() as i64;
        let layout = Strided::new(&[count * item_size], &[1], start * item_size)?;
        storage::view(of.clone(), ScalarType::Byte, layout)
    }

    fn flush(&mut self) -> Result<()> {
        let count = std::mem::take(&mut self.filled);
        let Streamer { buffer, host, .. } = &*self.streamer;
        if !buffer.is_alias_of(host) {
            self.bytes(host, 0, count)?.copy_(&self.bytes(buffer, 0, count)?)?;
        }
        let mut guard = host.write_bytes()?;
        let bytes = &mut guard[..count as usize * self.dtype.item_size()];
        swap(bytes, swap_width(self.dtype, self.streamer.big_endian));
        self.file.write_all(bytes).map_err(write_failure)?;

        let streamer = &mut *self.streamer;
        streamer.bytes_written += bytes.len() as u64;
        (streamer.progress)(self.name, streamer.bytes_written, streamer.total_bytes);
        Ok(())
    }
}
