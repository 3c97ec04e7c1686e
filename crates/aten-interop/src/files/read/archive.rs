//! The directory of a zip archive, which checkpoints and `.npz` files both are.

use std::collections::BTreeMap;
use std::sync::Arc;

use c10_core::{Error, ErrorKind, Result, bail, ensure};
use zip::read::{ArchiveOffset, Config, ZipFileEntry};
use zip::result::ZipError;
use zip::{CompressionMethod, ZipArchive};

use super::extent::Extent;
use super::source::{Source, read_array};
use crate::files::errors::{Quoted, read_failure};
use crate::files::limits;

/// The Finder of macOS adds a twin of each file under this name.
pub const FINDER_FOLDER: &str = "__MACOSX/";

/// The files in an archive, by name. Each lies within the archive, apart from the others.
pub type Members = BTreeMap<String, Extent>;

pub fn members(source: &Arc<Source>) -> Result<Members> {
    // Left to detect the offset, the reader would search all of a damaged file.
    let config = Config { archive_offset: ArchiveOffset::Known(0) };
    let directory = ZipArchive::with_config(config, source.reader_at(0)).map_err(bad_directory)?;
    ensure!(!directory.has_duplicate_names(), Format, "two of its zip members have one name");
    let (count, limit) = (directory.len(), limits::MEMBERS);
    ensure!(count <= limit, Format, "its {count} zip members are above the limit of {limit}");

    let mut members = Members::new();
    for index in 0..count {
        let entry = directory.by_index_data(index).map_err(bad_directory)?;
        let name = entry.name().map_err(bad_directory)?;
        if entry.is_dir() || name.starts_with(FINDER_FOLDER) {
            continue;
        }
        let extent = locate(source, &entry).map_err(|error| in_member(error, &name))?;
        members.insert(name.into_owned(), extent);
    }

    // Members that share bytes would let a small archive expand without bound.
    let mut ranges: Vec<_> = members.values().map(Extent::stored_range).collect();
    ranges.sort_unstable_by_key(|range| (range.start, range.end));
    let apart = ranges.windows(2).all(|pair| pair[0].end <= pair[1].start);
    ensure!(apart, Format, "it is damaged: its zip members overlap");
    Ok(members)
}

pub fn in_member(error: Error, name: &str) -> Error {
    error.context(format_args!("member {}", Quoted(name)))
}

fn locate(source: &Arc<Source>, entry: &ZipFileEntry<'_>) -> Result<Extent> {
    ensure!(!entry.encrypted(), Format, "it is encrypted; unpack it with its password first");
    let header: [u8; 30] = read_array(source.reader_at(entry.header_start()))?;
    ensure!(header.starts_with(b"PK\x03\x04"), Format, "its zip header is damaged");
    let [.., name_low, name_high, extra_low, extra_high] = header;
    let start = entry.header_start()
        + header.len() as u64
        + u64::from(u16::from_le_bytes([name_low, name_high]))
        + u64::from(u16::from_le_bytes([extra_low, extra_high]));

    let (stored, len) = (entry.compressed_size(), entry.size());
    let extent = Extent::new(source, start, stored)?.with_checksum(Some(entry.crc32()));
    match entry.compression() {
        CompressionMethod::Stored if stored == len => Ok(extent),
        CompressionMethod::Deflated if len / limits::INFLATION <= stored => {
            Ok(extent.inflating_to(len))
        }
        CompressionMethod::Stored | CompressionMethod::Deflated => {
            bail!(Format, "it is damaged: its {stored} bytes cannot hold the {len} that it claims")
        }
        method => bail!(Format, "it is compressed by {method}; only deflate can be read"),
    }
}

fn bad_directory(cause: ZipError) -> Error {
    match cause {
        ZipError::Io(cause) => read_failure(cause),
        _ => {
            let message = format!("it is cut short or damaged, with no zip directory ({cause})");
            Error::new(ErrorKind::Format, message).with_source(cause)
        }
    }
}
