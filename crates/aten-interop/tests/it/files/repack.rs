use aten_interop::{Repack, SaveOptions, TensorFile, open, save};
use aten_native::{Device, Result, ScalarType, Tensor, f16};

use super::support::*;

fn run(scratch: &Scratch, recipe: Repack, tensors: &[(&str, Tensor)]) -> Result<TensorFile> {
    let (input, output) = (scratch.path("in.safetensors"), scratch.path("out.safetensors"));
    save(&input, tensors.iter().cloned())?;
    recipe.run(map(&input)?, &output, |_| {})?;
    open(output)
}

#[test]
fn rules_apply_in_order_and_the_rest_passes_through() {
    let scratch = Scratch::new();
    let path = scratch.path("both.safetensors");
    let tensors = [
        ("l.2.weight", count(&[2, 3])),
        ("l.10.weight", count(&[1, 2])),
        ("norm.weight", count(&[2])),
        ("a.bias", count(&[1])),
        ("b.bias", count(&[3])),
        ("ids", Tensor::from_vec(vec![5i32], [1]).unwrap()),
    ];
    SaveOptions::new().metadata("format", "pt").save(&path, tensors).unwrap();
    let recipe = Repack::new()
        .pack("l.*", "layers")
        .pad("*.bias", "biases")
        .dtype(ScalarType::Half)
        .permute("*.weight", [-1, 0]);
    let mut last = (0, 1);
    let report = recipe
        .run(map(&path).unwrap(), &path, |it| last = (it.bytes_written, it.total_bytes))
        .unwrap();
    assert_eq!((report.permuted, report.cast, report.packed, report.padded), (2, 5, 2, 2));
    assert_eq!(last, (report.bytes_written, report.bytes_written));
    assert_eq!(scratch.names(), ["both.safetensors"]);

    let file = open(&path).unwrap();
    let floats = |name| -> Vec<f32> {
        file.get(name).unwrap().to_vec::<f16>().unwrap().into_iter().map(f32::from).collect()
    };
    let integers = |name| file.get(name).unwrap().to_vec::<i64>().unwrap();
    assert_eq!(file.tensors().len(), 6);
    assert_eq!(floats("layers.values"), [0., 1., 0., 3., 1., 4., 2., 5.]);
    assert_eq!(integers("layers.sizes"), [2, 1, 3, 2]);
    assert_eq!(floats("biases"), [0., 0., 0., 0., 1., 2.]);
    assert_eq!(integers("biases.sizes"), [1, 3]);
    assert_eq!(floats("norm.weight"), [0., 1.]);
    assert_eq!(file.get("ids").unwrap().to_vec::<i32>().unwrap(), [5]);
    assert_eq!(file.metadata().unwrap()["format"], "pt");
}

#[test]
fn tensors_larger_than_the_buffer_are_cut_rightly() {
    // Padded, these have rows that are longer than the buffer, and rows that are all zeros.
    let bytes = |sizes: [i64; 3]| {
        let pattern: Vec<u8> = (1..=251).collect();
        let len = sizes.iter().product::<i64>() as usize;
        Tensor::from_vec(pattern.repeat(len / 251 + 1)[..len].to_vec(), sizes).unwrap()
    };
    let parts = [bytes([1, 2_100, 4_099]), bytes([2, 37, 5]), bytes([2, 0, 1])];
    let named = [("a", parts[0].clone()), ("b", parts[1].clone()), ("c", parts[2].clone())];
    let scratch = Scratch::new();
    let found = run(&scratch, Repack::new().pad("?", "all"), &named).unwrap().get("all").unwrap();

    let expected = Tensor::zeros([3, 2, 2_100, 4_099], ScalarType::Byte, Device::CPU).unwrap();
    for (index, part) in (0..).zip(&parts) {
        let mut window = expected.select(0, index).unwrap();
        for (dim, &size) in (0..).zip(part.sizes().unwrap()) {
            window = window.narrow(dim, 0, size).unwrap();
        }
        window.copy_(part).unwrap();
    }
    assert_eq!(found.sizes().unwrap(), expected.sizes().unwrap());
    assert!(*found.read::<u8>().unwrap() == *expected.read::<u8>().unwrap());
}

