//! The Python that has PyTorch, and the checks on the repository's Python files.

use std::env;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use xshell::{Shell, cmd};

const TORCH: &str = "2.14.1";
const TORCH_ENV: &str = "torch-env";
const LIBRARIES: [&str; 3] = ["numpy>=2.1", "safetensors>=0.8", "packaging"];
const LINTERS: [&str; 2] = ["ruff==0.17.8", "mypy==2.5.0"];

/// Where cargo builds, which is also where environments are kept.
pub fn target_dir(shell: &Shell) -> PathBuf {
    shell.current_dir().join(env::var_os("CARGO_TARGET_DIR").unwrap_or_else(|| "target".into()))
}

/// `TORCH_PYTHON`, or else a Python with PyTorch, NumPy and safetensors that is installed once.
pub fn with_torch(shell: &Shell) -> Result<PathBuf> {
    if let Some(python) = env::var_os("TORCH_PYTHON").filter(|python| !python.is_empty()) {
        return Ok(python.into());
    }
    let contents = format!("torch {TORCH} {LIBRARIES:?}");
    environment(shell, TORCH_ENV, &contents, |prefix| {
        if cmd!(shell, "micromamba --version").quiet().output().is_ok() {
            let packages = format!("python=3.13 pytorch-cpu={TORCH} numpy pip");
            let packages = packages.split(' ');
            cmd!(shell, "micromamba create -q -y -p {prefix} -c conda-forge {packages...}")
                .run()?;
        } else {
            let system = if cfg!(windows) { "python" } else { "python3" };
            cmd!(shell, "{system} -m venv {prefix}").run()?;
            // The second choice, because on Linux this wheel brings gigabytes of CUDA.
            pip_install(shell, prefix, &[&format!("torch=={TORCH}")])?;
        }
        pip_install(shell, prefix, &LIBRARIES)
    })
    .context("cannot install PyTorch; set TORCH_PYTHON to a Python with torch, numpy, safetensors")
}

/// Like [`with_torch`], with these packages too. An environment of the user's is never changed.
pub fn with_packages(shell: &Shell, packages: &[&str]) -> Result<PathBuf> {
    let python = with_torch(shell)?;
    let imports = format!("import {}", packages.join(", "));
    if cmd!(shell, "{python} -c {imports}").quiet().ignore_stderr().run().is_err() {
        let (prefix, names) = (target_dir(shell).join(TORCH_ENV), packages.join(" "));
        ensure!(python.starts_with(&prefix), "install {names} for {}", python.display());
        pip_install(shell, &prefix, packages)?;
    }
    Ok(python)
}

/// Runs ruff on every Python file in the repository, and mypy on those that are not tests.
pub fn lint(shell: &Shell) -> Result<()> {
    let python = with_torch(shell)?;
    // The linters get an environment of their own, so that the user's is never changed.
    let tools = environment(shell, "lint-env", &format!("{python:?} {LINTERS:?}"), |prefix| {
        cmd!(shell, "{python} -m venv {prefix}").run()?;
        pip_install(shell, prefix, &LINTERS)
    })?;
    let config = "xtask/pyproject.toml";
    let files = cmd!(shell, "{tools} -m ruff check --config {config} --show-files").read()?;
    let files = files.lines().filter(|file| file.ends_with(".py") && !is_test(file));
    cmd!(shell, "{tools} -m ruff check --config {config}").run()?;
    cmd!(shell, "{tools} -m ruff format --check --config {config}").run()?;
    // Two folders of scripts each have a module `workloads`.
    let (exported, others): (Vec<_>, Vec<_>) = files
        .partition(|it| Path::new(it).parent().is_some_and(|it| it.ends_with("xtask/exported")));
    for files in [[&exported[..], &["crates/internal/bench/runner/chart.py"]].concat(), others] {
        cmd!(
            shell,
            "{tools} -m mypy --config-file {config} --python-executable {python} {files...}"
        )
        .run()?;
    }
    Ok(())
}

fn is_test(file: &str) -> bool {
    Path::new(file).file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"test_"))
}

/// The Python of an environment, which `install` makes unless one with these `contents` is there.
fn environment(
    shell: &Shell,
    name: &str,
    contents: &str,
    install: impl FnOnce(&Path) -> Result<()>,
) -> Result<PathBuf> {
    let prefix = target_dir(shell).join(name);
    // Written last, so that an interrupted installation is begun again.
    let stamp = prefix.join("contents.txt");
    if !shell.read_file(&stamp).is_ok_and(|found| found == contents) {
        shell.remove_path(&prefix)?;
        install(&prefix)?;
        shell.write_file(stamp, contents)?;
    }
    python_in(&prefix)
}

fn python_in(prefix: &Path) -> Result<PathBuf> {
    let places = ["bin/python", "Scripts/python.exe", "python.exe"].map(|place| prefix.join(place));
    let python = places.into_iter().find(|python| python.exists());
    python.with_context(|| format!("{} has no Python; delete it", prefix.display()))
}

fn pip_install(shell: &Shell, prefix: &Path, arguments: &[&str]) -> Result<()> {
    let python = python_in(prefix)?;
    Ok(cmd!(shell, "{python} -m pip install --quiet {arguments...}").run()?)
}
