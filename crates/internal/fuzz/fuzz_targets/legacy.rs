//! Checkpoints from before PyTorch 1.6. An input is a list of edits to a fixture.
#![no_main]

use fuzz::{Edit, fixtures};

libfuzzer_sys::fuzz_target!(|input: (u8, Vec<Edit<'_>>)| {
    let (choice, edits) = input;
    let fixtures =
        fixtures!("good/legacy1.pth", "good/legacy2.pth", "good/legacy4.pth", "good/python2.pth");
    let mut bytes = fixtures[usize::from(choice) % fixtures.len()].to_vec();
    fuzz::apply(&edits, &mut bytes);
    fuzz::read_file("input.pth", &bytes);
});
