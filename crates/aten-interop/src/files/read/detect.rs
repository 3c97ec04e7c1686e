//! Tells the formats apart: by content, and where that is too damaged to say, by extension.

use std::sync::Arc;

use c10_core::{Result, bail};

use super::catalog::Catalog;
use super::source::{Access, Source, read_bytes};
use crate::files::{extension, has_checkpoint_extension, shards};

/// The number that `torch.save` once pickled first, in binary and as text.
const LEGACY_MAGIC: [&[u8]; 2] =
    [b"\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19", b"L119547037146038801333356"];

/// Kinds of file that are not read: where their mark is, the mark, and what to say.
const OTHER_KINDS: [(usize, &[u8], &str); 11] = [
    (
        257,
        b"ustar",
        "a tar archive; unpack it, or if it is in the tar format of PyTorch's first releases, load \
         it in Python and `torch.save` it again",
    ),
    (0, b"\x1f\x8b\x08", "compressed with gzip; unpack it first"),
    (0, b"BZh", "compressed with bzip2; unpack it first"),
    (0, b"\xfd7zXZ\0", "compressed with xz; unpack it first"),
    (0, b"\x28\xb5\x2f\xfd", "compressed with zstd; unpack it first"),
    (0, b"\x04\x22\x4d\x18", "compressed with LZ4; unpack it first"),
    (0, b"7z\xbc\xaf\x27\x1c", "a 7z archive; unpack it first"),
    (0, b"\x89HDF\r\n", "an HDF5 file, which is not read here"),
    (0, b"GGUF", "a GGUF file, which is not read here"),
    (4, b"PTMF", "a flatbuffer of PyTorch's mobile interpreter, which is not read here"),
    (4, b"ET12", "an ExecuTorch program, which is not read here"),
];

#[derive(Clone, Copy, PartialEq)]
enum Format {
    Safetensors,
    Index,
    Npy,
    LegacyCheckpoint,
    /// A checkpoint or a `.npz`, as its members will show.
    Zip,
}

/// Lists a file. `shard_access` is how to open the shards of an index; without it, an index is
/// refused.
pub fn read(source: &Arc<Source>, shard_access: Option<Access>) -> Result<Catalog> {
    match (detect(source)?, shard_access) {
        (Format::Index, Some(access)) => shards::read_index(source, access),
        (Format::Index, None) => bail!(Format, "it is an index, and cannot be a shard of another"),
        #[cfg(feature = "safetensors")]
        (Format::Safetensors, _) => crate::files::safetensors::read(source),
        #[cfg(not(feature = "safetensors"))]
        (Format::Safetensors, _) => needs("safetensors"),
        #[cfg(feature = "numpy")]
        (Format::Npy, _) => crate::files::numpy::read_npy(source),
        #[cfg(not(feature = "numpy"))]
        (Format::Npy, _) => needs("numpy"),
        #[cfg(feature = "checkpoint")]
        (Format::LegacyCheckpoint, _) => crate::files::checkpoint::read_legacy(source),
        #[cfg(not(feature = "checkpoint"))]
        (Format::LegacyCheckpoint, _) => needs("checkpoint"),
        (Format::Zip, _) => read_zip(source),
    }
}

/// Fails, with what the file is instead, unless it is of a format that is read here.
#[cfg(feature = "checkpoint")]
pub fn check_known(source: &Source) -> Result<()> {
    detect(source).map(drop)
}

#[cfg(not(all(feature = "checkpoint", feature = "numpy", feature = "safetensors")))]
fn needs(feature: &str) -> Result<Catalog> {
    bail!(Unsupported, "reading it needs the feature `{feature}` of aten-interop")
}

