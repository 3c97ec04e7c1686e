use std::fs;

use aten_interop::{open, save};
use aten_native::ErrorKind;

use super::support::*;

#[test]
fn misaligned_data_is_mapped_and_no_reference_to_it_is_formed() {
    let path = fixture("good/misaligned.safetensors");
    let (read, mapped) = (open(&path).unwrap(), map(&path).unwrap().get("int64").unwrap());
    assert_eq!(mapped.read::<i64>().unwrap_err().kind(), ErrorKind::Misaligned);
    assert_eq!(mapped.to_vec::<i64>().unwrap(), *read.get("int64").unwrap().read::<i64>().unwrap());
}

#[test]
fn a_header_is_never_trusted() {
    let scratch = Scratch::new();
    let entry = |name: &str, shape: &str, offsets: &str| {
        format!(r#""{name}":{{"dtype":"I16","shape":[{shape}],"data_offsets":[{offsets}]}}"#)
    };
    for (entries, cause) in [
        (entry("a", "3", "0,4"), "tensor `a`: it is damaged: shape [3] of I16 is not 4 bytes"),
        (entry("a", "1", "0,2"), "2 bytes follow"),
        (entry("a", "1", "2,4"), "gap"),
        (entry("a", "2", "0,4") + "," + &entry("b", "2", "0,4"), "overlap"),
        (entry("a", "1", "0,2") + "," + &entry("a", "1", "2,4"), "the name `a`"),
        (entry("a", "1000000000000", "0,2000000000000"), "cut short"),
        (entry("a", "4294967296,4294967296,4294967296,4294967296", "0,4"), "is not 4 bytes"),
        (entry("a", "2", "0,4") + "," + &entry("b", "0,4294967296,4294967296", "4,4"), "overflow"),
        (entry("a", "-2", "0,4"), "in `a`"),
        (entry("a", &("1,".repeat(64) + "2"), "0,4"), "rank 65"),
        (entry("a", "2", "0,4").replace("I16", "I17"), "I17"),
        (r#""__metadata__":{"a":1}"#.to_owned(), "__metadata__"),
        (format!(r#""a":{{"x":{}"#, "[".repeat(100_000)), "header is damaged"),
    ] {
        let bytes = safetensors_of(&format!("{{{entries}}}"), &[0; 4]);
        assert_refused(&scratch.write("a.safetensors", bytes), cause);
    }
    assert_refused(&scratch.write("a.safetensors", [0xff; 16]), "above the limit");
}

#[test]
fn a_header_length_is_not_mistaken_for_another_magic() {
    let scratch = Scratch::new();
    for len in [0x280, usize::from(b'{'), 0x4b50] {
        let path = scratch.write("blob", safetensors_of(&format!("{:len$}", "{}"), &[]));
        assert!(open(path).unwrap().tensors().is_empty());
    }
}

fn index(shard: &str) -> String {
    serde_json::json!({ "weight_map": { "a": shard } }).to_string()
}

#[test]
fn a_shard_name_cannot_lead_outside() {
    let scratch = Scratch::new();
    let outside = scratch.path("s.safetensors");
    save(&outside, [("a", count(&[1]))]).unwrap();
    fs::create_dir_all(scratch.path("model/sub")).unwrap();
    for shard in [
        "../s.safetensors",
        "sub/../../s.safetensors",
        outside.to_str().unwrap(),
        r"..\s.safetensors",
        "C:s.safetensors",
        "",
    ] {
        assert_refused(&scratch.write("model/m.safetensors.index.json", index(shard)), "outside");
    }
}

#[test]
fn the_index_decides_what_a_sharded_model_holds() {
    let scratch = Scratch::new();
    save(scratch.path("s.safetensors"), [("a", count(&[2])), ("stale", count(&[1]))]).unwrap();
    save(scratch.path("other.safetensors"), [("b", count(&[2]))]).unwrap();
    let write = |text: &str| scratch.write("m.safetensors.index.json", text);

    let from_windows = format!("\u{feff}{}\r\n", index("./s.safetensors"));
    assert_eq!(names(&open(write(&from_windows)).unwrap()), ["a"]);
    assert_refused(&write(&index("other.safetensors")), "other.safetensors: it has no tensor `a`");
    assert_refused(&write(&index("absent.safetensors")), "absent.safetensors: cannot read it");
    assert_refused(&write(&index("m.safetensors.index.json")), "cannot be a shard");
    assert_refused(&write(r#"{"hidden_size": 4}"#), "weight_map");
    assert_refused(&write(r#"{"weight_map": {"a": 1}}"#), "expected a string");

    let sharded = open(fixture("good/model.safetensors.index.json")).unwrap();
    assert_eq!(sharded.metadata().unwrap()["format"], "pt");
}

#[cfg(unix)]
#[test]
fn shards_may_be_links_as_in_a_hugging_face_cache() {
    let (blobs, snapshot) = (Scratch::new(), Scratch::new());
    save(blobs.path("1.safetensors"), [("a", count(&[2]))]).unwrap();
    let link = |blob, name| std::os::unix::fs::symlink(blob, snapshot.path(name)).unwrap();
    link(blobs.path("1.safetensors"), "s.safetensors");
    link(blobs.write("2", index("s.safetensors")), "m.safetensors.index.json");
    assert_eq!(names(&open(snapshot.path("m.safetensors.index.json")).unwrap()), ["a"]);
}
