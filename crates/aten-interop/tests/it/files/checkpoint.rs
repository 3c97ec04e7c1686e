use std::path::PathBuf;

use aten_interop::{open, save};
use aten_native::{ErrorKind, MemoryFormat};
use zip::CompressionMethod::{Deflated, Stored};

use super::support::*;

const STORAGE: &[u8] = b"(\x8c\x07storagectorch\nFloatStorage\n\x8c\x010\x8c\x03cpuK\x04tQ";

/// A pickle that pushes a view of the storage of four floats. The parts are pickles too.
fn view(offset: &[u8], sizes: &[u8], strides: &[u8]) -> Vec<u8> {
    let call = b"ctorch._utils\n_rebuild_tensor_v2\n(";
    [call, STORAGE, offset, b"(", sizes, b"t(", strides, b"t\x89NtR"].concat()
}

fn tensor() -> Vec<u8> {
    view(b"K\x00", b"K\x04", b"K\x01")
}

fn checkpoint(scratch: &Scratch, pickle: &[&[u8]]) -> PathBuf {
    let pickle = [b"\x80\x02", &pickle.concat()[..], b"."].concat();
    scratch.write("x.pt", zip_of(&[("x/data.pkl", &pickle), ("x/data/0", &[0; 16])], Stored))
}

#[test]
fn tied_weights_and_views_share_one_storage_within_one_get_all() {
    let all = open(fixture("good/state_dict.pth")).unwrap().get_all().unwrap();
    all["0.weight"].fill_(7).unwrap();
    assert_eq!(all["3.weight"].to_vec::<f32>().unwrap(), [7.0; 10]);
    assert!(all["1.weight"].is_contiguous_in(MemoryFormat::ChannelsLast));

    let views = open(fixture("good/views.pt")).unwrap().get_all().unwrap();
    views["window"].fill_(-1).unwrap();
    assert_eq!(views["scalar"].to_vec::<f32>().unwrap(), [-1.0]);
}

#[test]
fn get_always_gives_the_file_s_values_and_keeps_nothing() {
    let scratch = Scratch::new();
    let qkv = count(&[3, 20_000]);
    let parts = ["q", "k", "v"].into_iter().zip(qkv.unbind(0).unwrap());
    save(scratch.path("qkv.pt"), parts).unwrap();
    let file = open(scratch.path("qkv.pt")).unwrap();
    let (first, all) = (file.get("k").unwrap(), file.get_all().unwrap());
    first.fill_(1).unwrap();
    all["k"].fill_(1).unwrap();
    for again in [file.get("k").unwrap(), file.get_all().unwrap().remove("k").unwrap()] {
        assert_eq!(bytes_of(&again), bytes_of(&qkv.select(0, 1).unwrap()));
    }
    assert_eq!(first.storage().unwrap().nbytes(), 80_000);
}

#[test]
fn a_mapped_checkpoint_is_read_only_and_outlives_its_file_handle() {
    let base = map(&fixture("good/views.pt")).unwrap().get("base").unwrap();
    assert_eq!(base.read::<f32>().unwrap()[23], 23.0);
    assert_eq!(base.fill_(0).unwrap_err().kind(), ErrorKind::ReadOnly);
}

#[test]
fn a_nested_tensor_may_have_no_components() {
    let none = open(fixture("no_components.pt")).unwrap().get("no_components").unwrap();
    assert!(none.is_nested());
    assert_eq!(none.opt_size(0).unwrap(), Some(0));
}

#[test]
fn what_is_not_read_is_named() {
    for (name, cause) in [
        ("tar.pth", "tar"),
        ("same_name.pt", "`a.b`"),
        ("expanded.pt", "expand to 4398046511104 bytes"),
    ] {
        assert_refused(&fixture("refused").join(name), cause);
    }
}

#[test]
fn a_bare_storage_is_a_flat_tensor() {
    let scratch = Scratch::new();
    assert_eq!(
        open(checkpoint(&scratch, &[STORAGE])).unwrap().get("x").unwrap().size(0).unwrap(),
        4
    );
}

