//! Tells the formats apart: by content, and where that is too damaged to say, by extension.

use std::sync::Arc;

use c10_core::{Result, bail};

use super::catalog::Catalog;
use super::source::{Access, Source, read_bytes};
use crate::files::extension;

/// The number that `torch.save` once pickled first, after its opcode and length.
const LEGACY_MAGIC: &[u8] = b"\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19";

#[derive(Clone, Copy, PartialEq)]
enum Format {
    Safetensors,
    Index,
    Npy,
    /// A checkpoint or a `.npz`, as its members will show.
    Zip,
}

/// Lists a file. `shard_access` is how to open the shards of an index; without it, an index is
/// refused.
pub fn read(source: &Arc<Source>, shard_access: Option<Access>) -> Result<Catalog> {
    let format = detect(source)?;
    let feature = match format {
        #[cfg(feature = "safetensors")]
        Format::Safetensors => return crate::files::safetensors::read(source),
        #[cfg(feature = "safetensors")]
        Format::Index => match shard_access {
            Some(access) => return crate::files::safetensors::read_index(source, access),
            None => bail!(Format, "it is an index, and cannot be a shard of another"),
        },
        #[cfg(not(feature = "safetensors"))]
        Format::Safetensors | Format::Index => "safetensors",
        #[cfg(feature = "numpy")]
        Format::Npy => return crate::files::numpy::read_npy(source),
        #[cfg(not(feature = "numpy"))]
        Format::Npy => "numpy",
        Format::Zip => match read_zip(source)? {
            Ok(catalog) => return Ok(catalog),
            Err(feature) => feature,
        },
    };
    bail!(Unsupported, "reading it needs the feature `{feature}` of aten-interop")
}

/// The catalog, or the feature that it would take.
#[cfg(feature = "_zip")]
fn read_zip(source: &Arc<Source>) -> Result<Result<Catalog, &'static str>> {
    let members = super::archive::members(source)?;
    let has_pickle = members.keys().any(|name| name.rsplit('/').next() == Some("data.pkl"));
    let has_arrays = members.keys().any(|name| name.ends_with(".npy"));
    if has_pickle || has_checkpoint_extension(source) && !has_arrays {
        #[cfg(feature = "checkpoint")]
        return crate::files::checkpoint::read(source, &members).map(Ok);
        #[cfg(not(feature = "checkpoint"))]
        return Ok(Err("checkpoint"));
    }
    #[cfg(feature = "numpy")]
    return crate::files::numpy::read_npz(&members).map(Ok);
    #[cfg(not(feature = "numpy"))]
    return Ok(Err("numpy"));
}

#[cfg(not(feature = "_zip"))]
fn read_zip(source: &Arc<Source>) -> Result<Result<Catalog, &'static str>> {
    Ok(Err(if has_checkpoint_extension(source) { "checkpoint" } else { "numpy" }))
}

fn has_checkpoint_extension(source: &Source) -> bool {
    matches!(&*extension(source.path()), "pt" | "pth" | "bin" | "ckpt")
}

fn detect(source: &Source) -> Result<Format> {
    let head = read_bytes(source.reader_at(0), source.len().min(64))?;
    let text = head.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&head).trim_ascii_start();
    let is_legacy = || head.windows(LEGACY_MAGIC.len()).any(|window| window == LEGACY_MAGIC);
    Ok(match (&head[..], &*extension(source.path())) {
        ([], _) => bail!(Format, "it is empty"),
        // First, because the length that starts this format can look like any short magic.
        ([_, _, _, _, 0, 0, 0, 0, b'{', ..], _) => Format::Safetensors,
        ([b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..], _) => Format::Zip,
        ([0x93, b'N', b'U', b'M', b'P', b'Y', ..], _) => Format::Npy,
        _ if text.starts_with(b"version https://git-lfs") => {
            bail!(Format, "it is a Git LFS pointer, not the file itself; run `git lfs pull`")
        }
        _ if is_legacy() => bail!(
            Format,
            "it is in the legacy format that PyTorch wrote before 1.6 (pre-1.6, not a zip); \
             load it and `torch.save` it again with a current PyTorch"
        ),
        _ if [b"<!doctype", &b"<html"[..]].iter().any(|tag| starts_loosely(text, tag)) => {
            bail!(Format, "it is an HTML page, not a tensor file; download the raw file")
        }
        ([0x1f, 0x8b, 8, ..], _) => bail!(Format, "it is compressed with gzip; unpack it first"),
        (_, "safetensors") => Format::Safetensors,
        (_, "json") => Format::Index,
        (_, "npy") => Format::Npy,
        ([0x80, 2..=5, ..], _) => {
            bail!(Format, "it is a bare pickle, not the zip archive that `torch.save` writes")
        }
        (_, "npz") => Format::Zip,
        _ if has_checkpoint_extension(source) => Format::Zip,
        _ if text.starts_with(b"{") => Format::Index,
        _ => bail!(Format, "it is not safetensors, an index, a PyTorch checkpoint, .npy or .npz"),
    })
}

fn starts_loosely(text: &[u8], prefix: &[u8]) -> bool {
    text.get(..prefix.len()).is_some_and(|start| start.eq_ignore_ascii_case(prefix))
}
