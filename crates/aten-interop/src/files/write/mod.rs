//! Writing, in the ways that all formats share.

#[cfg(feature = "_zip")]
pub mod archive;
pub mod atomic;
mod checks;
pub mod data;
pub mod loss;
pub mod output;
pub mod record;
mod save;
mod sequential;
pub mod stream;
mod ties;

use std::io::Write;

use c10_core::Result;
pub use save::{SaveOptions, save};

use self::atomic::AtomicFile;
use self::record::Record;
use self::sequential::SequentialWriter;
use self::stream::Streamer;
use super::errors::write_failure;

/// Writes a header, then the data of all the records, in the order given.
pub fn write_end_to_end(
    output: &AtomicFile,
    header: &[u8],
    records: &[&Record<'_>],
    streamer: &mut Streamer<'_>,
) -> Result<()> {
    let len = header.len() as u64 + records.iter().map(|record| record.bytes()).sum::<u64>();
    output.reserve(len).map_err(write_failure)?;
    let mut file = SequentialWriter::new(output.file(), len)?;
    file.write_all(header).map_err(write_failure)?;
    records.iter().try_for_each(|record| streamer.write(record, &mut file))?;
    file.flush().map_err(write_failure)
}
