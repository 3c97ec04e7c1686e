use std::path::{Path, PathBuf};

use aten_export::{Program, Result, ScalarType, Tensor};
use tempfile::NamedTempFile;

use crate::edits::{Members, unzip, zip};

/// `cargo xtask exported fixtures` writes these.
pub fn archive(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/archives/{name}.pt2"))
}

/// The inputs that were recorded with an archive, and PyTorch's results.
pub fn recorded(name: &str) -> (Vec<(String, Tensor)>, Vec<Tensor>) {
    let mut tensors =
        aten_interop::open(archive(name).with_extension("safetensors")).unwrap().get_all().unwrap();
    let results = (0..).map_while(|index| tensors.remove(&index.to_string())).collect();
    (tensors.into_iter().collect(), results)
}

pub fn assert_close(found: &[Tensor], wanted: &[Tensor], what: &str) {
    assert_eq!(found.len(), wanted.len(), "{what}");
    for (found, wanted) in found.iter().zip(wanted) {
        assert_eq!(
            (found.dtype(), found.sizes().unwrap()),
            (wanted.dtype(), wanted.sizes().unwrap()),
            "{what}"
        );
        let tolerance = if wanted.dtype() == ScalarType::BFloat16 { 5e-2 } else { 1e-4 };
        assert!(
            found.allclose_with(wanted, tolerance, tolerance, true).unwrap(),
            "{what}: {found} and not {wanted}"
        );
    }
}

pub fn members(name: &str) -> Members {
    unzip(&std::fs::read(archive(name)).unwrap())
}

pub fn zipped(members: &Members) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    std::fs::write(&file, zip(members)).unwrap();
    file
}

/// Loads an archive, with these replacements in the text of its graph.
pub fn edited(name: &str, replacements: &[(&str, &str)]) -> Result<Program> {
    let mut members = members(name);
    let graph = members.get_mut("models/model.json").unwrap();
    for (old, new) in replacements {
        let text = std::str::from_utf8(graph).unwrap();
        assert!(text.contains(old), "{old}");
        *graph = text.replace(old, new).into_bytes();
    }
    Program::load(zipped(&members).path())
}

/// A seeded source of choices.
pub struct Dice(pub u64);

impl Dice {
    pub fn below(&mut self, bound: usize) -> usize {
        self.0 =
            self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (self.0 >> 33) as usize % bound
    }

    pub fn pick<T: Clone>(&mut self, items: &[T]) -> T {
        items[self.below(items.len())].clone()
    }
}
