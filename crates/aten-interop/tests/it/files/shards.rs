//! Sharded models, and the folders that hold them.

use std::fs;

use aten_interop::{Repack, SaveOptions, open, save};
use aten_native::Tensor;

use super::support::*;

fn layers(sizes: &[i64]) -> Vec<(String, Tensor)> {
    sizes.iter().enumerate().map(|(index, &size)| (format!("l{index}"), count(&[size]))).collect()
}

#[test]
fn a_set_replaces_an_older_one_and_the_single_file() {
    for (stem, extension) in [("model", "safetensors"), ("pytorch_model", "bin")] {
        let (scratch, name) = (Scratch::new(), format!("{stem}.{extension}"));
        save(scratch.path(&name), layers(&[1])).unwrap();
        for (sizes, shards) in [(&[10, 10, 30, 10][..], 3), (&[20, 15, 15], 3), (&[20, 1], 2)] {
            SaveOptions::new().shard(80).save(scratch.path(&name), layers(sizes)).unwrap();
            let shards =
                (1..=shards).map(|it| format!("{stem}-{it:05}-of-{shards:05}.{extension}"));
            assert_eq!(
                scratch.names(),
                Vec::from_iter(shards.chain([format!("{name}.index.json")]))
            );
            let found = scratch.all("");
            assert!(
                found.values().map(bytes_of).eq(layers(sizes).iter().map(|it| bytes_of(&it.1)))
            );
        }
        scratch.repack(Repack::new().shard(1000), "", &name).unwrap();
        assert_eq!((scratch.names().len(), scratch.all("").len()), (2, 2));
    }
}

#[test]
fn a_failure_in_the_last_shard_leaves_the_older_set() {
    let scratch = Scratch::new();
    let (path, options) = (scratch.path("model.safetensors"), SaveOptions::new().shard(40));
    options.save(&path, layers(&[10, 10])).unwrap();
    let files = || {
        Vec::from_iter(
            scratch.names().into_iter().map(|it| (fs::read(scratch.path(&it)).unwrap(), it)),
        )
    };
    let (before, newer) = (files(), layers(&[9, 9]));
    let _guard = newer[1].1.write::<f32>().unwrap();
    assert_mentions(options.save(&path, newer.clone()), &["guard"]);
    assert_eq!(files(), before);
}

#[test]
fn a_folder_is_searched_in_the_order_of_transformers() {
    let scratch = Scratch::new();
    let (single, sharded) = (SaveOptions::new(), SaveOptions::new().shard(100));
    for (options, name, found) in [
        (&sharded, "pytorch_model.bin", "pytorch_model.bin.index.json"),
        (&single, "pytorch_model.bin", "pytorch_model.bin"),
        (&sharded, "model.safetensors", "model.safetensors.index.json"),
        (&single, "model.safetensors", "model.safetensors"),
    ] {
        options.save(scratch.path(name), layers(&[1])).unwrap();
        assert_eq!(open(scratch.path("")).unwrap().path(), scratch.path(found));
    }
}
