//! Ties PTX to what it was compiled from. Compiling again and comparing cannot do that: NVRTC's
//! output depends on the addresses of its allocations, even through the length of a path.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use sha2::{Digest, Sha256};

/// What a source may include. Each of these beside it counts, so no `#include` has to be parsed.
const HEADER_EXTENSIONS: [&str; 2] = ["cuh", "inc"];

/// The first line of a PTX file: a digest of the compiler, the sources and the rest of the file.
pub struct Seal(Sha256);

impl Seal {
    pub fn new(compiler: &str, source: &Path) -> Result<Self> {
        let folder = source.parent().context("a source is in a folder")?;
        let mut inputs = vec![source.to_owned()];
        for entry in fs::read_dir(folder)? {
            let path = entry?.path();
            if path.extension().is_some_and(|found| HEADER_EXTENSIONS.iter().any(|e| found == *e)) {
                inputs.push(path);
            }
        }
        inputs.sort();
        let mut digest = Sha256::new_with_prefix(Sha256::digest(compiler));
        for path in inputs {
            digest
                .update(Sha256::digest(path.strip_prefix(folder)?.as_os_str().as_encoded_bytes()));
            digest.update(Sha256::digest(fs::read(path)?));
        }
        Ok(Self(digest))
    }

    pub fn put_on(&self, ptx: &str) -> String {
        let digest = self.0.clone().chain_update(ptx).finalize();
        let digits: String = digest.iter().map(|byte| format!("{byte:02x}")).collect();
        format!("// Written by `cargo xtask ptx`: {digits}\n{ptx}")
    }

    pub fn is_on(&self, file: &str) -> bool {
        file.split_once('\n').is_some_and(|(_, ptx)| self.put_on(ptx) == file)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PTX: &str = ".version 7.8\nret;\n";

    /// The seal of `a.cu` in a new folder, after `changes` are written there.
    fn seal(compiler: &str, changes: &[(&str, &str)]) -> Seal {
        let folder = tempfile::tempdir().unwrap();
        let files = [("a.cu", "a"), ("b.cu", "b"), ("c.cuh", "c"), ("d.inc", "d")];
        for (name, text) in files.iter().chain(changes) {
            fs::write(folder.path().join(name), text).unwrap();
        }
        Seal::new(compiler, &folder.path().join("a.cu")).unwrap()
    }

    #[test]
    fn holds_in_another_folder_and_beside_other_kernels() {
        let file = seal("11.8", &[]).put_on(PTX);
        assert!(seal("11.8", &[("b.cu", "new"), ("a.ptx", &file)]).is_on(&file));
    }

    #[test]
    fn breaks_when_an_input_changes() {
        let file = seal("11.8", &[]).put_on(PTX);
        assert!(!seal("12.0", &[]).is_on(&file));
        for name in ["a.cu", "c.cuh", "d.inc", "e.cuh"] {
            assert!(!seal("11.8", &[(name, "new")]).is_on(&file), "{name}");
        }
    }

    #[test]
    fn breaks_when_the_ptx_is_edited() {
        let seal = seal("11.8", &[]);
        for file in [&seal.put_on(PTX).replace("ret", "exit"), PTX, ""] {
            assert!(!seal.is_on(file), "{file}");
        }
    }
}
