//! The benchmark. Its runner is in Python, beside the PyTorch that it builds against.

use anyhow::Result;
use xshell::{Shell, cmd};

pub fn run(shell: &Shell, arguments: &[String]) -> Result<()> {
    let python = crate::python::with_torch(shell)?;
    Ok(cmd!(shell, "{python} crates/internal/bench/runner/run.py {arguments...}").quiet().run()?)
}
