//! A run of bytes in a file, perhaps deflated and perhaps with a checksum.

use std::io::Read;
use std::ops::Range;
use std::sync::Arc;

use c10_core::{Result, ensure};
use memmap2::Mmap;

use super::source::{Source, read_bytes};
use crate::files::errors::read_failure;

/// Its stored bytes lie within the file.
#[derive(Clone, Debug)]
pub struct Extent {
    source: Arc<Source>,
    stored: Range<u64>,
    inflated_len: Option<u64>,
    checksum: Option<u32>,
}

impl Extent {
    pub fn new(source: &Arc<Source>, start: u64, len: u64) -> Result<Self> {
        let (end, file_len) = (start.saturating_add(len), source.len());
        ensure!(end <= file_len, Format, "it is cut short: it has {file_len} bytes of {end}");
        let source = Arc::clone(source);
        Ok(Self { source, stored: start..end, inflated_len: None, checksum: None })
    }

    pub fn inflating_to(self, len: u64) -> Self {
        Self { inflated_len: Some(len), ..self }
    }

    pub fn with_checksum(self, checksum: Option<u32>) -> Self {
        Self { checksum, ..self }
    }

    /// PyTorch writes 0 for every checksum after `set_crc32_options(False)`.
    pub fn without_blank_checksum(self) -> Self {
        Self { checksum: self.checksum.filter(|&checksum| checksum != 0), ..self }
    }

    pub fn source(&self) -> &Source {
        &self.source
    }

    pub fn stored_range(&self) -> Range<u64> {
        self.stored.clone()
    }

    /// The length of the content.
    pub fn len(&self) -> u64 {
        self.inflated_len.unwrap_or(self.stored.end - self.stored.start)
    }

    /// The content, if it lies as it is in a mapping.
    pub fn mapped(&self) -> Option<Mapped> {
        let mapping = self.source.mapping().filter(|_| self.inflated_len.is_none())?;
        Some(Mapped(Arc::clone(mapping), self.stored.start as usize..self.stored.end as usize))
    }

    /// The content, unchecked.
    pub fn reader(&self) -> Box<dyn Read + '_> {
        let stored = self.source.reader_at(self.stored.start);
        let stored = stored.take(self.stored.end - self.stored.start);
        #[cfg(feature = "_zip")]
        if self.inflated_len.is_some() {
            // A small buffer, since a listing wants only the first bytes of each member.
            let stored = std::io::BufReader::with_capacity(4096, stored);
            return Box::new(flate2::bufread::DeflateDecoder::new(stored));
        }
        Box::new(stored)
    }

    /// Fills `data` with the content after the first `skip` bytes, and checks all of it.
    pub fn read_into(&self, skip: u64, data: &mut [u8]) -> Result<()> {
        let mut reader = self.reader();
        let skipped = read_bytes(&mut reader, skip)?;
        reader.read_exact(data).map_err(read_failure)?;
        let ended = reader.read(&mut [0]).map_err(read_failure)? == 0;
        ensure!(ended, Format, "it is damaged: it inflates to more than {} bytes", self.len());
        self.verify(&[&skipped, data])
    }

    pub fn read_all(&self, limit: u64) -> Result<Vec<u8>> {
        let len = self.len();
        ensure!(len <= limit, Format, "its {len} bytes are above the limit of {limit}");
        let bytes = read_bytes(self.reader(), len)?;
        self.verify(&[&bytes])?;
        Ok(bytes)
    }

    /// Checks the content, given in pieces, against the checksum.
    pub fn verify(&self, pieces: &[&[u8]]) -> Result<()> {
        #[cfg(feature = "_zip")]
        if let Some(expected) = self.checksum {
            let mut hasher = crc32fast::Hasher::new();
            pieces.iter().for_each(|piece| hasher.update(piece));
            ensure!(hasher.finalize() == expected, Format, "it is damaged: a checksum is wrong");
        }
        Ok(())
    }
}

/// A range of a mapping, which it keeps alive.
pub struct Mapped(Arc<Mmap>, Range<usize>);

impl Mapped {
    pub fn after(mut self, skipped: u64) -> Self {
        self.1.start += skipped as usize;
        self
    }
}

impl AsRef<[u8]> for Mapped {
    fn as_ref(&self) -> &[u8] {
        &self.0[self.1.clone()]
    }
}
