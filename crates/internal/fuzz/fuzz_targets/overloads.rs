//! One call of any overload in the registry, with arguments that are made from its schema.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| programs::call(bytes));
