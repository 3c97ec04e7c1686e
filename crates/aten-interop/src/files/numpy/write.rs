//! Writes `.npy` and `.npz` files.

use std::collections::HashSet;

use c10_core::{Result, bail, ensure};

use super::header::Header;
use crate::files::descr;
use crate::files::errors::{Locate, Quoted};
use crate::files::read::archive::FINDER_FOLDER;
use crate::files::write::archive::{Member, write_archive};
use crate::files::write::atomic::AtomicFile;
use crate::files::write::record::{Form, Record, Stored};
use crate::files::write::stream::Streamer;
use crate::files::write::{SaveOptions, write_end_to_end};

const SUFFIX: &str = ".npy";

pub fn write_npy(
    output: &AtomicFile,
    records: &[&Record<'_>],
    options: &SaveOptions,
    streamer: &mut Streamer<'_>,
) -> Result<()> {
    let [record] = records else {
        bail!(InvalidArgument, "a .npy file holds one array, not {}; use .npz", records.len());
    };
    write_end_to_end(output, &header(record, options).in_tensor(&record.name)?, records, streamer)
}

pub fn write_npz(
    output: &AtomicFile,
    records: &[&Record<'_>],
    options: &SaveOptions,
    streamer: &mut Streamer<'_>,
) -> Result<()> {
    let (mut members, mut keys) = (Vec::new(), HashSet::new());
    for &record in records {
        let name = match record.dtype {
            Stored::Member => record.name.clone(),
            _ => record.name.clone() + SUFFIX,
        };
        let key = name.strip_suffix(SUFFIX).unwrap_or(&name).to_owned();
        let head = check_key(&key).and_then(|()| header(record, options)).in_tensor(&key)?;
        ensure!(keys.insert(key.clone()), InvalidArgument, "it would hold {} twice", Quoted(&key));
        members.push(Member { name, head, record: Some(record) });
    }
    write_archive(output, &members, options.compressed, streamer)
}

fn check_key(key: &str) -> Result<()> {
    let fault = match key {
        _ if key.contains('\0') => "NumPy ends a name at a NUL",
        _ if key.ends_with(SUFFIX) => "NumPy takes a name that ends in `.npy` for the one without",
        _ if key.starts_with(FINDER_FOLDER) => "readers pass over the folder `__MACOSX`",
        _ if key.len() + SUFFIX.len() > u16::MAX.into() => "a zip archive has no name this long",
        _ => return Ok(()),
    };
    bail!(InvalidArgument, "{fault}; rename it, or save it as .safetensors")
}

fn header(record: &Record<'_>, options: &SaveOptions) -> Result<Vec<u8>> {
    let descr = match &record.dtype {
        Stored::Known(dtype) => descr::format(*dtype, options.big_endian)?,
        Stored::Foreign(name) => bail!(Dtype, "NumPy has no dtype {name}; save it as .safetensors"),
        Stored::Member => return Ok(Vec::new()),
    };
    let fortran_order = matches!(record.form, Form::ColumnMajor);
    Ok(Header { descr, fortran_order, shape: record.sizes.clone() }.to_bytes())
}
