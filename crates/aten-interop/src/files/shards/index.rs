//! The text of an index.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Component, Path};
use std::sync::Arc;

use c10_core::{Result, bail, ensure};
use serde::de::{IgnoredAny, MapAccess};
use serde_json::json;

use crate::files::errors::Quoted;
use crate::files::json::{self, Entries, Object};
use crate::files::limits;
use crate::files::read::extent::Extent;
use crate::files::read::source::Source;

/// Keys of an index's `metadata` that only sum up the tensors.
const TOTALS: [&str; 2] = ["total_size", "total_parameters"];

#[derive(Default)]
pub struct Index {
    has_map: bool,
    map: WeightMap,
    metadata: Metadata,
    /// Keys beside `weight_map` and `metadata`.
    pub other_keys: Vec<String>,
}

#[derive(Default)]
struct WeightMap {
    names_by_shard: BTreeMap<String, BTreeSet<String>>,
    count: u64,
}

#[derive(Default)]
struct Metadata(BTreeMap<String, String>);

impl Entries for Index {
    fn entry<'de, A: MapAccess<'de>>(&mut self, key: String, json: &mut A) -> Result<(), A::Error> {
        match &*key {
            "weight_map" => {
                self.has_map = true;
                json.next_value_seed(Object(&mut self.map))
            }
            "metadata" => json.next_value().map(|metadata| self.metadata = Metadata::of(metadata)),
            _ => json.next_value::<IgnoredAny>().map(|_| self.other_keys.push(key)),
        }
    }
}

impl Metadata {
    fn of(metadata: serde_json::Value) -> Self {
        let serde_json::Value::Object(entries) = metadata else { return Self::default() };
        let kept = entries.into_iter().filter(|(key, _)| !TOTALS.contains(&&**key));
        let text = |value: serde_json::Value| {
            value.as_str().map_or_else(|| value.to_string(), str::to_owned)
        };
        Self(kept.map(|(key, value)| (key, text(value))).collect())
    }
}

impl Entries for WeightMap {
    fn entry<'de, A: MapAccess<'de>>(&mut self, key: String, json: &mut A) -> Result<(), A::Error> {
        self.names_by_shard.entry(json.next_value()?).or_default().insert(key);
        self.count += 1;
        json::refuse(limits::check_tensor_count(self.count))
    }
}

impl Index {
    pub fn read(source: &Arc<Source>) -> Result<Self> {
        let text = Extent::new(source, 0, source.len())?.read_all(limits::JSON_BYTES)?;
        let mut index = Self::default();
        // Editors on Windows add a byte order mark.
        let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&text);
        json::read_object(text, "the index", &mut index)?;
        if !index.has_map {
            bail!(Format, "it has no `weight_map`, so it is not the index of a sharded model");
        }
        check_shard_count(index.names_by_shard().len())?;
        index.names_by_shard().keys().try_for_each(|shard| check_stays_inside(shard))?;
        Ok(index)
    }

    pub fn names_by_shard(&self) -> &BTreeMap<String, BTreeSet<String>> {
        &self.map.names_by_shard
    }

    pub fn metadata(&self) -> &BTreeMap<String, String> {
        &self.metadata.0
    }
}

/// The text of an index, from each tensor's name and shard.
pub fn text(weight_map: BTreeMap<&str, &str>, total_size: u64) -> Result<String> {
    let text = format!(
        "{:#}\n",
        json!({ "metadata": { "total_size": total_size }, "weight_map": weight_map })
    );
    let (len, limit) = (text.len() as u64, limits::JSON_BYTES);
    ensure!(len <= limit, Format, "an index of {len} bytes is above the limit of {limit}");
    Ok(text)
}

pub fn check_shard_count(count: usize) -> Result<()> {
    let limit = limits::SHARDS;
    ensure!(count <= limit, Format, "its {count} shards are above the limit of {limit}");
    Ok(())
}

/// Judges the name alone. Links are followed: a Hugging Face cache keeps each shard behind one.
pub fn check_stays_inside(shard: &str) -> Result<()> {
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
