//! Files that are cut, changed at random, or something else altogether.

use std::fs;

use aten_interop::open;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

use super::support::*;

const SAMPLES: &[&str] = &[
    "dtypes.safetensors",
    "version1.npy",
    "stored.npz",
    "compressed.npz",
    "nested.pt",
    "deflated.pt",
    "legacy2.pth",
    "script.pt",
    "training4.ckpt",
    // It has no checksums, so that changes reach the pickle's interpreter.
    "unchecked.bin",
];

#[test]
fn a_cut_file_is_refused_when_it_is_opened() {
    let scratch = Scratch::new();
    for name in SAMPLES {
        let bytes = fs::read(fixture("good").join(name)).unwrap();
        for len in
            (1..12).chain((12..bytes.len()).step_by(bytes.len() / 20)).chain([bytes.len() - 1])
        {
            assert_mentions(open(scratch.write(name, &bytes[..len])), &[name]);
        }
    }
}

#[test]
fn what_was_saved_in_a_model_s_place_is_recognised() {
    let scratch = Scratch::new();
    let pointer = "version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n";
    for name in ["a.safetensors", "a.bin", "a.npz", "a.npy", "a.json"] {
        assert_refused(&scratch.write(name, pointer), "Git LFS pointer");
        assert_refused(&scratch.write(name, ""), "empty");
        assert_refused(&scratch.write(name, "\n<!DOCTYPE html>"), "HTML");
    }
    assert_refused(&scratch.write("a.pt", b"\x80\x04N."), "bare pickle");
    assert_refused(&scratch.write("a.txt", "hello"), "it is not safetensors");
    assert_refused(&scratch.path("absent.pt"), "cannot read it");
    assert_refused(&scratch.path(""), "folder");
}

#[test]
fn content_counts_for_more_than_the_extension() {
    let scratch = Scratch::new();
    for name in ["dtypes.safetensors", "stored.npz", "dtypes.pt"] {
        for disguise in ["a.bin", "a.safetensors", "a.NPZ", "a"] {
            let path = scratch.write(disguise, fs::read(fixture("good").join(name)).unwrap());
            assert!(open(path).unwrap().get("float32").is_ok(), "{name} as {disguise}");
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 400,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_changed_file_loads_or_is_named(
        name in select(SAMPLES),
        changes in prop::collection::vec(any::<(Index, u8)>(), 1..4),
    ) {
        let mut bytes = fs::read(fixture("good").join(name)).unwrap();
        changes.into_iter().for_each(|(index, byte)| *index.get_mut(&mut bytes) = byte);
        let scratch = Scratch::new();
        let path = scratch.write(name, bytes);
        let [read, mapped] = [open(&path), map(&path)].map(|file| file?.get_all());
        prop_assert_eq!(read.is_ok(), mapped.is_ok());
        prop_assert!(read.err().is_none_or(|error| error.to_string().contains(name)));
    }
}
