//! Runs a command with the stand-in as its CUDA driver.

use std::env;
use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};
use xshell::{Shell, cmd};

#[derive(clap::Args)]
pub struct Options {
    /// The program and its arguments. It gets this process's folder, input and output.
    #[arg(required = true, trailing_var_arg = true, allow_hyphen_values = true)]
    command: Vec<OsString>,
}

pub fn run(shell: &Shell, options: &Options) -> Result<()> {
    let folder = PathBuf::from(cmd!(shell, "cargo run --quiet --package cuda-standin").read()?);
    let inherited = env::var_os("LD_LIBRARY_PATH");
    let path = [folder].into_iter().chain(inherited.iter().flat_map(env::split_paths));
    let (program, arguments) = options.command.split_first().context("no command is given")?;
    let mut command = Command::new(program);
    command.args(arguments).env("LD_LIBRARY_PATH", env::join_paths(path)?);
    Err(become_process(command)).with_context(|| format!("cannot run {}", program.display()))
}

/// Replacing this process passes on signals as well as the exit status.
#[cfg(unix)]
fn become_process(mut command: Command) -> std::io::Error {
    std::os::unix::process::CommandExt::exec(&mut command)
}

#[cfg(not(unix))]
fn become_process(_: Command) -> std::io::Error {
    std::io::ErrorKind::Unsupported.into()
}
