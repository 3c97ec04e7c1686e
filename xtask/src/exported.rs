//! Checks and times `aten` on programs that PyTorch exports. The scripts are in `xtask/exported`.

use std::env::consts::EXE_SUFFIX;

use anyhow::Result;
use xshell::{Shell, cmd};

use crate::python;

/// What PyTorch's operator samples and ONNX Runtime need, beyond transformers.
const PACKAGES: [&str; 5] = ["expecttest", "hypothesis", "onnx", "onnxruntime", "onnxscript"];

#[derive(Clone, Copy, clap::ValueEnum)]
enum Script {
    /// Compare results with PyTorch's, in the suite `operators`, `architectures` or `forms`.
    Check,
    /// Time operators and published models beside PyTorch and ONNX Runtime.
    Race,
    /// Race on one thread and on two, with candle and rten too, and rewrite docs/performance.md.
    Figures,
    /// Try the limits of archives under caps on memory and time, and time the load of large graphs.
    Limits,
    /// Write the schemas of the declared overloads, as PyTorch has them.
    Schemas,
    /// Write the archives that `cargo test` runs.
    Fixtures,
}

#[derive(clap::Args)]
pub struct Options {
    script: Script,
    /// For the script; `-- --help` lists them.
    #[arg(allow_hyphen_values = true, trailing_var_arg = true)]
    arguments: Vec<String>,
}

pub fn run(shell: &Shell, Options { script, arguments }: &Options) -> Result<()> {
    let python = python::with_packages(shell, &[&["transformers"][..], &PACKAGES].concat())?;
    let (name, runs_aten) = match script {
        Script::Check => ("check", true),
        Script::Race => ("race", true),
        Script::Figures => ("figures", true),
        Script::Limits => ("limits", true),
        Script::Schemas => ("schemas", false),
        Script::Fixtures => ("fixtures", false),
    };
    let mut command = cmd!(shell, "{python} -B xtask/exported/{name}.py {arguments...}");
    if runs_aten {
        cmd!(shell, "cargo build --release -p aten-cli").run()?;
        let aten = python::target_dir(shell).join(format!("release/aten{EXE_SUFFIX}"));
        command = command.arg("--").arg(aten);
    }
    Ok(command.run()?)
}

/// Fails if a declared schema is not PyTorch's.
pub fn check_schemas(shell: &Shell) -> Result<()> {
    let python = python::with_torch(shell)?;
    Ok(cmd!(shell, "{python} -B xtask/exported/schemas.py --check").run()?)
}
