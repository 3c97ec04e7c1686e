//! Programs of tensor operators, beside a naive model.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| programs::run(bytes));