#[test]
fn scalars_and_empty_tensors_can_be_packed_and_padded() {
    let scratch = Scratch::new();
    let tensors =
        [("s1", count(&[])), ("s2", count(&[])), ("e1", count(&[0, 2])), ("e2", count(&[0, 3]))];
    let file = run(&scratch, Repack::new().pack("s?", "s").pad("e?", "e"), &tensors).unwrap();
    let sizes: Vec<_> = file.tensors().iter().map(|it| (it.name(), it.sizes().unwrap())).collect();
    let expected: [(_, &[i64]); 4] =
        [("e", &[2, 0, 3]), ("e.sizes", &[2, 2]), ("s.sizes", &[2, 0]), ("s.values", &[2])];
    assert_eq!(sizes, expected);
}

#[test]
fn dtypes_without_casts_or_tensors_pass_through() {
    let scratch = Scratch::new();
    let header = r#"{"six":{"dtype":"F6_E2M3","shape":[2,2],"data_offsets":[0,3]},
        "odd":{"dtype":"F4","shape":[2,1],"data_offsets":[3,4]},
        "four":{"dtype":"F4","shape":[1,4],"data_offsets":[4,6]}}"#;
    let input = scratch.write("in.safetensors", safetensors_of(header, b"abcdef"));
    let run = |recipe: Repack, name| recipe.run(open(&input).unwrap(), scratch.path(name), |_| {});

    run(Repack::new().dtype(ScalarType::Half), "out.safetensors").unwrap();
    let written = String::from_utf8_lossy(&std::fs::read(scratch.path("out.safetensors")).unwrap())
        .into_owned();
    assert!(written.ends_with("efdabc"));
    assert!(written.contains(r#""four":{"dtype":"F4","shape":[1,4]"#));
    assert!(written.contains(r#""six":{"dtype":"F6_E2M3","shape":[2,2]"#));

    assert_mentions(open(&input).unwrap().get("six"), &["F6_E2M3"]);
    assert_mentions(run(Repack::new().permute("six", [1, 0]), "x.safetensors"), &["F6_E2M3"]);
    assert_mentions(run(Repack::new().permute("four", [1, 0]), "x.safetensors"), &["paired"]);
    assert_mentions(run(Repack::new(), "x.npz"), &["NumPy has no dtype"]);
}

#[test]
fn a_checkpoint_s_nested_tensors_are_permuted_and_cast() {
    let scratch = Scratch::new();
    let (input, output) = (fixture("good/nested.pt"), scratch.path("out.npz"));
    let recipe = Repack::new().permute("plain", [0, 2, 1]).dtype(ScalarType::Double);
    recipe.run(open(&input).unwrap(), &output, |_| {}).unwrap();
    let first = open(&output).unwrap().get("plain").unwrap().select(0, 0).unwrap();
    assert_eq!(first.to_vec::<f64>().unwrap(), [0., 3., 1., 4., 2., 5.]);

    let refused =
        Repack::new().permute("plain", [1, 0, 2]).run(open(&input).unwrap(), &output, |_| {});
    assert_mentions(refused, &["`plain`", "nested"]);
}

#[test]
fn a_bad_rule_is_named_and_nothing_is_written() {
    let scratch = Scratch::new();
    let ids = Tensor::from_vec(vec![1i64], [1]).unwrap();
    let tensors = [("w", count(&[2, 2])), ("b", count(&[2])), ("ids", ids)];
    let new = Repack::new;
    for (recipe, words) in [
        (new().permute("x*", [0]), ["permute `x*=0`", "selects nothing"]),
        (new().permute("w", [0, 2, 1]), ["permute `w=0,2,1`", "`w` has rank 2"]),
        (new().permute("w", [0, 0]), ["permute `w=0,0`", "no permutation"]),
        (new().permute("w", [1, 2]), ["permute `w=1,2`", "no permutation"]),
        (new().pack("x", "n"), ["pack `x=n`", "selects nothing"]),
        (new().pack("w", "n").pad("w", "m"), ["pad `w=m`", "earlier rule"]),
        (new().pad("?", "n"), ["pad `?=n`", "`w` has rank 2"]),
        (new().pack("[bi]*", "n"), ["`ids`", "int64"]),
        (new().pad("b", "w"), ["`w`", "twice"]),
        (new().dtype(ScalarType::Int), ["int32", "floating"]),
    ] {
        assert_mentions(run(&scratch, recipe, &tensors), &words);
        assert_eq!(scratch.names(), ["in.safetensors"]);
    }
}
