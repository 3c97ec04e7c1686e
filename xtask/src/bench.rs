//! The benchmark. Its runner is in Python, beside the PyTorch that it builds against.

use anyhow::Result;
use xshell::{Shell, cmd};

use crate::python;

const LIBRARY: &str = "crates/internal/bench/runner/run.py";
const ENCODER: &str = "crates/examples/embed/python/compare_encoders.py";

pub fn run(shell: &Shell, arguments: &[String]) -> Result<()> {
    let (python, runner, arguments) = match arguments {
        [first, rest @ ..] if first == "embed" => {
            (python::with_packages(shell, &["transformers"])?, ENCODER, rest)
        }
        _ => (python::with_torch(shell)?, LIBRARY, arguments),
    };
    Ok(cmd!(shell, "{python} {runner} {arguments...}").quiet().run()?)
}
