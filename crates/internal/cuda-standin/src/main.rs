//! Prints the folder that holds the stand-in, for `cargo xtask standin`.
#![forbid(unsafe_code)]

use std::process::ExitCode;

fn main() -> ExitCode {
    let Some(folder) = cuda_standin::folder() else {
        eprintln!("the stand-in driver is built on Linux only");
        return ExitCode::FAILURE;
    };
    println!("{}", folder.display());
    ExitCode::SUCCESS
}
