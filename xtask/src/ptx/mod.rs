//! Keeps the committed PTX in step with the `.cu` files. Compiling needs Linux, Python and pip,
//! and neither a GPU nor a CUDA toolkit. Checking needs none of them.

mod seal;

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use xshell::{Shell, cmd};

use seal::Seal;

/// Each `NAME.cu` in these has its `NAME.ptx` beside it.
const KERNEL_FOLDERS: [&str; 2] = ["crates/thc-cuda/kernels", "crates/examples/own-kernel/kernels"];
/// This NVRTC writes PTX 7.8, which every driver since CUDA 11.8 accepts.
const NVRTC: &str = "nvidia-cuda-nvrtc-cu11==11.8.89";
const FLAGS: [&str; 2] = ["--gpu-architecture=compute_50", "--std=c++17"];
const DRIVER: &str = "xtask/nvrtc.py";
/// CUDA 13 no longer assembles for sm_50, so that takes an older assembler.
const ASSEMBLERS: [(&str, &str, &[&str]); 2] = [
    ("nvidia-cuda-nvcc-cu11==11.8.89", "nvidia/cuda_nvcc/bin/ptxas", &["sm_50"]),
    ("nvidia-cuda-nvcc==13.0.88", "nvidia/cu13/bin/ptxas", &["sm_80", "sm_90", "sm_120"]),
];

#[derive(clap::Args)]
pub struct Options {
    /// Write and assemble nothing, and fail if the committed PTX is stale.
    #[arg(long)]
    pub check: bool,
}

pub fn run(shell: &Shell, options: &Options) -> Result<()> {
    let compiler = format!("{NVRTC} {FLAGS:?}\n{}", shell.read_file(DRIVER)?);
    for folder in KERNEL_FOLDERS {
        for source in shell.read_dir(folder)? {
            if source.extension().is_none_or(|extension| extension != "cu") {
                continue;
            }
            let (seal, path) = (Seal::new(&compiler, &source)?, source.with_extension("ptx"));
            let name = Path::new(folder).join(path.file_name().unwrap_or_default());
            if !shell.read_file(&path).is_ok_and(|committed| seal.is_on(&committed)) {
                ensure!(!options.check, "{} is stale; run `cargo xtask ptx`", name.display());
                shell.write_file(&path, seal.put_on(&compile(shell, &source)?))?;
            }
            if !options.check {
                assemble(shell, &name)?;
            }
        }
    }
    Ok(())
}

fn compile(shell: &Shell, source: &Path) -> Result<String> {
    let nvrtc = install(shell, NVRTC)?.join("nvidia/cuda_nvrtc/lib");
    let ptx = cmd!(shell, "python3 {DRIVER} {nvrtc} {source} {FLAGS...}").read()?;
    Ok(ptx.trim_end().to_owned() + "\n")
}

/// Fails if an assembler refuses the file, or a kernel keeps anything in slow local memory.
fn assemble(shell: &Shell, ptx: &Path) -> Result<()> {
    let mut strict = vec!["--warn-on-spills", "--warning-as-error"];
    // NVIDIA's sine and cosine have a table on the stack, for huge arguments alone.
    strict.extend((!ptx.ends_with("pointwise.ptx")).then_some("--warn-on-local-memory-usage"));
    for (package, program, architectures) in ASSEMBLERS {
        let ptxas = install(shell, package)?.join(program);
        for architecture in architectures {
            let output = ptxas.with_file_name("discarded.cubin");
            let strict = &strict;
            cmd!(shell, "{ptxas} {strict...} -arch {architecture} {ptx} -o {output}")
                .quiet()
                .run()?;
            println!("{} assembles for {architecture}, with no spills", ptx.display());
        }
    }
    Ok(())
}

/// The folder that holds a Python package, which is fetched once.
fn install(shell: &Shell, package: &str) -> Result<PathBuf> {
    ensure!(cfg!(target_os = "linux"), "the kernels are compiled on Linux only");
    let folder =
        crate::python::target_dir(shell).join("cuda-tools").join(package.replace("==", "-"));
    let complete = folder.join("installed");
    if !complete.exists() {
        shell.remove_path(&folder)?;
        cmd!(shell, "python3 -m pip install --quiet --no-deps --target {folder} {package}")
            .run()?;
        shell.write_file(complete, "")?;
    }
    Ok(folder)
}
