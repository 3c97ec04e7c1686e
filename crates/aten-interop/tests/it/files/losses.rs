//! `Repack` loses nothing unasked: no values in a cast, no sizes, no entries.

use std::fs;

use aten_interop::{Repack, Report, SaveOptions, open, save};
use aten_native::ScalarType::*;
use aten_native::{ErrorKind, Tensor};
use zip::CompressionMethod::Stored;

use super::support::*;

fn of(values: &[f32]) -> Tensor {
    Tensor::from_vec(values.to_vec(), [values.len() as i64]).unwrap()
}

fn left_out(report: &Report) -> Vec<&str> {
    report.left_out.iter().map(|it| &*it.name).collect()
}

#[test]
fn one_message_lists_what_a_cast_would_ruin_and_the_ways_out() {
    let scratch = Scratch::new();
    let tensors = [("step", of(&[100_001.])), ("scale", of(&[0., 1e-9])), ("w", of(&[1e-9, 1.]))];
    save(scratch.path("in.safetensors"), tensors).unwrap();
    let half = || Repack::new().dtype(Half);
    for output in ["out.safetensors", "out.npz", "out.pt"] {
        let error = scratch.repack(half(), "in.safetensors", output).unwrap_err();
        assert!(!error.to_string().contains("`w`"));
        assert_mentions(Err::<(), _>(error), &["`step`", "`scale`", "--keep", "--lossy"]);
        assert_eq!(scratch.names(), ["in.safetensors"]);
    }
    let packed = scratch.repack(half().pack("*", "n"), "in.safetensors", "out.npz");
    assert_mentions(packed, &["`step`", "`scale`"]);

    scratch.repack(half().keep("step").lossy("scale"), "in.safetensors", "out.npz").unwrap();
    let found = scratch.all("out.npz");
    assert_eq!(found["step"].to_vec::<f32>().unwrap(), [100_001.]);
    assert_eq!(bytes_of(&found["scale"]), [0; 4]);
}

#[test]
fn a_cast_is_refused_from_the_first_value_that_does_not_round_to_the_largest() {
    let scratch = Scratch::new();
    for (dtype, first_beyond) in [
        (Half, 65520f32),
        (BFloat16, f32::from_bits(0x7f7f_8000)),
        (Float8_e5m2, 61440.),
        (Float8_e5m2fnuz, 61440.),
        (Float8_e4m3fn, 464f32.next_up()),
        (Float8_e4m3fnuz, 248.),
    ] {
        let cast = |last: f32| {
            let mut values = vec![1.; 70_000];
            (values[0], values[69_999]) = (f32::NAN, last);
            save(scratch.path("in.npz"), [("a", of(&values))]).unwrap();
            let run = scratch.repack(Repack::new().dtype(dtype), "in.npz", "out.safetensors");
            run.err().map(|error| error.kind())
        };
        assert_eq!(cast(first_beyond.next_down()), None, "{dtype}");
        assert_eq!(cast(-first_beyond), Some(ErrorKind::Overflow), "{dtype}");
        let keeps_infinity = matches!(dtype, Half | BFloat16 | Float8_e5m2);
        assert_eq!(cast(f32::NEG_INFINITY).is_none(), keeps_infinity, "{dtype}");
    }
}

#[test]
fn a_tensor_and_its_sizes_are_one_thing_in_every_format() {
    let scratch = Scratch::new();
    let parts = [("a", count(&[2, 3])), ("b", count(&[1, 2]))];
    save(scratch.path("in.safetensors"), parts).unwrap();
    for name in ["x.safetensors", "x.npz", "x.pt"] {
        for recipe in [Repack::new().pack("?", "n"), Repack::new().pad("?", "n")] {
            scratch.repack(recipe, "in.safetensors", name).unwrap();
            let refused = scratch.repack(Repack::new().permute("*", [1, 0]), name, "y.npz");
            assert_mentions(refused, &["`n` has rank 3"]);
            assert!(scratch.repack(Repack::new().drop("n.sizes"), name, "y.npz").is_err());

            let recipe = Repack::new().rename("n", "m").permute("*", [0, 2, 1]);
            scratch.repack(recipe, name, "y.npz").unwrap();
            let file = open(scratch.path("y.npz")).unwrap();
            assert_eq!(file.get("m.sizes").unwrap().to_vec::<i64>().unwrap(), [3, 2, 2, 1]);
            let first = file.get("m").unwrap().select(0, 0).unwrap();
            assert_eq!(first.to_vec::<f32>().unwrap(), [0., 3., 1., 4., 2., 5.]);
        }
    }
}

