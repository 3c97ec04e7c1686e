//! Whole zip archives: checkpoints and `.npz` files.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| fuzz::read_file("input.pt", bytes));
