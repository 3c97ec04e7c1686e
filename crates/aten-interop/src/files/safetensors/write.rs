//! Writes a safetensors file. The crate of that name describes the entries; the data is streamed
//! here, where a failure can be reported.

use std::cmp::Reverse;
use std::io;

use c10_core::{Result, ensure};
use safetensors::Dtype;
use safetensors::tensor::TensorInfo as Entry;
use serde::Serializer;
use serde::ser::SerializeMap;

use super::{METADATA_KEY, dtype};
use crate::files::errors::{Locate, write_failure};
use crate::files::limits;
use crate::files::write::atomic::AtomicFile;
use crate::files::write::record::{Record, Stored};
use crate::files::write::stream::Streamer;
use crate::files::write::{SaveOptions, write_end_to_end};

pub fn write(
    output: &AtomicFile,
    records: &[&Record<'_>],
    options: &SaveOptions,
    streamer: &mut Streamer<'_>,
) -> Result<()> {
    // The format allows no gaps, so only this order leaves every tensor aligned.
    let mut records = records.to_vec();
    records.sort_by_key(|record| (Reverse(record.moved_as().item_size()), &record.name));

    let mut end = 0;
    let mut entries = Vec::with_capacity(records.len());
    for record in &records {
        let (dtype, shape) = describe(record).in_tensor(&record.name)?;
        let start = end;
        end += record.bytes() as usize;
        entries.push((&*record.name, Entry { dtype, shape, data_offsets: (start, end) }));
    }
    let header = header(&entries, options).map_err(|cause| write_failure(cause.into()))?;
    let (len, limit) = (header.len() as u64, limits::JSON_BYTES);
    ensure!(len <= limit, Format, "a header of {len} bytes is above the format's limit of {limit}");

    write_end_to_end(output, &[&len.to_le_bytes()[..], &header].concat(), &records, streamer)
}

fn describe(record: &Record<'_>) -> Result<(Dtype, Vec<usize>)> {
    ensure!(record.name != METADATA_KEY, InvalidArgument, "safetensors reserves that name");
    match &record.dtype {
        Stored::Known(dtype) => dtype::to_theirs(*dtype, &record.sizes),
        Stored::Member => dtype::to_theirs(record.moved_as(), &record.sizes),
        Stored::Foreign(name) => {
            let dtype = serde_json::from_value(name.as_str().into());
            Ok((
                dtype.map_err(io::Error::from).map_err(write_failure)?,
                dtype::shape(&record.sizes),
            ))
        }
    }
}

/// The same input always gives the same bytes, which the crate's hash maps would not.
fn header(entries: &[(&str, Entry)], options: &SaveOptions) -> serde_json::Result<Vec<u8>> {
    let mut text = Vec::new();
    let mut serializer = serde_json::Serializer::new(&mut text);
    let mut object = serializer.serialize_map(None)?;
    if let Some(metadata) = &options.metadata {
        object.serialize_entry(METADATA_KEY, metadata)?;
    }
    entries.iter().try_for_each(|(name, entry)| object.serialize_entry(name, entry))?;
    object.end()?;
    // With the eight bytes of the length, the data then starts on a cache line.
    text.resize((8 + text.len()).next_multiple_of(64) - 8, b' ');
    Ok(text)
}
