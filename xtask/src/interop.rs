//! Exchanges tensors and files with real PyTorch, NumPy, safetensors and transformers.

use std::env::consts::{DLL_PREFIX, DLL_SUFFIX, EXE_SUFFIX};

use anyhow::Result;
use xshell::{Shell, cmd};

use crate::python;

pub fn run(shell: &Shell) -> Result<()> {
    let python = python::with_packages(shell, &["transformers"])?;
    cmd!(shell, "cargo build -p interop-probe -p aten-interop --lib --example repack").run()?;
    let built = python::target_dir(shell).join("debug");
    cmd!(shell, "{python} -m unittest discover --verbose -s crates/internal/interop-probe/python")
        .env("INTEROP_PROBE", built.join(format!("{DLL_PREFIX}interop_probe{DLL_SUFFIX}")))
        .env("REPACK", built.join(format!("examples/repack{EXE_SUFFIX}")))
        .env("HF_HUB_DISABLE_PROGRESS_BARS", "1")
        .run()?;
    Ok(())
}
