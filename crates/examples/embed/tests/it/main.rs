//! The program, run as users run it, on the model that `python/record_tiny_model.py` made.

mod checkpoints;
mod recorded;
mod refusals;
mod text_files;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use aten_native::Tensor;
use serde_json::Value;
use tempfile::TempDir;

const WIDTH: usize = 21;
const TEXTS: &str = include_str!("../tiny/texts.txt");

fn tiny(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/tiny").join(name)
}

/// What transformers gave for `TEXTS`.
fn recorded(name: &str) -> Vec<f32> {
    aten_interop::open(tiny("expected.safetensors")).unwrap().get(name).unwrap().to_vec().unwrap()
}

#[track_caller]
fn assert_close(found: &[f32], wanted: &[f32]) {
    assert_eq!(found.len(), wanted.len());
    for (index, (found, wanted)) in found.iter().zip(wanted).enumerate() {
        assert!((found - wanted).abs() <= 1e-6, "row {}: {found} is not {wanted}", index / WIDTH);
    }
}

/// A working folder with a copy of the model and the texts, for a test to change.
struct Folder(TempDir);

impl Folder {
    fn new() -> Self {
        let folder = Self(TempDir::new().unwrap());
        for name in ["config.json", "tokenizer.json", "model.safetensors", "texts.txt"] {
            fs::copy(tiny(name), folder.path(name)).unwrap();
        }
        folder
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn with_file(self, name: &str, bytes: impl AsRef<[u8]>) -> Self {
        fs::write(self.path(name), bytes).unwrap();
        self
    }

    fn with_json(self, name: &str, key: &str, value: impl Into<Value>) -> Self {
        let mut json: Value = serde_json::from_slice(&fs::read(self.path(name)).unwrap()).unwrap();
        json[key] = value.into();
        self.with_file(name, json.to_string())
    }

    fn with_config(self, key: &str, value: impl Into<Value>) -> Self {
        self.with_json("config.json", key, value)
    }

    fn with_weights(self, change: impl Fn(String, Tensor) -> (String, Tensor)) -> Self {
        let weights = aten_interop::open(tiny("model.safetensors")).unwrap().get_all().unwrap();
        let changed = weights.into_iter().map(|(name, weight)| change(name, weight));
        aten_interop::save(self.path("model.safetensors"), changed).unwrap();
        self
    }

    fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_embed"));
        command.current_dir(self.0.path()).args(arguments.split_whitespace());
        command
    }

    /// The standard output and error of a run that succeeds.
    #[track_caller]
    fn run(&self, arguments: &str) -> [String; 2] {
        let output = self.command(arguments).output().unwrap();
        let printed = [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
        assert!(output.status.success(), "{}", printed[1]);
        printed
    }

    #[track_caller]
    fn embed(&self, options: &str) -> Vec<f32> {
        self.run(&format!("--model . --out out.safetensors {options} texts.txt"));
        self.saved()
    }

    fn saved(&self) -> Vec<f32> {
        let file = aten_interop::open(self.path("out.safetensors")).unwrap();
        let matrix = file.get("embeddings").unwrap();
        assert_eq!(matrix.sizes().unwrap()[1..], [WIDTH as i64]);
        matrix.to_vec().unwrap()
    }
}
