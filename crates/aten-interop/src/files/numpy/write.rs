//! Writes `.npy` and `.npz` files.

use std::cell::Cell;
use std::io::{self, BufWriter, Seek, SeekFrom, Write};

use c10_core::{Result, bail};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

use super::descr;
use super::header::{ALIGNMENT, Header};
use crate::files::errors::{Locate, write_failure};
use crate::files::write::atomic::AtomicFile;
use crate::files::write::record::{Record, Stored};
use crate::files::write::stream::Streamer;
use crate::files::write::{SaveOptions, write_end_to_end};

pub fn write_npy(
    output: &AtomicFile,
    records: &[Record<'_>],
    options: &SaveOptions,
    streamer: &mut Streamer<'_>,
) -> Result<()> {
    let [record] = records else {
        bail!(InvalidArgument, "a .npy file holds one array, not {}; use .npz", records.len());
    };
    write_end_to_end(output, &header(record, options)?, &[record], streamer)
}

pub fn write_npz(
    output: &AtomicFile,
    records: &[Record<'_>],
    options: &SaveOptions,
    streamer: &mut Streamer<'_>,
) -> Result<()> {
    let headers = records.iter().map(|it| header(it, options)).collect::<Result<Vec<_>>>()?;
    let member_options = if options.compressed {
        SimpleFileOptions::default().compression_method(CompressionMethod::Deflated)
    } else {
        output.reserve(streamer.total_bytes()).map_err(write_failure)?;
        // Aligned, so that the arrays of a mapped file are.
        SimpleFileOptions::default()
            .compression_method(CompressionMethod::Stored)
            .with_alignment(ALIGNMENT as u16)
    };

    let abandoned = Cell::new(false);
    let inner = BufWriter::new(output.file());
    let mut zip = ZipWriter::new(Abandonable { inner, position: 0, abandoned: &abandoned });
    let written = records.iter().zip(&headers).try_for_each(|(record, header)| {
        // With a wide margin, as deflate may also grow the data.
        let options = member_options.large_file(record.bytes() >= 1 << 31);
        zip.start_file(format!("{}.npy", record.name), options).map_err(zip_failure)?;
        zip.write_all(header).map_err(write_failure)?;
        streamer.write(record, &mut zip)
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

fn header(record: &Record<'_>, options: &SaveOptions) -> Result<Vec<u8>> {
    let descr = match &record.dtype {
        Stored::Known(dtype) => descr::format(*dtype, options.big_endian),
        Stored::Foreign(name) => Err(c10_core::Error::new(
            c10_core::ErrorKind::Dtype,
            format_args!("NumPy has no dtype {name}; save it as .safetensors"),
        )),
    };
    let descr = descr.in_tensor(&record.name)?;
    Ok(Header { descr, fortran_order: record.column_major, shape: record.sizes.clone() }.to_bytes())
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
