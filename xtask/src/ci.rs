//! Every check that a change must pass.

use anyhow::Result;
use xshell::{Shell, cmd};

pub fn run(shell: &Shell) -> Result<()> {
    crate::ptx::run(shell, &crate::ptx::Options { check: true })?;
    cmd!(shell, "cargo fmt --all --check").run()?;
    for apart in ["fuzz", "rivals"] {
        cmd!(shell, "cargo fmt --check --manifest-path crates/internal/{apart}/Cargo.toml")
            .run()?;
    }
    cmd!(shell, "cargo clippy --workspace --all-targets -- -D warnings").run()?;
    clippy_apart(shell, "fuzz")?;
    cmd!(shell, "cargo test --workspace").run()?;
    cmd!(shell, "cargo doc --workspace --no-deps --lib")
        .env("RUSTDOCFLAGS", "-D warnings")
        .run()?;
    let _offline = shell.push_env("SKIP_DOWNLOADS", "1");
    crate::interop::run(shell)?;
    crate::exported::check_schemas(shell)?;
    crate::python::lint(shell)?;
    Ok(())
}

/// Lints what needs large dependencies, which would not fit the time of [`run`].
pub fn lint_extras(shell: &Shell) -> Result<()> {
    cmd!(shell, "cargo clippy -p embed -p generate -p bench --all-features -- -D warnings")
        .run()?;
    clippy_apart(shell, "rivals")
}

/// Lints a crate that has a workspace of its own.
fn clippy_apart(shell: &Shell, name: &str) -> Result<()> {
    let build = crate::python::target_dir(shell);
    let manifest = format!("crates/internal/{name}/Cargo.toml");
    Ok(cmd!(shell, "cargo clippy --manifest-path {manifest} --target-dir {build} -- -D warnings")
        .run()?)
}
