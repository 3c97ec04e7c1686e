//! Programs of tensor operators, beside a naive model.
#![no_main]

// For the options that it gives the sanitizer.
use fuzz as _;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| programs::run(bytes));
