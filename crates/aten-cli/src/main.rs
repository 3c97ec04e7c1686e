//! The command `aten`.
#![forbid(unsafe_code)]

mod run;
mod show;

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;

/// Runs and shows the .pt2 archives of torch.export, without Python.
#[derive(Parser)]
#[command(name = "aten", version)]
enum Command {
    /// Run a program.
    Run(run::Options),
    /// Show a program's inputs, outputs and operators, or the tensors and values in any other file.
    Show {
        /// A .pt2 archive, safetensors, a checkpoint, .npy, .npz, or a model's folder.
        file: PathBuf,
    },
}

fn main() -> ExitCode {
    let out = &mut io::stdout().lock();
    let result = match Command::parse() {
        Command::Run(options) => run::run(&options, out),
        Command::Show { file } => show::show(&file, out),
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        // As when `head` has read enough.
        Err(error)
            if error
                .downcast_ref()
                .is_some_and(|it: &io::Error| it.kind() == io::ErrorKind::BrokenPipe) =>
        {
            ExitCode::SUCCESS
        }
        Err(error) => {
            _ = writeln!(io::stderr(), "aten: {error}");
            ExitCode::FAILURE
        }
    }
}
