//! Every stored case, judged as `compare.py` judges it.

use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};

use c10_core::Device;
use flate2::read::GzDecoder;
use serde_json::{Value, json};

/// Equality, except that an object may have more keys than are expected.
fn agrees(expected: &Value, got: &Value) -> bool {
    match (expected, got) {
        (Value::Array(expected), Value::Array(got)) => {
            expected.len() == got.len() && expected.iter().zip(got).all(|(a, b)| agrees(a, b))
        }
        (Value::Object(expected), Value::Object(got)) => {
            expected.get("error") == got.get("error")
                && expected.iter().all(|(key, a)| got.get(key).is_some_and(|b| agrees(a, b)))
        }
        _ => expected == got,
    }
}

/// What is wrong with the answer to `case`, if anything.
fn fault(mut case: Value, device: Device) -> Option<String> {
    let expected = case["expect"].take();
    let got = match conformance::replay(&case, device) {
        Ok(got) => got,
        Err(error) => return Some(format!("{}: {error}", case["id"])),
    };
    assert_eq!(expected.as_array().map(Vec::len), Some(got.len()));
    let index = (0..got.len()).find(|&index| !agrees(&expected[index], &got[index]))?;
    let (id, step) = (&case["id"], &case["steps"][index]);
    Some(format!(
        "{id}, step {index}: {step}\nexpected {}\n     got {}",
        expected[index], got[index]
    ))
}

fn replay_suite(suite: &str, count: usize, device: Device) {
    // Cargo runs tests in the package's folder, and the GPU bundle in its own.
    let path = format!("cases/{suite}.jsonl.gz");
    let lines = BufReader::new(GzDecoder::new(File::open(path).unwrap())).lines();
    let faults: Vec<_> = lines.map(|line| fault(line.unwrap().parse().unwrap(), device)).collect();
    assert_eq!(faults.len(), count);
    let faults: Vec<_> = faults.into_iter().flatten().collect();
    let shown = faults[..faults.len().min(5)].join("\n\n");
    assert!(faults.is_empty(), "{} of {count} cases fail, first:\n{shown}", faults.len());
}

macro_rules! suites {
    ($($test:ident: $suite:literal $count:literal,)+) => {$(
        #[test]
        fn $test() {
            replay_suite($suite, $count, Device::CPU);
        }
    )+};
}

suites! {
    cast: "cast" 2888,
    dense: "dense" 7000,
    geometry: "geometry" 12000,
    keyset: "keyset" 2000,
    nested: "nested" 3200,
    tensor_impl: "impl" 6000,
}

/// On a real device if there is one, and else on the stand-in driver.
#[cfg(feature = "cuda")]
mod on_cuda {
    fn replay_suite(suite: &str, count: usize) {
        if let Some(driver) = cuda_standin::install() {
            // Exact allocations let the stand-in check bounds. A real driver takes too long over
            // them.
            aten_native::cuda::set_memory_caching(matches!(driver, cuda_standin::Driver::Real));
            super::replay_suite(suite, count, c10_core::Device::CUDA);
        }
    }

    #[test]
    fn cast() {
        replay_suite("cast", 2888);
    }

    #[test]
    fn dense() {
        replay_suite("dense", 7000);
    }

    #[test]
    fn nested() {
        replay_suite("nested", 3200);
    }
}

#[test]
fn the_binary_answers_what_it_can_and_reports_the_rest() {
    let step = json!({"op": "storage_length", "sizes": [3], "strides": [2], "offset": 1});
    let good = json!({"id": "good", "suite": "geometry", "steps": [step]});
    let bad = json!({"id": "bad", "suite": "geometry", "steps": [{"op": "layout"}]});
    let mut command = Command::new(env!("CARGO_BIN_EXE_replay"));
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    writeln!(child.stdin.take().unwrap(), "{bad}\n\n{good}").unwrap();
    let output = child.wait_with_output().unwrap();
    let answer: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(answer, json!({"id": "good", "got": [{"length": 6}]}));
    assert!(String::from_utf8_lossy(&output.stderr).contains("line 1: step 0"));
    assert_eq!(output.status.code(), Some(1));
}
