//! The pickle of a checkpoint. An input is a list of edits to a fixture's pickle, which is then put
//! back beside its storages: a mutated archive would fail its checksum and never be interpreted.
#![no_main]

use std::io::{Cursor, Read, Write};

use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

macro_rules! fixtures {
    ($($name:literal),+) => {
        [$(&include_bytes!(concat!("../../../aten-interop/tests/fixtures/good/", $name))[..]),+]
    };
}

/// A position, a number of bytes to remove there, and bytes to put in their place.
type Edit<'a> = (u16, u8, &'a [u8]);

libfuzzer_sys::fuzz_target!(|input: (u8, Vec<Edit<'_>>)| {
    let (choice, edits) = input;
    let fixtures = fixtures!(
        "bare.pt",
        "big_endian.pt",
        "dtypes.pt",
        "nested.pt",
        "training1.ckpt",
        "training4.ckpt",
        "views.pt"
    );
    let fixture = fixtures[usize::from(choice) % fixtures.len()];
    let mut original = ZipArchive::new(Cursor::new(fixture)).unwrap();
    let mut edited = ZipWriter::new(Cursor::new(Vec::new()));
    // As PyTorch does. Deflating would take most of each run.
    let stored = SimpleFileOptions::default().compression_method(CompressionMethod::Stored);
    for index in 0..original.len() {
        let mut member = original.by_index(index).unwrap();
        let (name, mut bytes) = (member.name().unwrap().into_owned(), Vec::new());
        member.read_to_end(&mut bytes).unwrap();
        for &(position, removed, inserted) in edits.iter().filter(|_| name.ends_with("data.pkl")) {
            let start = usize::from(position) % (bytes.len() + 1);
            let end = bytes.len().min(start + usize::from(removed));
            bytes.splice(start..end, inserted.iter().copied());
        }
        edited.start_file(name, stored).unwrap();
        edited.write_all(&bytes).unwrap();
    }
    fuzz::read_file("input.pt", edited.finish().unwrap().get_ref());
});