#[test]
fn the_names_of_components_are_recorded_and_follow_their_tensor() {
    let scratch = Scratch::new();
    save(scratch.path("in.npz"), ["2", "10", "1"].map(|name| (name, count(&[1])))).unwrap();
    scratch.repack(Repack::new().pack("*", "n"), "in.npz", "a.pt").unwrap();
    scratch.repack(Repack::new().rename("n", "m"), "a.pt", "b.safetensors").unwrap();
    let file = open(scratch.path("b.safetensors")).unwrap();
    assert_eq!(file.metadata().unwrap()["m.names"], r#"["1","10","2"]"#);
}

#[test]
fn values_become_metadata_and_the_rest_is_named() {
    let scratch = Scratch::new();
    scratch.copy("mixed/entries.pt", "in.pt");
    let report = scratch.repack(Repack::new(), "in.pt", "out.safetensors").unwrap();
    let lost =
        ["arguments.__class__", "command.__class__", "sparse", "meta", "quantized", "labels"];
    assert_eq!(left_out(&report), lost);
    let file = open(scratch.path("out.safetensors")).unwrap();
    let metadata = file.metadata().unwrap();
    assert_eq!([&metadata["epoch"], &metadata["arguments.name"]], ["3", "run"]);

    let report = scratch.repack(Repack::new(), "out.safetensors", "out.npz").unwrap();
    assert!(left_out(&report).into_iter().eq(metadata.keys()));
}

#[test]
fn an_input_is_replaced_only_if_what_is_lost_was_given_up() {
    let scratch = Scratch::new();
    let before = fs::read(scratch.copy("mixed/entries.pt", "in.pt")).unwrap();
    let recipe = Repack::new().drop("*.__class__").drop("[smq]*");
    assert_mentions(scratch.repack(recipe.clone(), "in.pt", "in.pt"), &["`labels`", "--drop"]);
    assert_eq!(fs::read(scratch.path("in.pt")).unwrap(), before);

    scratch.repack(recipe.drop("labels"), "in.pt", "in.pt").unwrap();
    let written = String::from_utf8_lossy(&fs::read(scratch.path("in.pt")).unwrap()).into_owned();
    assert!(!written.contains("system") && !written.contains("Namespace"));
    assert_eq!(
        open(scratch.path("in.pt")).unwrap().value("arguments.rate").unwrap().as_f64(),
        Some(0.1)
    );
}

#[test]
fn the_members_of_a_npz_are_carried_or_named() {
    let scratch = Scratch::new();
    let array = fs::read(fixture("good/version1.npy")).unwrap();
    scratch.write("in.npz", zip_of(&[("a.npy", &array), ("notes.txt", b"keep me")], Stored));
    assert!(scratch.repack(Repack::new(), "in.npz", "in.npz").unwrap().left_out.is_empty());
    position_of(b"keep me", &fs::read(scratch.path("in.npz")).unwrap());
    assert_eq!(left_out(&scratch.repack(Repack::new(), "in.npz", "a.pt").unwrap()), ["notes.txt"]);
}

#[test]
fn what_an_index_omits_and_what_shards_disagree_on_is_named() {
    let scratch = Scratch::new();
    let shard = |name, step, tensors: &[&str]| {
        let tensors = tensors.iter().map(|name| (name, count(&[1])));
        SaveOptions::new().metadata("step", step).save(scratch.path(name), tensors).unwrap();
    };
    shard("1.safetensors", "1", &["a", "stale"]);
    shard("2.safetensors", "2", &["b"]);
    scratch
        .write("m.index.json", r#"{"weight_map": {"a": "1.safetensors", "b": "2.safetensors"}}"#);
    let report = scratch.repack(Repack::new(), "m.index.json", "out.safetensors").unwrap();
    assert_eq!(left_out(&report), ["stale", "step"]);
    assert_mentions(scratch.repack(Repack::new(), "m.index.json", "1.safetensors"), &["`stale`"]);
}
