//! Programs of tensor operators, beside a naive model.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| programs::run(bytes));

/// Programs ask for lists of absurd lengths, and expect an error rather than a report.
// SAFETY: only the sanitizer knows this name, and this is the signature that it calls.
#[unsafe(no_mangle)]
extern "C" fn __asan_default_options() -> *const std::ffi::c_char {
    c"allocator_may_return_null=1".as_ptr()
}
