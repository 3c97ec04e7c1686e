//! The bytes of a `.pt2` archive's members, and of the zip around them.
#![no_main]

use aten_export::LoadOptions;
use fuzz::exported::{ARCHIVES, try_out, zip};
use fuzz::{Edit, apply};

libfuzzer_sys::fuzz_target!(|input: (u8, u8, Vec<Edit<'_>>)| {
    let (archive, member, edits) = input;
    let mut members = ARCHIVES[usize::from(archive) % ARCHIVES.len()].clone();
    let member = usize::from(member) % (members.len() + 1);
    let is_inside = members.values_mut().nth(member).map(|it| apply(&edits, it)).is_some();
    let mut bytes = zip(&members);
    if !is_inside {
        apply(&edits, &mut bytes);
    }
    try_out(&bytes, &LoadOptions::new().as_exported(), |program| _ = program.sample_inputs());
});
