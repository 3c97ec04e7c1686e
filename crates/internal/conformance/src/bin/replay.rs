//! Reads cases on standard input, and prints what each step observes. See `FORMAT.md`.
#![forbid(unsafe_code)]

use std::error::Error;
use std::io::{self, BufRead, BufWriter, Write};
use std::process::ExitCode;

use aten_native::{Device, ScalarType, Tensor};
use serde_json::{Value, json};

fn main() -> ExitCode {
    let arguments: Vec<_> = std::env::args_os().skip(1).collect();
    let device = match &arguments[..] {
        [] => Some(Device::CPU),
        [flag, name] if flag == "--device" => name.to_str().and_then(|name| name.parse().ok()),
        _ => None,
    };
    let Some(device) = device else {
        eprintln!("usage: replay [--device cpu|cuda|cuda:INDEX] < CASES.jsonl");
        return ExitCode::from(2);
    };
    match answer_all(device) {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) => ExitCode::FAILURE,
        Err(error) => {
            eprintln!("replay: {error}");
            ExitCode::FAILURE
        }
    }
}

/// Whether every case got an answer. One that does not is reported, and the rest go on.
fn answer_all(device: Device) -> Result<bool, Box<dyn Error>> {
    // An absent device is one error, not a refusal of every step.
    Tensor::zeros([1], ScalarType::Byte, device)?;
    let mut output = BufWriter::new(io::stdout().lock());
    let mut is_complete = true;
    for (number, line) in (1..).zip(io::stdin().lock().lines()) {
        let line = line?;
        if line.trim().is_empty() {
            continue;
        }
        match answer(&line, device) {
            Ok(answer) => writeln!(output, "{answer}")?,
            Err(error) => {
                eprintln!("replay: line {number}: {error}");
                is_complete = false;
            }
        }
        output.flush()?;
    }
    Ok(is_complete)
}

fn answer(line: &str, device: Device) -> Result<Value, Box<dyn Error>> {
    let case: Value = serde_json::from_str(line)?;
    Ok(json!({"id": case["id"], "got": conformance::replay(&case, device)?}))
}