#[cfg(feature = "_zip")]
fn read_zip(source: &Arc<Source>) -> Result<Catalog> {
    let members = super::archive::members(source)?;
    let roots = |member: &'static str| {
        let roots = members.keys().filter_map(move |name| name.strip_suffix(member));
        roots.filter(|root| root.is_empty() || root.ends_with('/'))
    };
    let pickle_root = roots("data.pkl").min_by_key(|root| root.len());
    for (member, kind) in [
        ("archive_format", "a `.pt2` program, for `aten run` or the crate aten-export"),
        ("serialized_exported_program.json", "an archive of `torch.export`"),
        (".data/extern_modules", "an archive of `torch.package`"),
        ("model.json", "a TorchScript archive from before PyTorch 1.3"),
        ("model.weights.h5", "a Keras archive"),
    ] {
        let is_outermost = |root: &str| pickle_root.is_none_or(|other| root.len() < other.len());
        let has_arrays = || members.keys().any(|name| name.ends_with(".npy"));
        if roots(member).any(is_outermost) && !has_arrays() {
            bail!(
                Format,
                "it is {kind}, and not read here; for its tensors, save its `state_dict()` in Python"
            );
        }
    }
    match pickle_root {
        #[cfg(feature = "checkpoint")]
        Some(root) => crate::files::checkpoint::read_archive(source, &members, root),
        #[cfg(not(feature = "checkpoint"))]
        Some(_) => needs("checkpoint"),
        #[cfg(feature = "numpy")]
        None => crate::files::numpy::read_npz(&members),
        #[cfg(not(feature = "numpy"))]
        None => needs("numpy"),
    }
}

#[cfg(not(feature = "_zip"))]
fn read_zip(source: &Arc<Source>) -> Result<Catalog> {
    needs(if has_checkpoint_extension(source.path()) { "checkpoint" } else { "numpy" })
}

fn detect(source: &Source) -> Result<Format> {
    let start = read_bytes(source.reader_at(0), source.len().min(264))?;
    let head = &start[..start.len().min(64)];
    let text = head.strip_prefix("\u{feff}".as_bytes()).unwrap_or(head).trim_ascii_start();
    let has_magic = |magic: &&[u8]| head.windows(magic.len()).any(|window| window == *magic);
    let other_kind = OTHER_KINDS
        .iter()
        .find(|(at, mark, _)| start.get(*at..).is_some_and(|there| there.starts_with(mark)));
    Ok(match (head, &*extension(source.path()), other_kind) {
        ([], ..) => bail!(Format, "it is empty"),
        // First, because the length that starts this format can look like any short magic.
        ([_, _, _, _, 0, 0, 0, 0, b'{', ..], ..) => Format::Safetensors,
        ([b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..], ..) => Format::Zip,
        ([0x93, b'N', b'U', b'M', b'P', b'Y', ..], ..) => Format::Npy,
        _ if LEGACY_MAGIC.iter().any(has_magic) => Format::LegacyCheckpoint,
        _ if text.starts_with(b"version https://git-lfs") => {
            bail!(Format, "it is a Git LFS pointer, not the file itself; run `git lfs pull`")
        }
        _ if [b"<!doctype", &b"<html"[..]].iter().any(|tag| starts_loosely(text, tag)) => {
            bail!(Format, "it is an HTML page, not a tensor file; download the raw file")
        }
        (_, "json", _) if text.starts_with(b"{") => Format::Index,
        (.., Some((.., kind))) => bail!(Format, "it is {kind}"),
        (_, "safetensors", _) => Format::Safetensors,
        (_, "json", _) => Format::Index,
        (_, "npy", _) => Format::Npy,
        (
            [0x80, 2..=5, ..] | [b'(', b'd' | b'l', b'p', ..] | [b'}' | b']', b'q', 0 | 1, ..],
            ..,
        ) => {
            bail!(
                Format,
                "it is a bare pickle, which `torch.save` did not write; save it with that"
            )
        }
        ([b'P'] | [b'P', b'K', ..], ..) => Format::Zip,
        _ if text.starts_with(b"{") && !has_checkpoint_extension(source.path()) => Format::Index,
        (_, "onnx", _) => bail!(Format, "it is an ONNX model, which is not read here"),
        _ => bail!(Format, "it is not safetensors, an index, a PyTorch checkpoint, .npy or .npz"),
    })
}

fn starts_loosely(text: &[u8], prefix: &[u8]) -> bool {
    text.get(..prefix.len()).is_some_and(|start| start.eq_ignore_ascii_case(prefix))
}
