//! The bytes of one storage in a file, and how they become a [`Storage`].

use std::io::{Read, Write};
use std::ops::Range;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};

use c10_core::{Device, Result, Storage, ensure};
use memmap2::Mmap;

use super::extent::Extent;
use super::source::Source;
use crate::files::byte_order::swap;
use crate::files::errors::{Locate, read_failure, write_failure};

/// How much is decoded at a time. It is a multiple of every dtype's size.
const PIECE_BYTES: u64 = 1 << 18;

#[derive(Debug)]
pub struct Blob {
    extent: Extent,
    /// Bytes at the start of the extent that are not data.
    header_len: u64,
    swap_width: Option<usize>,
    /// How many views of it the file has.
    users: usize,
    is_verified: AtomicBool,
}

impl Blob {
    pub fn new(extent: Extent) -> Self {
        Self { extent, header_len: 0, swap_width: None, users: 0, is_verified: false.into() }
    }

    /// Leaves out a header that was read from the extent.
    pub fn after_header(self, header_len: u64) -> Self {
        Self { header_len, ..self }
    }

    /// Has words of `width` reversed on loading.
    pub fn require_swap(&mut self, width: usize) -> Result<()> {
        ensure!(
            *self.swap_width.get_or_insert(width) == width,
            Format,
            "a storage in the other byte order is viewed as dtypes of different widths"
        );
        Ok(())
    }

    pub fn add_user(&mut self) {
        self.users += 1;
    }

    pub fn is_shared(&self) -> bool {
        self.users > 1
    }

    pub fn source(&self) -> &Source {
        self.extent.source()
    }

    pub fn len(&self) -> u64 {
        self.extent.len() - self.header_len
    }

    /// Whether the file has its bytes as a tensor has them.
    pub fn is_plain(&self) -> bool {
        self.extent.is_plain() && self.swap_width.unwrap_or(1) == 1
    }

    /// All of it, read-only and without a copy, if it lies as it is in a mapping.
    pub fn mapped(&self) -> Result<Option<Storage>> {
        let Some(content) = self.extent.mapped().filter(|_| self.is_plain()) else {
            return Ok(None);
        };
        self.verify()?;
        Ok(Some(Storage::from_owner(content.after(self.header_len))))
    }

    /// The checksum covers all of it, and is compared once for however many parts.
    fn verify(&self) -> Result<()> {
        if !self.is_verified.load(Ordering::Relaxed) {
            self.extent.verify()?;
            self.is_verified.store(true, Ordering::Relaxed);
        }
        Ok(())
    }

    /// A copy of some whole elements.
    pub fn read(&self, bytes: Range<u64>) -> Result<Storage> {
        let (start, len) = (self.header_len + bytes.start, bytes.end - bytes.start);
        let storage = Storage::new(usize::try_from(len).unwrap_or(usize::MAX), Device::CPU)?;
        let mut data = storage.write_bytes()?;
        if self.extent.is_plain() && (len < self.len() || !self.extent.has_checksum()) {
            self.verify()?;
            self.extent.part(start, len)?.reader().read_exact(&mut data).map_err(read_failure)?;
        } else {
            let mut reader = self.extent.checked_reader();
            reader.skip(start)?;
            reader.read_exact(&mut data).map_err(read_failure)?;
            reader.finish()?;
        }
        swap(&mut data, self.swap_width.unwrap_or(1));
        drop(data);
        Ok(storage)
    }

    /// All of it, read-only, decoded into a file without a name in `folder` and not into memory.
    pub fn spilled(&self, folder: &Path) -> Result<Storage> {
        let mut file = tempfile::tempfile_in(folder).map_err(write_failure).in_file(folder)?;
        let (mut reader, mut piece) = (self.extent.checked_reader(), vec![0; PIECE_BYTES as usize]);
        reader.skip(self.header_len)?;
        for start in (0..self.len()).step_by(piece.len()) {
            let piece = &mut piece[..PIECE_BYTES.min(self.len() - start) as usize];
            reader.read_exact(piece).map_err(read_failure)?;
            swap(piece, self.swap_width.unwrap_or(1));
            file.write_all(piece).map_err(write_failure).in_file(folder)?;
        }
        reader.finish()?;
        // SAFETY: the file has no name, and nothing here writes to it again.
        Ok(Storage::from_owner(unsafe { Mmap::map(&file) }.map_err(read_failure)?))
    }
}
