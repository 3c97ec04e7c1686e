//! Lists a safetensors file.

use std::collections::BTreeMap;
use std::sync::Arc;

use c10_core::{MAX_RANK, Result, Strided, bail, ensure};
use safetensors::tensor::TensorInfo as Entry;
use serde::de::{Error as _, MapAccess};

use super::{METADATA_KEY, dtype};
use crate::files::byte_order::swap_width;
use crate::files::errors::{Locate, Quoted};
use crate::files::json::{self, Entries};
use crate::files::limits;
use crate::files::read::blob::Blob;
use crate::files::read::catalog::{Catalog, Content, Raw, TensorInfo};
use crate::files::read::extent::Extent;
use crate::files::read::source::{Source, read_array};

#[derive(Default)]
struct Header {
    entries: Vec<(String, Entry)>,
    metadata: Option<BTreeMap<String, String>>,
}

impl Entries for Header {
    fn entry<'de, A: MapAccess<'de>>(&mut self, key: String, json: &mut A) -> Result<(), A::Error> {
        let at_key = |cause| A::Error::custom(format_args!("in {}, {cause}", Quoted(&key)));
        if key == METADATA_KEY {
            self.metadata = json.next_value().map_err(at_key)?;
            return Ok(());
        }
        let entry = json.next_value().map_err(at_key)?;
        self.entries.push((key, entry));
        json::refuse(limits::check_tensor_count(self.entries.len() as u64))
    }
}

pub fn read(source: &Arc<Source>) -> Result<Catalog> {
    let (len, limit) = (u64::from_le_bytes(read_array(source.reader_at(0))?), limits::JSON_BYTES);
    ensure!(
        len <= limit,
        Format,
        "it is damaged or not safetensors: a header of {len} bytes is above the limit of {limit}"
    );
    let mut header = Header::default();
    json::read_object(&Extent::new(source, 8, len)?.read_all(limit)?, "its header", &mut header)?;
    let Header { mut entries, metadata } = header;
    let data_start = 8 + len;

    // The format demands that the tensors cover the data exactly.
    entries.sort_by_key(|(_, entry)| entry.data_offsets);
    let mut data_len = 0;
    for (name, entry) in &entries {
        check_entry(entry, data_len).in_tensor(name)?;
        data_len = entry.data_offsets.1;
    }
    let end = Extent::new(source, data_start, data_len as u64)?.stored_range().end;
    let extra = source.len() - end;
    ensure!(extra == 0, Format, "it is damaged: {extra} bytes follow its last tensor");

    let mut catalog = Catalog { metadata, ..Catalog::default() };
    for (name, entry) in entries {
        let (start, end) = entry.data_offsets;
        let extent = Extent::new(source, data_start + start as u64, (end - start) as u64)?;
        let content = content(&mut catalog, &entry, extent).in_tensor(&name)?;
        catalog.tensors.push(TensorInfo::new(name, content));
    }
    Ok(catalog)
}

fn check_entry(entry: &Entry, expected_start: usize) -> Result<()> {
    let Entry { dtype, shape, data_offsets: (start, end) } = entry;
    let rank = shape.len();
    ensure!(rank <= MAX_RANK, Format, "its rank {rank} is above the limit of {MAX_RANK}");
    ensure!(
        *start == expected_start && start <= end,
        Format,
        "it is damaged: its offsets [{start}, {end}] should rise from {expected_start}, \
         or tensors overlap or leave a gap"
    );
    let bits = shape.iter().try_fold(dtype.bitsize() as u128, |bits, &size| {
        bits.checked_mul(i64::try_from(size).ok()? as u128)
    });
    if bits != Some((end - start) as u128 * 8) {
        bail!(Format, "it is damaged: shape {shape:?} of {dtype} is not {} bytes", end - start);
    }
    Ok(())
}

fn content(catalog: &mut Catalog, entry: &Entry, extent: Extent) -> Result<Content> {
    let shape: Vec<_> = entry.shape.iter().map(|&size| size as i64).collect();
    if let Some((dtype, sizes)) = dtype::to_ours(entry.dtype, &shape) {
        let mut blob = Blob::new(extent);
        blob.require_swap(swap_width(dtype, false))?;
        return Ok(Content::Dense(catalog.add_blob(blob, dtype, Strided::contiguous(&sizes)?)?));
    }
    let dtype = entry.dtype.to_string();
    let raw = Raw::Safetensors { dtype: dtype.clone(), bytes: catalog.add_bytes(extent)? };
    Ok(Content::of_foreign_dtype(&dtype, &shape, Some(raw)))
}
