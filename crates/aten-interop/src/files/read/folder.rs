//! Finds the weights in a model's folder.

use std::path::{Path, PathBuf};

use c10_core::{Result, bail, ensure};

/// What transformers looks for, in its order.
const NAMES: [&str; 4] = [
    "model.safetensors",
    "model.safetensors.index.json",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
];

/// `path` itself, unless it is a folder.
pub fn weights_at(path: &Path) -> Result<PathBuf> {
    if !path.is_dir() {
        return Ok(path.to_owned());
    }
    if let Some(found) = NAMES.iter().map(|name| path.join(name)).find(|file| file.is_file()) {
        return Ok(found);
    }
    ensure!(
        !path.join(".metadata").exists(),
        Format,
        "it is a folder of `torch.distributed.checkpoint`, which is not read here; in Python, \
         convert it with `dcp_to_torch_save`"
    );
    bail!(Io, "it is a folder with none of {}; name the tensor file inside it", NAMES.join(", "))
}
