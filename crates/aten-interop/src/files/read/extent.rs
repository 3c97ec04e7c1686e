//! A run of bytes in a file, perhaps encoded and perhaps with a checksum.

use std::io::{self, BufRead, BufReader, Read};
use std::ops::Range;
use std::sync::Arc;

use c10_core::{Result, ensure};
use memmap2::Mmap;

use super::source::{Source, read_bytes};
use crate::files::errors::read_failure;

const WRONG_CHECKSUM: &str = "a checksum is wrong";

#[derive(Clone, Copy, Debug, PartialEq)]
enum Encoding {
    Plain,
    Deflate,
    /// UTF-8, with a character for each byte.
    Latin1,
}

/// Its stored bytes lie within the file.
#[derive(Clone, Debug)]
pub struct Extent {
    source: Arc<Source>,
    stored: Range<u64>,
    encoding: Encoding,
    len: u64,
    checksum: Option<u32>,
}

impl Extent {
    pub fn new(source: &Arc<Source>, start: u64, len: u64) -> Result<Self> {
        let (end, file_len) = (start.saturating_add(len), source.len());
        ensure!(end <= file_len, Format, "it is cut short: it has {file_len} bytes of {end}");
        Ok(Self::plain(Arc::clone(source), start..end))
    }

    /// Bytes that came from `source`.
    pub fn in_memory(source: &Source, bytes: Vec<u8>) -> Self {
        let len = bytes.len() as u64;
        Self::plain(source.holding(bytes), 0..len)
    }

    fn plain(source: Arc<Source>, stored: Range<u64>) -> Self {
        let len = stored.end - stored.start;
        Self { source, stored, encoding: Encoding::Plain, len, checksum: None }
    }

    /// Some of the bytes of a plain extent.
    pub fn part(&self, start: u64, len: u64) -> Result<Self> {
        Self::new(&self.source, self.stored.start + start, len)
    }

    pub fn inflating_to(self, len: u64) -> Self {
        Self { encoding: Encoding::Deflate, len, ..self }
    }

    pub fn latin1_of(self, len: u64) -> Self {
        Self { encoding: Encoding::Latin1, len, ..self }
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
        self.len
    }

    /// Whether the content lies in the file as it is.
    pub fn is_plain(&self) -> bool {
        self.encoding == Encoding::Plain
    }

    pub fn has_checksum(&self) -> bool {
        self.checksum.is_some()
    }

    /// The content, if it lies as it is in a mapping.
    pub fn mapped(&self) -> Option<Mapped> {
        let mapping = self.source.mapping().filter(|_| self.is_plain())?;
        Some(Mapped(Arc::clone(mapping), self.stored.start as usize..self.stored.end as usize))
    }

    /// The content, unchecked.
    pub fn reader(&self) -> Box<dyn Read + '_> {
        let stored = self.source.reader_at(self.stored.start);
        let stored = stored.take(self.stored.end - self.stored.start);
        match self.encoding {
            // A small buffer, since a listing wants only the first bytes of each member.
            #[cfg(feature = "_zip")]
            Encoding::Deflate => Box::new(flate2::bufread::DeflateDecoder::new(
                BufReader::with_capacity(4096, stored),
            )),
            Encoding::Latin1 => Box::new(Latin1 { text: BufReader::new(stored), high_bits: 0 }),
            _ => Box::new(stored),
        }
    }

    /// The content. Reading at its end fails if its length or its checksum is wrong.
    pub fn checked_reader(&self) -> CheckedReader<'_> {
        let (content, hasher) = (self.reader(), crc32fast::Hasher::new());
        CheckedReader { content, left: self.len, checksum: self.checksum, hasher }
    }

    pub fn read_all(&self, limit: u64) -> Result<Vec<u8>> {
        let (len, mut reader) = (self.len(), self.checked_reader());
        ensure!(len <= limit, Format, "its {len} bytes are above the limit of {limit}");
        let bytes = read_bytes(&mut reader, len)?;
        reader.finish().map(|()| bytes)
    }

    /// Checks the content against the checksum.
    pub fn verify(&self) -> Result<()> {
        match (self.checksum, self.mapped()) {
            (None, _) if self.is_plain() => Ok(()),
            (Some(expected), Some(content)) => {
                let is_right = crc32fast::hash(content.as_ref()) == expected;
                ensure!(is_right, Format, "it is damaged: {WRONG_CHECKSUM}");
                Ok(())
            }
            _ => self.checked_reader().finish(),
        }
    }
}

pub struct CheckedReader<'a> {
    content: Box<dyn Read + 'a>,
    left: u64,
    checksum: Option<u32>,
    hasher: crc32fast::Hasher,
}

impl CheckedReader<'_> {
    /// Passes over the next `len` bytes, or all that are left.
    pub fn skip(&mut self, len: u64) -> Result<()> {
        let capacity = len.min(self.left).clamp(1, 1 << 16) as usize;
        let mut skipped = BufReader::with_capacity(capacity, self.take(len));
        while let count @ 1.. = skipped.fill_buf().map_err(read_failure)?.len() {
            skipped.consume(count);
        }
        Ok(())
    }

    /// Reads on to the end, and so checks everything.
    pub fn finish(mut self) -> Result<()> {
        self.skip(u64::MAX)
    }
}

impl Read for CheckedReader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if buffer.is_empty() {
            return Ok(0);
        }
        let count = self.content.read(buffer)?;
        let Some(left) = self.left.checked_sub(count as u64) else {
            return Err(io::Error::other("it inflates to more bytes than it claims"));
        };
        self.left = left;
        if let Some(expected) = self.checksum {
            self.hasher.update(&buffer[..count]);
            if (count, left) == (0, 0) && self.hasher.clone().finalize() != expected {
                return Err(io::Error::other(WRONG_CHECKSUM));
            }
        }
        if count == 0 && left > 0 { Err(io::ErrorKind::UnexpectedEof.into()) } else { Ok(count) }
    }
}

/// Decodes UTF-8 whose characters are all below 256.
struct Latin1<R> {
    text: R,
    /// What the first byte of a character gave, if the second is yet to come.
    high_bits: u8,
}

impl<R: BufRead> Read for Latin1<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut count = 0;
        while count < buffer.len() {
            let text = self.text.fill_buf()?;
            let len = text.len().min(buffer.len() - count);
            if len == 0 {
                break;
            }
            // Without branches, since an array's bytes take either length at random.
            for &byte in &text[..len] {
                let is_first_of_two = byte >= 0xc0;
                buffer[count] = self.high_bits | byte & 0x7f;
                self.high_bits = if is_first_of_two { byte << 6 } else { 0 };
                count += usize::from(!is_first_of_two);
            }
            self.text.consume(len);
        }
        Ok(count)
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
