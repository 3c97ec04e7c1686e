//! Moves records to a file through one small buffer.
//!
//! A tensor is cut along its leading dimensions into pieces that fit the buffer. One `copy_` per
//! piece permutes and casts it, and the buffer is still in cache when the system takes it.

use std::io::Write;

use aten_native::{NestedLayout, Tensor};
use c10_core::{Device, Result, ScalarType, Storage, Strided, bail};

use super::data::at_one_moment;
use super::loss::{Loss, Watch};
use super::record::{Bundle, Part, Record};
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
    losses: Vec<(String, Loss)>,
}

impl<'a> Streamer<'a> {
    /// `progress` hears of the current record, the bytes done, and the bytes in all. Unless it does
    /// nothing, no other thread may have the records' tensors.
    pub fn new(
        bundles: &[Bundle<'_>],
        device: Device,
        big_endian: bool,
        progress: &'a mut dyn FnMut(&str, u64, u64),
    ) -> Result<Self> {
        let total_bytes = bundles.iter().map(Bundle::bytes).fold(0, u64::saturating_add);
        if total_bytes > isize::MAX as u64 {
            bail!(Overflow, "the tensors have too many bytes for one file");
        }
        let records = bundles.iter().flat_map(|bundle| bundle.records.iter().chain(&bundle.probes));
        let capacity = records.map(Record::bytes).max().unwrap_or(0).min(BUFFER_BYTES);
        let host = Storage::new(capacity as usize, Device::CPU)?;
        let buffer = match device.is_cpu() {
            true => host.clone(),
            false => Tensor::empty([capacity as i64], ScalarType::Byte, device)?.storage()?.clone(),
        };
        let (bytes_written, load_failed, losses) = (0, false, Vec::new());
        Ok(Self {
            buffer,
            host,
            big_endian,
            progress,
            bytes_written,
            total_bytes,
            load_failed,
            losses,
        })
    }

    /// Whether an error came from getting a tensor, and not from writing it.
    pub fn load_failed(&self) -> bool {
        self.load_failed
    }

    /// The tensors whose casts were checked and lost values.
    pub fn into_losses(self) -> Vec<(String, Loss)> {
        self.losses
    }

    /// Writes the data of one of the records.
    pub fn write(&mut self, record: &Record<'_>, file: &mut dyn Write) -> Result<()> {
        self.run(record, Some(file))
    }

    /// Makes a record's cast only to check it.
    pub fn probe(&mut self, record: &Record<'_>) -> Result<()> {
        self.run(record, None)
    }

    fn run(&mut self, record: &Record<'_>, file: Option<&mut dyn Write>) -> Result<()> {
        let (name, dtype) = (&record.name, record.moved_as());
        let capacity = (self.host.nbytes() / dtype.item_size()) as i64;
        let file = file.map(|file| file as _);
        let mut run = Run { streamer: self, file, name, dtype, capacity, filled: 0, watch: None };
        record.parts.iter().try_for_each(|part| run.put_part(part))?;
        run.flush()
    }
}

/// The writing of one record. Counts are in its elements.
struct Run<'run, 'a> {
    streamer: &'run mut Streamer<'a>,
    file: Option<&'run mut dyn Write>,
    name: &'run str,
    dtype: ScalarType,
    capacity: i64,
    filled: i64,
    /// On the cast of the current part.
    watch: Option<Watch>,
}

impl Run<'_, '_> {
    fn put_part(&mut self, part: &Part<'_>) -> Result<()> {
        let (name, device) = (self.name, self.streamer.buffer.device());
        let mut tensor = part.data.load().inspect_err(|_| self.streamer.load_failed = true)?;
        if !device.is_cpu() {
            tensor = tensor.to_device(device).in_tensor(name)?;
        }
        self.watch = Watch::new(self.dtype).filter(|_| !part.checked_as.is_empty());
        let mut has_started = false;
        let put = |tensor: &Tensor| {
            has_started = true;
            match &part.components {
                Some(layout) => self.put_components(tensor, layout),
                None => self.put(tensor, &part.sizes),
            }
        };
        // SAFETY: this copies into the streamer's own buffers and writes those to a file.
        // `progress` is the user's only for tensors that no other thread has.
        let outcome = unsafe { at_one_moment(&tensor, put) };
        if has_started { outcome } else { outcome.in_tensor(name) }?;
        if let Some(loss) = self.watch.take().and_then(Watch::finish) {
            self.streamer.losses.extend(part.checked_as.iter().map(|name| (name.clone(), loss)));
        }
        Ok(())
    }

    fn put_components(&mut self, buffer: &Tensor, layout: &NestedLayout) -> Result<()> {
        if layout.is_contiguous() {
            return self.put(&buffer.narrow(0, 0, layout.numel())?, &[layout.numel()]);
        }
        layout.components().try_for_each(|component| {
            let component = component?;
            let (sizes, step) = (component.sizes(), buffer.stride(0)?);
            if component.numel() == 0 {
                return Ok(());
            }
            let strides: Vec<_> =
                component.strides().iter().map(|it| it.saturating_mul(step)).collect();
            let start = buffer.storage_offset()? + component.offset() * step;
            self.put(&buffer.as_strided(sizes, strides, start)?, sizes)
        })
    }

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
            window.copy_(tensor).in_tensor(self.name)?;
            return self.check(tensor, start, layout.numel());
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

    /// Shows the watch the `count` elements from `start`, which `source` was cast to.
    fn check(&mut self, source: &Tensor, start: i64, count: i64) -> Result<()> {
        if self.watch.is_some() {
            self.bring_to_host(start, count)?;
            let cast = self.bytes(&self.streamer.host, start, count)?.read::<u8>()?;
            let see = |watch: &mut Watch| watch.see(source, &cast, self.dtype.item_size());
            self.watch.iter_mut().try_for_each(see)?;
        }
        Ok(())
    }

    fn bring_to_host(&self, start: i64, count: i64) -> Result<()> {
        let Streamer { buffer, host, .. } = &*self.streamer;
        if buffer.is_alias_of(host) {
            return Ok(());
        }
        self.bytes(host, start, count)?.copy_(&self.bytes(buffer, start, count)?)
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
        self.bring_to_host(0, count)?;
        let Some(file) = &mut self.file else { return Ok(()) };
        let mut guard = self.streamer.host.write_bytes()?;
        let bytes = &mut guard[..count as usize * self.dtype.item_size()];
        swap(bytes, swap_width(self.dtype, self.streamer.big_endian));
        file.write_all(bytes).map_err(write_failure)?;

        let streamer = &mut *self.streamer;
        streamer.bytes_written += bytes.len() as u64;
        (streamer.progress)(self.name, streamer.bytes_written, streamer.total_bytes);
        Ok(())
    }
}
