//! Builds a folder that checks and times the library on a GPU machine with no Rust and no network.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use xshell::{Shell, cmd};

const LARGEST_BYTES: u64 = 50_000_000;
/// The package, the cargo target in it, and its name in the bundle, as `run.sh` calls it.
const PROGRAMS: [(&str, &str, &str); 6] = [
    ("own-kernel", "own-kernel", "own-kernel"),
    ("cuda-checks", "cuda-bench", "cuda-bench"),
    ("cuda-checks", "it", "cuda-checks-tests"),
    ("thc-cuda", "it", "thc-cuda-tests"),
    ("interop-probe", "cuda", "interop-tests"),
    ("conformance", "it", "conformance-tests"),
];
const FILES: [(&str, &str); 5] = [
    ("crates/internal/cuda-checks/run.sh", ""),
    ("crates/internal/cuda-checks/torch_peer.py", ""),
    ("crates/internal/conformance/cases/cast.jsonl.gz", "cases"),
    ("crates/internal/conformance/cases/dense.jsonl.gz", "cases"),
    ("crates/internal/conformance/cases/nested.jsonl.gz", "cases"),
];

pub fn run(shell: &Shell) -> Result<()> {
    ensure!(cfg!(target_os = "linux"), "the bundle is built on Linux, for Linux");
    let built = build(shell)?;
    let bundle = crate::python::target_dir(shell).join("gpu-bundle");
    shell.remove_path(&bundle)?;

    let mut copies = Vec::new();
    for (package, target, name) in PROGRAMS {
        let (.., program) = built
            .iter()
            .find(|(folder, built, _)| folder.ends_with(package) && built == target)
            .with_context(|| format!("cargo did not build `{target}` of {package}"))?;
        copies.push((program.clone(), bundle.join("bin").join(name)));
    }
    for (file, folder) in FILES.map(|(file, folder)| (Path::new(file), folder)) {
        copies.push((file.into(), bundle.join(folder).join(file.file_name().unwrap_or_default())));
    }
    for archive in shell.read_dir("crates/aten-export/tests/archives")? {
        let to = bundle.join("archives").join(archive.file_name().unwrap_or_default());
        copies.push((archive, to));
    }
    for (from, to) in copies {
        shell.create_dir(to.parent().unwrap_or(&bundle))?;
        shell.copy_file(from, &to)?;
    }
    // Each program has all of the library in it.
    let programs = shell.read_dir(bundle.join("bin"))?;
    cmd!(shell, "strip {programs...}").quiet().run()?;
    cmd!(shell, "tar -C {bundle} --remove-files -czf {bundle}/bin.tar.gz bin").run()?;
    let usage = cmd!(shell, "du --summarize --bytes {bundle}").read()?;
    let bytes: u64 = usage.split_whitespace().next().context("`du` gave no size")?.parse()?;
    ensure!(
        bytes < LARGEST_BYTES,
        "the bundle has {bytes} bytes, over the limit of {LARGEST_BYTES}"
    );
    let (bundle, megabytes) = (bundle.canonicalize()?, bytes as f64 / 1e6);
    println!(
        "{} has {megabytes:.1} MB; copy it to the GPU machine and start run.sh",
        bundle.display()
    );
    Ok(())
}

/// Each program that was built: its package's folder, its target's name and its path.
fn build(shell: &Shell) -> Result<Vec<(PathBuf, String, PathBuf)>> {
    let packages = PROGRAMS.iter().flat_map(|&(package, ..)| ["--package", package]);
    let targets = ["--test", "it", "--test", "cuda", "--bin", "own-kernel", "--bin", "cuda-bench"];
    let format = "--message-format=json-render-diagnostics";
    let messages =
        cmd!(shell, "cargo build --release {packages...} {targets...} {format}").read()?;
    let program = |line: &str| {
        let message: serde_json::Value = line.parse().ok()?;
        let folder = Path::new(message["manifest_path"].as_str()?).parent()?;
        let (name, path) = (message["target"]["name"].as_str()?, message["executable"].as_str()?);
        Some((folder.into(), name.into(), path.into()))
    };
    Ok(messages.lines().filter_map(program).collect())
}
