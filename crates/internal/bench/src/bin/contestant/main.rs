//! This library's contestant. It uses nothing but the public API.
#![forbid(unsafe_code)]

mod dense;
mod meta;
mod nested;
mod tensors;

use aten_native::Result;
use bench::{CopyCase, Ragged, Reading, serve};

fn run(name: &str) -> Result<Option<Reading>> {
    if let Some(case) = CopyCase::named(name) {
        return dense::copy(&case).map(Some);
    }
    if let Some((batch, op)) = Ragged::named(name) {
        return nested::run(&batch, op);
    }
    match name.split_once('.') {
        Some(("meta", op)) => meta::run(op),
        Some(("alloc", op)) => dense::alloc(op),
        _ => Ok(None),
    }
}

fn main() {
    if std::env::args().nth(1).is_some_and(|arg| arg == "--capability") {
        return println!("{}", aten_native::cpu::capability());
    }
    serve(aten_native::set_num_threads, |name| {
        run(name).unwrap_or_else(|error| {
            eprintln!("{name}: {error}");
            std::process::exit(1)
        })
    });
}
