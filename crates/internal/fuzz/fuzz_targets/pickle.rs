//! The pickle of a checkpoint. An input is a list of edits to a fixture's pickle, which is then put
//! back beside its storages: a mutated archive would fail its checksum and never be interpreted.
#![no_main]

use std::io::{Cursor, Read, Write};

use fuzz::{Edit, fixtures};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

libfuzzer_sys::fuzz_target!(|input: (u8, Vec<Edit<'_>>)| {
    let (choice, edits) = input;
    let fixtures = fixtures!(
        "good/bare.pt",
        "good/big_endian.pt",
        "good/dtypes.pt",
        "good/module.pt",
        "good/nested.pt",
        "good/objects2.pt",
        "good/objects5.pt",
        "good/script.pt",
        "good/training1.ckpt",
        "good/training4.ckpt",
        "good/views.pt",
        "mixed/entries.pt"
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
        if name.ends_with("data.pkl") {
            fuzz::apply(&edits, &mut bytes);
        }
        edited.start_file(name, stored).unwrap();
        edited.write_all(&bytes).unwrap();
    }
    fuzz::read_file("input.pt", edited.finish().unwrap().get_ref());
});
