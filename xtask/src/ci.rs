//! Every check that a change must pass.

use anyhow::Result;
use xshell::{Shell, cmd};

pub fn run(shell: &Shell) -> Result<()> {
    cmd!(shell, "cargo fmt --all --check").run()?;
    for apart in ["fuzz", "rivals"] {
        cmd!(shell, "cargo fmt --check --manifest-path crates/internal/{apart}/Cargo.toml")
            .run()?;
    }
    cmd!(shell, "cargo clippy --workspace --all-targets -- -D warnings").run()?;
    cmd!(shell, "cargo test --workspace").run()?;
    cmd!(shell, "cargo doc --workspace --no-deps --lib")
        .env("RUSTDOCFLAGS", "-D warnings")
        .run()?;
    if cfg!(target_os = "linux") {
        crate::ptx::run(shell, &crate::ptx::Options { check: true })?;
    }
    let _offline = shell.push_env("SKIP_DOWNLOADS", "1");
    crate::interop::run(shell)?;
    crate::exported::check_schemas(shell)?;
    crate::python::lint(shell)?;
    Ok(())
}
