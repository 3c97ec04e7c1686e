//! Writes the zip archives that checkpoints and `.npz` files are.

use std::cell::Cell;
use std::io::{self, BufWriter, Seek, SeekFrom, Write};

use c10_core::Result;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

use super::atomic::AtomicFile;
use super::record::Record;
use super::stream::Streamer;
use crate::files::errors::write_failure;

/// Where stored members start, so that the tensors of a mapped file are aligned.
const ALIGNMENT: u16 = 64;

/// A file of an archive: its first bytes, and then those of a record.
pub struct Member<'b, 'a> {
    pub name: String,
    pub head: Vec<u8>,
    pub record: Option<&'b Record<'a>>,
}

impl Member<'_, '_> {
    fn len(&self) -> u64 {
        self.head.len() as u64 + self.record.map_or(0, Record::bytes)
    }
}

pub fn write_archive(
    output: &AtomicFile,
    members: &[Member<'_, '_>],
    is_compressed: bool,
    streamer: &mut Streamer<'_>,
) -> Result<()> {
    let options = if is_compressed {
        SimpleFileOptions::default().compression_method(CompressionMethod::Deflated)
    } else {
        output.reserve(members.iter().map(Member::len).sum()).map_err(write_failure)?;
        SimpleFileOptions::default()
            .compression_method(CompressionMethod::Stored)
            .with_alignment(ALIGNMENT)
    };

    let abandoned = Cell::new(false);
    let inner = BufWriter::new(output.file());
    let mut zip = ZipWriter::new(Abandonable { inner, position: 0, abandoned: &abandoned });
    let written = members.iter().try_for_each(|member| {
        // With a wide margin, as deflate may also grow the data.
        zip.start_file(&member.name, options.large_file(member.len() >= 1 << 31))
            .map_err(zip_failure)?;
        zip.write_all(&member.head).map_err(write_failure)?;
        member.record.map_or(Ok(()), |record| streamer.write(record, &mut zip))
    });
    written.inspect_err(|_| abandoned.set(true))?;
    zip.finish().map_err(zip_failure)?.flush().map_err(write_failure)
}

fn zip_failure(cause: zip::result::ZipError) -> c10_core::Error {
    write_failure(match cause {
        zip::result::ZipError::Io(cause) => cause,
        other => other.into(),
    })
}

/// A dropped `ZipWriter` tries to finish its archive, and prints to stderr if it cannot. Once the
/// archive is given up, this lets that attempt succeed without writing.
struct Abandonable<'a, W> {
    inner: W,
    position: u64,
    abandoned: &'a Cell<bool>,
}

impl<W> Abandonable<'_, W> {
    fn attempt<T>(
        &mut self,
        pretence: T,
        action: impl FnOnce(&mut W) -> io::Result<T>,
    ) -> io::Result<T> {
        if self.abandoned.get() {
            return Ok(pretence);
        }
        action(&mut self.inner).inspect_err(|_| self.abandoned.set(true))
    }
}

impl<W: Write> Write for Abandonable<'_, W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.attempt((), |inner| inner.write_all(bytes))?;
        self.position += bytes.len() as u64;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.attempt((), W::flush)
    }
}

impl<W: Seek> Seek for Abandonable<'_, W> {
    fn seek(&mut self, target: SeekFrom) -> io::Result<u64> {
        let pretence = if let SeekFrom::Start(start) = target { start } else { self.position };
        self.position = self.attempt(pretence, |inner| inner.seek(target))?;
        Ok(self.position)
    }

    fn stream_position(&mut self) -> io::Result<u64> {
        Ok(self.position)
    }
}
