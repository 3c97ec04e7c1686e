//! The `.index.json` of a sharded model, whose `weight_map` says which file holds each tensor.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Component, Path};

use c10_core::{Result, bail, ensure};
use serde::de::{IgnoredAny, MapAccess};

use super::json::{self, Entries, Object};
use crate::files::errors::{Locate, Quoted};
use crate::files::limits;
use crate::files::read::catalog::Catalog;
use crate::files::read::detect;
use crate::files::read::extent::Extent;
use crate::files::read::source::{Access, Source};

struct Index(Option<WeightMap>);

#[derive(Default)]
struct WeightMap {
    names_by_shard: BTreeMap<String, BTreeSet<String>>,
    count: u64,
}

impl Entries for Index {
    fn entry<'de, A: MapAccess<'de>>(&mut self, key: String, json: &mut A) -> Result<(), A::Error> {
        match &*key {
            "weight_map" => json.next_value_seed(Object(self.0.get_or_insert_default())),
            _ => json.next_value::<IgnoredAny>().map(drop),
        }
    }
}

impl Entries for WeightMap {
    fn entry<'de, A: MapAccess<'de>>(&mut self, key: String, json: &mut A) -> Result<(), A::Error> {
        self.names_by_shard.entry(json.next_value()?).or_default().insert(key);
        self.count += 1;
        json::refuse(limits::check_tensor_count(self.count))
    }
}

pub fn read_index(source: &std::sync::Arc<Source>, access: Access) -> Result<Catalog> {
    let text = Extent::new(source, 0, source.len())?.read_all(limits::JSON_BYTES)?;
    let mut index = Index(None);
    // Editors on Windows add a byte order mark.
    let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&text);
    json::read_object(text, "the index", &mut index)?;
    let Some(WeightMap { names_by_shard, .. }) = index.0 else {
        bail!(Format, "it has no `weight_map`, so it is not the index of a sharded model");
    };
    let (count, limit) = (names_by_shard.len(), limits::SHARDS);
    ensure!(count <= limit, Format, "its {count} shards are above the limit of {limit}");
    names_by_shard.keys().try_for_each(|shard| check_stays_inside(shard))?;

    let folder = source.path().parent().unwrap_or(Path::new(""));
    let mut catalog = Catalog::default();
    for (shard, names) in names_by_shard {
        let path = folder.join(shard);
        add_shard(&mut catalog, &path, access, names).in_file(&path)?;
    }
    Ok(catalog)
}

/// Judges the name alone. Links are followed: a Hugging Face cache keeps each shard behind one.
fn check_stays_inside(shard: &str) -> Result<()> {
    let plain = |part| matches!(part, Component::Normal(_) | Component::CurDir);
    // A name that is harmless here may still lead outside on Windows.
    let foreign = |character: char| matches!(character, '\\' | ':') || character.is_control();
    ensure!(
        !shard.is_empty() && Path::new(shard).components().all(plain) && !shard.contains(foreign),
        Format,
        "the shard {} could lead outside the index's folder; only relative names within it are read",
        Quoted(shard)
    );
    Ok(())
}

fn add_shard(
    catalog: &mut Catalog,
    path: &Path,
    access: Access,
    mut names: BTreeSet<String>,
) -> Result<()> {
    let shard = detect::read(&Source::open(path, access)?, None)?;
    let first_blob = catalog.blobs.len();
    let listed = shard.tensors.into_iter().filter(|tensor| names.remove(tensor.name()));
    catalog.tensors.extend(listed.map(|tensor| tensor.after_blobs(first_blob)));
    if let Some(missing) = names.first() {
        bail!(Format, "it has no tensor {}, which the index puts there", Quoted(missing));
    }
    catalog.blobs.extend(shard.blobs);
    let limit = limits::MEMBERS;
    ensure!(catalog.blobs.len() <= limit, Format, "the shards pass the limit of {limit} storages");
    if let Some(metadata) = shard.metadata {
        catalog.metadata.get_or_insert_default().extend(metadata);
    }
    Ok(())
}
