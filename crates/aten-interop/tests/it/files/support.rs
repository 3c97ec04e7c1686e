use std::collections::BTreeMap;
use std::fs;
use std::io::{Cursor, Write};
use std::path::{Path, PathBuf};

use aten_interop::{Repack, Report, TensorFile, open, open_mapped};
use aten_native::{Device, Result, ScalarType, Tensor};
use zip::write::SimpleFileOptions;

pub fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(name)
}

pub fn map(path: &Path) -> Result<TensorFile> {
    // SAFETY: no test writes to a file while it has it mapped.
    unsafe { open_mapped(path) }
}

/// A temporary folder.
pub struct Scratch(tempfile::TempDir);

impl Scratch {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) -> PathBuf {
        fs::write(self.path(name), bytes).unwrap();
        self.path(name)
    }

    pub fn copy(&self, from: &str, name: &str) -> PathBuf {
        self.write(name, fs::read(fixture(from)).unwrap())
    }

    pub fn all(&self, name: &str) -> BTreeMap<String, Tensor> {
        open(self.path(name)).unwrap().get_all().unwrap()
    }

    pub fn repack(&self, recipe: Repack, input: &str, output: &str) -> Result<Report> {
        recipe.run(map(&self.path(input))?, self.path(output), |_| {})
    }

    pub fn names(&self) -> Vec<String> {
        let entries = fs::read_dir(&self.0).unwrap();
        let mut names: Vec<_> =
            entries.map(|it| it.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }
}

/// 0, 1, 2 and so on, as `f32`.
pub fn count(sizes: &[i64]) -> Tensor {
    let values = (0..sizes.iter().product()).map(|index: i64| index as f32).collect::<Vec<_>>();
    Tensor::from_vec(values, sizes).unwrap()
}

/// The bytes of the elements, in row-major order.
pub fn bytes_of(tensor: &Tensor) -> Vec<u8> {
    let copy = Tensor::empty(tensor.sizes().unwrap(), tensor.dtype(), Device::CPU).unwrap();
    copy.copy_(tensor).unwrap();
    copy.view([tensor.numel().unwrap()])
        .unwrap()
        .view_dtype(ScalarType::Byte)
        .unwrap()
        .to_vec()
        .unwrap()
}

pub fn names(file: &TensorFile) -> Vec<&str> {
    file.tensors().iter().map(|info| info.name()).collect()
}

#[track_caller]
pub fn assert_mentions<T>(result: Result<T>, words: &[&str]) {
    let message = result.err().unwrap_or_else(|| panic!("no refusal with {words:?}")).to_string();
    assert!(words.iter().all(|word| message.contains(word)), "{message:?} lacks one of {words:?}");
}

/// Reading and mapping the file both fail, with a message that names it and has `cause`.
#[track_caller]
pub fn assert_refused(path: &Path, cause: &str) {
    for file in [open(path), map(path)] {
        assert_mentions(file.and_then(|file| file.get_all()), &[path.to_str().unwrap(), cause]);
    }
}

pub fn zip_of(members: &[(&str, &[u8])], method: zip::CompressionMethod) -> Vec<u8> {
    let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, bytes) in members {
        zip.start_file(name, SimpleFileOptions::default().compression_method(method)).unwrap();
        zip.write_all(bytes).unwrap();
    }
    zip.finish().unwrap().into_inner()
}

pub fn safetensors_of(header: &str, data: &[u8]) -> Vec<u8> {
    [&(header.len() as u64).to_le_bytes()[..], header.as_bytes(), data].concat()
}

pub fn position_of(needle: &[u8], haystack: &[u8]) -> usize {
    haystack.windows(needle.len()).position(|window| window == needle).unwrap()
}
