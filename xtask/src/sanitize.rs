//! Looks for races and memory faults, with loom and the sanitizers.

use std::path::Path;

use anyhow::{Context, Result};
use xshell::{Cmd, Shell, cmd};

use crate::python::target_dir;

/// A CPU that lacks one of these runs its best in that one's place.
const KERNEL_SETS: [&str; 3] = ["default", "avx2", "avx512"];
const RUST_WITH_SOURCE: [&str; 2] = ["rust=1.95.0", "rust-src=1.95.0"];
/// Tests ask for absurd amounts of memory, and expect an error rather than a report.
pub const SANITIZER_OPTIONS: &str = "allocator_may_return_null=1";

#[derive(Clone, Copy, clap::ValueEnum)]
enum Check {
    /// The lease table, in every order of its threads' steps.
    Loom,
    /// The tests that use threads, under ThreadSanitizer.
    Thread,
    /// The tests of the core and of each set of CPU kernels, under AddressSanitizer.
    Address,
}

#[derive(clap::Args)]
pub struct Options {
    /// The checks to run.
    #[arg(default_values = ["loom", "thread", "address"])]
    checks: Vec<Check>,
    /// The toolchain that has the sanitizers.
    #[arg(long, default_value = "nightly")]
    toolchain: String,
}

pub fn run(shell: &Shell, options: &Options) -> Result<()> {
    options.checks.iter().try_for_each(|check| match check {
        Check::Loom => loom(shell),
        Check::Thread => thread(shell, &options.toolchain),
        Check::Address => address(shell, &options.toolchain),
    })
}

fn loom(shell: &Shell) -> Result<()> {
    let build = target_dir(shell).join("loom");
    Ok(cmd!(shell, "cargo test --target-dir {build} -p c10-core --lib model_checks")
        .env("RUSTFLAGS", "--cfg loom")
        .run()?)
}

/// `cargo test` on the crates with unsafe code for the CPU. Each sanitizer has its own build.
fn sanitized<'a>(shell: &'a Shell, toolchain: &str, name: &str, flags: &str) -> Result<Cmd<'a>> {
    let host = cmd!(shell, "rustc +{toolchain} --print host-tuple")
        .read()
        .with_context(|| format!("run `rustup toolchain install {toolchain}` first"))?;
    let build = target_dir(shell).join(name);
    // Naming the target keeps the flags away from build scripts and macros.
    Ok(cmd!(shell, "cargo +{toolchain} test --target {host} --target-dir {build}")
        .args(
            "--quiet --lib --test it -p c10-core -p aten-cpu -p aten-native -p aten-export -p programs".split(' '),
        )
        .env("RUSTFLAGS", flags)
        .env("TSAN_OPTIONS", format!("{SANITIZER_OPTIONS}:halt_on_error=1"))
        // Kernels, and the guards that tests forget, are leaked on purpose.
        .env("ASAN_OPTIONS", format!("{SANITIZER_OPTIONS}:detect_leaks=0")))
}

fn thread(shell: &Shell, toolchain: &str) -> Result<()> {
    let threaded = ["thread", "leases::", "guards", "copy::tests::layouts"];
    // The sanitizer must see the standard library's locks too.
    let toolchain = with_source(shell, toolchain)?;
    let test = sanitized(shell, &toolchain, "tsan", "-Zsanitizer=thread")?;
    Ok(test.env("RUSTC_BOOTSTRAP", "1").args(["-Zbuild-std", "--"]).args(threaded).run()?)
}

/// `toolchain` if it has the source of its standard library, else one that does, from conda-forge.
fn with_source(shell: &Shell, toolchain: &str) -> Result<String> {
    let has_source = |root: &Path| root.join("lib/rustlib/src/rust/library/Cargo.lock").exists();
    let root = cmd!(shell, "rustc +{toolchain} --print sysroot").quiet().read();
    if root.is_ok_and(|root| has_source(root.as_ref())) {
        return Ok(toolchain.to_owned());
    }
    let prefix = target_dir(shell).join("rust-with-source");
    if !has_source(&prefix) {
        cmd!(shell, "micromamba create -q -y -p {prefix} -c conda-forge {RUST_WITH_SOURCE...}")
            .run()
            .with_context(|| format!("run `rustup toolchain install {toolchain} -c rust-src`"))?;
    }
    Ok(prefix.canonicalize()?.display().to_string())
}

fn address(shell: &Shell, toolchain: &str) -> Result<()> {
    for (index, set) in KERNEL_SETS.into_iter().enumerate() {
        // These go through every set by themselves, or are slow and reach no other kernels.
        let once = ["--skip", "copy::tests", "--skip", "hostile"];
        sanitized(shell, toolchain, "asan", "-Zsanitizer=address --cfg asan")?
            .env("ATEN_CPU_CAPABILITY", set)
            .arg("--")
            .args(if index == 0 { &[] } else { &once[..] })
            .run()?;
    }
    Ok(())
}
