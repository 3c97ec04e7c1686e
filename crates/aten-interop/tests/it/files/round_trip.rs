//! Whatever `save` accepts opens again as it was, and the rest leaves no file.

use std::collections::BTreeMap;

use aten_interop::{SaveOptions, open};
use aten_native::ScalarType::*;
use aten_native::{ScalarType, Tensor};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use super::support::*;

/// Names are made of these, so that they often collide with what a format gives a meaning.
const PIECES: &[&str] = &[
    "a",
    "a",
    "a",
    "b",
    "",
    ".values",
    ".values",
    ".sizes",
    ".sizes",
    ".npy",
    "\0",
    "/",
    "\\",
    "é",
    "\"",
    "__metadata__",
    "__MACOSX/",
    "\n",
];
const DTYPES: &[ScalarType] = &[Long, Long, Float, Bool, BFloat16, ComplexFloat, Byte];

fn tensor() -> impl Strategy<Value = Tensor> {
    let sizes = prop::collection::vec(0..3i64, 0..3);
    (sizes, select(DTYPES), 0..6).prop_map(|(sizes, dtype, form)| {
        let dense = |sizes: &[i64]| count(sizes).to_dtype(dtype).unwrap();
        match form {
            0 => Tensor::nested(&[dense(&sizes), dense(&vec![2; sizes.len()])]).unwrap(),
            1 => dense(&sizes).t().unwrap(),
            2 => dense(&[&sizes[..], &[3]].concat()).select(-1, 1).unwrap(),
            // These two describe a nested tensor if their names say so.
            3 => Tensor::from_vec(vec![1i64, 1], [2, 1]).unwrap(),
            4 => dense(&[2]),
            _ => dense(&sizes),
        }
    })
}

fn contents(tensor: &Tensor) -> impl PartialEq + std::fmt::Debug + use<> {
    let parts = if tensor.is_nested() { tensor.unbind(0).unwrap() } else { vec![tensor.clone()] };
    let parts = parts.iter().map(|it| (it.sizes().unwrap().to_vec(), bytes_of(it)));
    (tensor.dtype(), tensor.is_nested(), parts.collect::<Vec<_>>())
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 600,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn what_is_accepted_comes_back(
        tensors in prop::collection::btree_map(
            prop::collection::vec(select(PIECES), 1..3).prop_map(|pieces| pieces.concat()),
            tensor(),
            0..5,
        ),
        name in select(&["model.safetensors", "x.npz", "pytorch_model.bin"][..]),
        is_sharded: bool,
    ) {
        let (scratch, is_sharded) = (Scratch::new(), is_sharded && name != "x.npz");
        let options = if is_sharded { SaveOptions::new().shard(16) } else { SaveOptions::new() };
        if options.save(scratch.path(name), &tensors).is_err() {
            let is_ordinary = |(name, tensor): (&String, &Tensor)| {
                name.chars().all(char::is_alphabetic) && !name.is_empty() && tensor.dtype() != BFloat16
            };
            prop_assert!(scratch.names().is_empty() && !tensors.iter().all(is_ordinary));
            return Ok(());
        }
        let found = open(scratch.path(if is_sharded { "" } else { name }))?.get_all()?;
        let all = |all: &BTreeMap<String, Tensor>| {
            Vec::from_iter(all.iter().map(|(name, it)| (name.clone(), contents(it))))
        };
        prop_assert_eq!(all(&found), all(&tensors));
    }
}

#[test]
fn names_that_would_read_back_as_others_are_refused() {
    let scratch = Scratch::new();
    let (flat, nested) = (count(&[2]), Tensor::nested(&[count(&[2])]).unwrap());
    let sizes = Tensor::from_vec(vec![1i64, 1], [2, 1]).unwrap();
    for (file, tensors) in [
        ("a.npz", vec![("a\0b", &flat)]),
        ("a.npz", vec![("a", &flat), ("a.npy", &flat)]),
        ("a.npz", vec![("n", &nested), ("n.values", &flat)]),
        ("a.safetensors", vec![("n", &nested), ("n.sizes", &flat)]),
        ("a.safetensors", vec![("n.values", &flat), ("n.sizes", &sizes)]),
    ] {
        assert_mentions(SaveOptions::new().save(scratch.path(file), tensors), &[file]);
    }
    assert!(scratch.names().is_empty());
}