#[test]
fn a_pickle_cannot_reach_outside_its_storage() {
    let scratch = Scratch::new();
    let huge = b"\x8a\x08\x00\x00\x00\x00\x00\x00\x00\x40";
    let minus_one = b"J\xff\xff\xff\xff";
    let replaced = |old: &[u8], new: &[u8]| {
        let mut pickle = tensor();
        let start = position_of(old, &pickle);
        pickle.splice(start..start + old.len(), new.iter().copied());
        pickle
    };
    assert_eq!(names(&open(checkpoint(&scratch, &[&tensor()])).unwrap()), ["x"]);
    for (pickle, cause) in [
        (view(b"K\x01", b"K\x04", b"K\x01"), "beyond a storage of 16 bytes"),
        (view(b"K\x00", b"K\x03", b"K\x02"), "beyond a storage of 16 bytes"),
        (view(huge, b"K\x01", b"K\x01"), "beyond a storage of 16 bytes"),
        (view(b"K\x00", b"K\x04", huge), "overflow"),
        (view(b"K\x03", b"K\x04", minus_one), "negative"),
        (view(b"K\x00", b"K\x04", b""), "strides"),
        (view(b"N", b"K\x04", b"K\x01"), "integer"),
        (view(b"K\x00", &b"K\x01".repeat(65), &b"K\x01".repeat(65)), "at most 64"),
        (replaced(b"K\x04tQ", &[&huge[..], b"tQ"].concat()), "has 16 bytes"),
        (replaced(b"\x8c\x010", b"\x8c\x04../0"), "`x/data/../0` is missing"),
    ] {
        assert_refused(&checkpoint(&scratch, &[&pickle]), cause);
    }
}

#[test]
fn a_malformed_pickle_is_refused() {
    let scratch = Scratch::new();
    for (pickle, cause) in [
        (&b""[..], "lacks its operands"),
        (b"N(2", "lacks its operands"),
        (b"t", "mark is missing"),
        (b"h\x05", "unknown value"),
        (b"}(Nu", "no value"),
        (b"NNa", "no list"),
        (b"N)R", "no global"),
        (b"\x8d\xff\xff\xff\xff\xff\xff\xff\x7f", "cut short"),
        (b"\xf0", "0xf0 is no opcode"),
    ] {
        assert_refused(&checkpoint(&scratch, &[pickle]), cause);
    }
}

#[test]
fn nesting_and_expansion_are_limited() {
    let scratch = Scratch::new();
    let within = |levels: usize| [tensor(), b"\x85".repeat(levels)].concat();
    assert_eq!(names(&open(checkpoint(&scratch, &[&within(256)])).unwrap())[0].len(), 511);

    let offsets = view(b"K\x00", b"J\x00\x00\x00\x08", b"K\x00");
    let sizes = view(b"K\x00", b"K\x01K\x01", b"K\x01K\x01");
    let call = b"ctorch._utils\n_rebuild_nested_tensor\n(";
    let many_components = [&call[..], &tensor(), &sizes, &sizes, &offsets, b"tR"].concat();
    // Each level holds the one below twice.
    let doubling = b"2\x86".repeat(200);
    let long_key = [&b"}X\x00\x00\x10\x00"[..], &[b'k'; 1 << 20], &tensor(), b"s"].concat();
    for (pickle, cause) in [
        (within(257), "nesting"),
        (within(100_000), "nesting"),
        (b"(".repeat(100_000), "nesting"),
        (many_components, "components of rank 1 are above the limit"),
        ([tensor(), doubling.clone()].concat(), "limit of 1000000 tensors"),
        ([long_key, b"2\x86".repeat(9)].concat(), "its names are above the limit"),
    ] {
        assert_refused(&checkpoint(&scratch, &[&pickle]), cause);
    }
    assert!(open(checkpoint(&scratch, &[b"N", &doubling])).unwrap().tensors().is_empty());
    let holds_itself = open(checkpoint(&scratch, &[b"]2a", &tensor(), b"a"])).unwrap();
    assert_eq!(names(&holds_itself), ["1"]);

    let bomb = zip_of(&[("x/data.pkl", &vec![b']'; 5 << 20])], Deflated);
    assert_refused(&scratch.write("bomb.pt", bomb), "above the limit");
}

#[test]
fn listing_reads_no_tensor_data() {
    let scratch = Scratch::new();
    let mut bytes = std::fs::read(fixture("good/dtypes.pt")).unwrap();
    let start = position_of(&(1..=96).collect::<Vec<u8>>(), &bytes);
    bytes[start + 50] ^= 1;
    let path = scratch.write("flipped.pt", bytes);
    for file in [open(&path).unwrap(), map(&path).unwrap()] {
        assert!(file.get("float32").is_ok());
        assert_mentions(file.get("complex128"), &["flipped.pt", "`complex128`", "checksum"]);
    }
}
