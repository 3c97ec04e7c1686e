//! An open file, read by position so that threads can share it.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use c10_core::{Error, ErrorKind, Result, ensure};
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
    file: File,
    len: u64,
    /// Headers are never read through this, since a page fault reads tensor data ahead.
    mapping: Option<Arc<Mmap>>,
}

impl Source {
    pub fn open(path: &Path, access: Access) -> Result<Arc<Self>> {
        // Asked before opening, which would block on a named pipe.
        let kind = fs::metadata(path).map_err(read_failure)?.file_type();
        ensure!(!kind.is_dir(), Io, "it is a folder; name the tensor file or index inside it");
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
        Ok(Arc::new(Self { path: path.to_owned(), file, len, mapping }))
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
    let mut bytes = Vec::new();
    let len = usize::try_from(len).unwrap_or(usize::MAX);
    bytes.try_reserve_exact(len).map_err(|cause| {
        Error::new(ErrorKind::OutOfMemory, format_args!("cannot allocate {len} bytes"))
            .with_source(cause)
    })?;
    bytes.resize(len, 0);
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
        #[cfg(unix)]
        let count = std::os::unix::fs::FileExt::read_at(&self.source.file, buffer, self.position)?;
        #[cfg(windows)]
        let count =
            std::os::windows::fs::FileExt::seek_read(&self.source.file, buffer, self.position)?;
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
