//! An open file, read by position so that threads can share it.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use c10_core::{Result, ensure, list};
use memmap2::Mmap;

use crate::files::errors::read_failure;

/// Whether tensors are read from a file or mapped.
#[derive(Clone, Copy, Debug)]
pub struct Access {
    mapped: bool,
}

impl Access {
    pub const READ: Self = Self { mapped: false };

    /// # Safety
    /// No file opened with the result changes while a mapping of it lives.
    pub unsafe fn mapped() -> Self {
        Self { mapped: true }
    }
}

#[derive(Debug)]
pub struct Source {
    path: PathBuf,
    content: Content,
    len: u64,
    /// Headers are never read through this, since a page fault reads tensor data ahead.
    mapping: Option<Arc<Mmap>>,
}

#[derive(Debug)]
enum Content {
    File(File),
    /// Some bytes of the file, which have been read already.
    Memory(Vec<u8>),
}

impl Source {
    pub fn open(path: &Path, access: Access) -> Result<Arc<Self>> {
        // Asked before opening, which would block on a named pipe.
        let kind = fs::metadata(path).map_err(read_failure)?.file_type();
        ensure!(kind.is_file(), Io, "it is not a regular file; save its content to one first");
        let file = File::open(path).map_err(read_failure)?;
        let mut len = file.metadata().map_err(read_failure)?.len();
        let mut mapping = None;
        if access.mapped && len > 0 {
            // SAFETY: whoever made `access` promised that the file does not change.
            let mapped = unsafe { Mmap::map(&file) }.map_err(read_failure)?;
            len = mapped.len() as u64;
            mapping = Some(Arc::new(mapped));
        }
        Ok(Arc::new(Self { path: path.to_owned(), content: Content::File(file), len, mapping }))
    }

    /// Bytes that came from this file.
    pub fn holding(&self, bytes: Vec<u8>) -> Arc<Self> {
        let (path, len) = (self.path.clone(), bytes.len() as u64);
        Arc::new(Self { path, content: Content::Memory(bytes), len, mapping: None })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn len(&self) -> u64 {
        self.len
    }

    pub fn mapping(&self) -> Option<&Arc<Mmap>> {
        self.mapping.as_ref()
    }

    /// The name of a tensor that has none of its own.
    pub fn stem(&self) -> String {
        self.path.file_stem().unwrap_or_default().to_string_lossy().into_owned()
    }

    pub fn reader_at(&self, position: u64) -> Reader<'_> {
        Reader { source: self, position }
    }
}

/// Reads exactly `len` bytes, a number that the caller has held to a limit.
pub fn read_bytes(mut reader: impl Read, len: u64) -> Result<Vec<u8>> {
    let mut bytes = list::filled(usize::try_from(len).unwrap_or(usize::MAX), 0)?;
    reader.read_exact(&mut bytes).map_err(read_failure)?;
    Ok(bytes)
}

pub fn read_array<const N: usize>(mut reader: impl Read) -> Result<[u8; N]> {
    let mut bytes = [0; N];
    reader.read_exact(&mut bytes).map_err(read_failure)?;
    Ok(bytes)
}

/// A position of its own in a [`Source`]. It has no buffer, so it reads nothing unasked.
pub struct Reader<'a> {
    source: &'a Source,
    position: u64,
}

impl Read for Reader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.position >= self.source.len {
            return Ok(0);
        }
        let count = match &self.source.content {
            #[cfg(unix)]
            Content::File(file) => std::os::unix::fs::FileExt::read_at(file, buffer, self.position),
            #[cfg(windows)]
            Content::File(file) => {
                std::os::windows::fs::FileExt::seek_read(file, buffer, self.position)
            }
            Content::Memory(bytes) => (&bytes[self.position as usize..]).read(buffer),
        }?;
        self.position += count as u64;
        Ok(count)
    }
}

impl Seek for Reader<'_> {
    fn seek(&mut self, target: SeekFrom) -> io::Result<u64> {
        let position = match target {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::End(delta) => self.source.len.checked_add_signed(delta),
            SeekFrom::Current(delta) => self.position.checked_add_signed(delta),
        };
        self.position = position.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.position)
    }
}
