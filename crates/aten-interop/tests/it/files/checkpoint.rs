use std::path::PathBuf;

use aten_interop::open;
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
fn tied_weights_and_views_share_one_storage() {
    let file = open(fixture("good/state_dict.pth")).unwrap();
    file.get("0.weight").unwrap().fill_(7).unwrap();
    assert_eq!(file.get("3.weight").unwrap().to_vec::<f32>().unwrap(), [7.0; 10]);
    assert!(file.get("1.weight").unwrap().is_contiguous_in(MemoryFormat::ChannelsLast));

    let views = open(fixture("good/views.pt")).unwrap().get_all().unwrap();
    views["window"].fill_(-1).unwrap();
    assert_eq!(views["scalar"].to_vec::<f32>().unwrap(), [-1.0]);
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
        ("legacy.pt", "before 1.6"),
        ("script.pt", "TorchScript"),
        ("command.pt", "`posix.system`"),
        ("namespace.pt", "`argparse.Namespace`"),
        ("module.pt", "`torch.nn.modules.linear.Linear`"),
        ("sparse.pt", "`torch._utils._rebuild_sparse_tensor`"),
        ("same_name.pt", "`a.b`"),
        ("expanded.pt", "expand to 4398046511104 bytes"),
    ] {
        assert_refused(&fixture("refused").join(name), cause);
    }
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
        (b"N(0", "lacks its operands"),
        (b"t", "mark is missing"),
        (b"h\x05", "unknown value"),
        (b"}(Nu", "no value"),
        (b"NNa", "no list"),
        (b"N)R", "no global"),
        (b"\x8d\xff\xff\xff\xff\xff\xff\xff\x7f", "cut short"),
        (b"\x82\x01", "0x82 is no opcode"),
        (b"(ios\nsystem\n", "`os.system`"),
        (b"\x8c\x08builtins\x8c\x04eval\x93", "`builtins.eval`"),
        (b"ctorch\nload\n", "`torch.load`"),
        (b"ctorch\nTensor\n)\x81", "arguments"),
        (STORAGE, "bare storage"),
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
        (b"]2a".to_vec(), "holds itself"),
        ([tensor(), doubling.clone()].concat(), "limit of 1000000 tensors"),
        ([long_key, b"2\x86".repeat(9)].concat(), "its names are above the limit"),
    ] {
        assert_refused(&checkpoint(&scratch, &[&pickle]), cause);
    }
    assert!(open(checkpoint(&scratch, &[b"N", &doubling])).unwrap().tensors().is_empty());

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
