//! Runs the tests of the CPU's crates for 64-bit Arm, under emulation, on the NEON kernels.

use anyhow::{Context, Result};
use xshell::{Shell, cmd};

use crate::python::target_dir;

const TARGET: &str = "aarch64-unknown-linux-gnu";
const TOOLS: [&str; 4] = [
    "rust=1.94.0",
    "rust-std-aarch64-unknown-linux-gnu=1.94.0",
    "gcc_impl_linux-aarch64=15.2.0",
    "sysroot_linux-aarch64=2.34",
];
/// Where that compiler keeps `libgcc_s`.
const RUNTIME: &str = "lib/gcc/aarch64-conda-linux-gnu/15.2.0";
const PACKAGES: &str = "c10-core aten-geometry aten-nested aten-cpu aten-native aten-interop \
                        aten-export conformance programs";

pub fn run(shell: &Shell, filters: &[String]) -> Result<()> {
    cmd!(shell, "qemu-aarch64 --version").quiet().read().context("install qemu-user first")?;
    let folder = std::path::absolute(target_dir(shell).join("arm"))?;
    let (tools, build) = (folder.join("tools"), folder.join("build"));
    if !tools.join("lib/rustlib").join(TARGET).exists() {
        cmd!(shell, "micromamba create -q -y -p {tools} -c conda-forge {TOOLS...}").run()?;
    }
    let packages = PACKAGES.split(' ').flat_map(|name| ["--package", name]);
    let setting = |name: &str| format!("CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_{name}");
    Ok(cmd!(shell, "cargo test --target {TARGET} --target-dir {build} {packages...}")
        .args(["--tests", "--no-fail-fast", "--"])
        // qemu can start neither a thread in a forked child nor another Arm program.
        .args(["--skip", "a_forked_child", "--skip", "the_binary_answers"])
        .args(filters)
        .env("RUSTC", tools.join("bin/rustc"))
        .env(setting("LINKER"), tools.join("bin/aarch64-conda-linux-gnu-gcc"))
        .env(setting("RUNNER"), "qemu-aarch64")
        .env("QEMU_LD_PREFIX", tools.join("aarch64-conda-linux-gnu/sysroot"))
        .env("QEMU_SET_ENV", format!("LD_LIBRARY_PATH={}", tools.join(RUNTIME).display()))
        // Code that is neither optimised nor native would take hours.
        .env("CARGO_PROFILE_DEV_OPT_LEVEL", "1")
        .env("CARGO_PROFILE_DEV_DEBUG", "false")
        .env("CARGO_INCREMENTAL", "0")
        .run()?)
}
