//! How much a file may ask of the reader. docs/interop.md lists these for users.

use c10_core::{Result, ensure};

/// Named tensors in one file or index.
pub const TENSORS: usize = 1_000_000;
/// Values of all kinds that `repack` names in one checkpoint.
pub const VALUES: u64 = 4 * TENSORS as u64;
/// Members of a zip archive.
pub const MEMBERS: usize = 2 * TENSORS;
/// Shards of an index. Each stays open.
pub const SHARDS: usize = 10_000;
/// Bytes of a safetensors header or an index. It is the safetensors format's own limit.
pub const JSON_BYTES: u64 = 100_000_000;
/// Bytes of a `.npy` header.
pub const NPY_HEADER_BYTES: u64 = 1 << 16;
/// Containers inside each other in a checkpoint.
pub const NESTING: usize = 256;
/// Instructions in a pickle. A tensor takes about 35.
pub const PICKLE_STEPS: usize = 50 * TENSORS;
/// Bytes of all tensor names together, once the keys of nested containers are joined.
pub const NAME_BYTES: u64 = 1 << 28;
/// Sizes of one nested tensor in a checkpoint: its components times their rank.
pub const NESTED_SIZES: u64 = 1 << 26;
/// How far data can inflate. No deflate stream exceeds it, so a greater claim is a lie.
pub const INFLATION: u64 = 1032;

/// Bytes of the pickle in a checkpoint of `file_bytes`, without the data of its arrays.
pub fn pickle_bytes(file_bytes: u64) -> u64 {
    file_bytes.saturating_mul(16).saturating_add(4 << 20).min(256 << 20)
}

/// Limits the bytes that the tensors of a checkpoint would fill if written out one by one. Zero
/// strides and shared storages let a few bytes describe any number.
pub fn check_expansion(bytes: u64, file_bytes: u64) -> Result<()> {
    let limit = file_bytes.saturating_mul(INFLATION).saturating_add(4 << 30);
    ensure!(
        bytes <= limit,
        Format,
        "its tensors expand to {bytes} bytes or more, above the limit of {limit} for its size"
    );
    Ok(())
}

pub fn check_tensor_count(count: u64) -> Result<()> {
    ensure!(count <= TENSORS as u64, Format, "it names more than the limit of {TENSORS} tensors");
    Ok(())
}
