//! The workspace's chores. Each has a module; `cargo xtask --help` lists them.
#![forbid(unsafe_code)]

mod arm;
mod bench;
mod ci;
mod exported;
mod fuzz;
mod gpu_bundle;
mod interop;
mod ptx;
mod python;
mod release;
mod sanitize;
mod standin;

use std::path::Path;

use anyhow::Result;
use clap::Parser;
use xshell::Shell;

/// The workspace's chores.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Run the tests for 64-bit Arm, under emulation.
    Arm {
        /// For the tests, such as a part of their names.
        #[arg(allow_hyphen_values = true, trailing_var_arg = true)]
        filters: Vec<String>,
    },
    /// Time this library beside libtorch, candle, ndarray, NumPy and memcpy.
    #[command(disable_help_flag = true)]
    Bench {
        #[arg(allow_hyphen_values = true, trailing_var_arg = true)]
        arguments: Vec<String>,
    },
    /// Run every check that a change must pass.
    Ci,
    /// Check or time `aten` on programs that PyTorch exports.
    Exported(exported::Options),
    /// Exchange tensors and files with real PyTorch and NumPy.
    Interop,
    /// Run clippy on the code that needs the Hub or the peers.
    LintExtras,
    /// Package the published crates, and use them from outside the checkout.
    Package,
    /// Check that the API is compatible with that of a commit.
    Semver {
        /// The commit, branch or tag.
        revision: String,
    },
    /// Run ruff and mypy on the Python files.
    PythonLint,
    /// Build a folder that checks and times the library on a GPU machine.
    GpuBundle,
    /// Compile the CUDA kernels to PTX, and assemble that for several GPUs.
    Ptx(ptx::Options),
    /// Fuzz the operators and the parsers under AddressSanitizer.
    Fuzz(fuzz::Options),
    /// Look for races and memory faults with loom, ThreadSanitizer and AddressSanitizer.
    Sanitize(sanitize::Options),
    /// Run a command with the stand-in as its CUDA driver.
    Standin(standin::Options),
}

fn main() -> Result<()> {
    let shell = Shell::new()?;
    shell.change_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join(".."));
    match Task::parse() {
        Task::Arm { filters } => arm::run(&shell, &filters),
        Task::Bench { arguments } => bench::run(&shell, &arguments),
        Task::Ci => ci::run(&shell),
        Task::Exported(options) => exported::run(&shell, &options),
        Task::Interop => interop::run(&shell),
        Task::LintExtras => ci::lint_extras(&shell),
        Task::Package => release::package(&shell),
        Task::Semver { revision } => release::semver(&shell, &revision),
        Task::PythonLint => python::lint(&shell),
        Task::GpuBundle => gpu_bundle::run(&shell),
        Task::Ptx(options) => ptx::run(&shell, &options),
        Task::Fuzz(options) => fuzz::run(&shell, &options),
        Task::Sanitize(options) => sanitize::run(&shell, &options),
        Task::Standin(options) => standin::run(&shell, &options),
    }
}
