//! One call of any overload in the registry, with arguments that are made from its schema.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| programs::call(bytes));

/// Calls ask for results of absurd sizes, and expect an error rather than a report.
// SAFETY: only the sanitizer knows this name, and this is the signature that it calls.
#[unsafe(no_mangle)]
extern "C" fn __asan_default_options() -> *const std::ffi::c_char {
    c"allocator_may_return_null=1".as_ptr()
}
