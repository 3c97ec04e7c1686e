//! Lists the shards of an index as one file.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use c10_core::{Result, bail, ensure};

use super::index::Index;
use crate::files::errors::{Locate, Quoted};
use crate::files::limits;
use crate::files::read::catalog::{Catalog, Extra};
use crate::files::read::detect;
use crate::files::read::source::{Access, Source};
use crate::files::tree::outline::{Leaf, Named, Scope, name_leaves};
use crate::files::tree::spelling;

pub fn read_index(source: &Arc<Source>, access: Access) -> Result<Catalog> {
    let index = Index::read(source)?;
    let folder = source.path().parent().unwrap_or(Path::new(""));
    let mut catalog = Catalog::default();
    for (shard, names) in index.names_by_shard() {
        let path = folder.join(shard);
        let listed = Source::open(&path, access).and_then(|shard| detect::read(&shard, None));
        listed.and_then(|listed| add_shard(&mut catalog, listed, shard, names)).in_file(&path)?;
        catalog.shards.push(path);
    }
    for (key, value) in index.metadata() {
        add_metadata(&mut catalog, key, value, "the index");
    }
    let unknown = index.other_keys.iter().map(|key| Extra::lost(key, "it is a key of the index"));
    catalog.extras.extend(unknown);
    Ok(catalog)
}

fn add_shard(
    catalog: &mut Catalog,
    shard: Catalog,
    file: &str,
    names: &BTreeSet<String>,
) -> Result<()> {
    let (first_blob, file) = (catalog.blobs.len(), Quoted(file).to_string());
    let mut missing: BTreeSet<&str> = names.iter().map(String::as_str).collect();
    for tensor in shard.tensors {
        if missing.remove(tensor.name()) {
            catalog.tensors.push(tensor.after_blobs(first_blob));
        } else {
            let reason = format!("it is a tensor in {file} that the index does not list there");
            catalog.extras.push(Extra::lost(tensor.name(), reason));
        }
    }
    if let Some(heap) = &shard.heap {
        for Named { name, leaf, .. } in name_leaves(heap, Scope::Everything)?.0 {
            missing.remove(&*name);
            match leaf {
                Leaf::Tensor(_) | Leaf::Nothing => {}
                Leaf::Lost(reason) => catalog.extras.push(Extra::lost(&name, reason)),
                Leaf::Plain(value) => match spelling::metadata(heap, value) {
                    Ok(text) => add_metadata(catalog, &name, &text, &file),
                    Err(reason) => catalog.extras.push(Extra::lost(&name, reason)),
                },
            }
        }
    }
    if let Some(missing) = missing.first() {
        bail!(Format, "it has no tensor {}, which the index puts there", Quoted(missing));
    }
    catalog.blobs.extend(shard.blobs);
    catalog.extras.extend(shard.extras.into_iter().map(|extra| Extra { member: None, ..extra }));
    let limit = limits::MEMBERS;
    ensure!(catalog.blobs.len() <= limit, Format, "the shards pass the limit of {limit} storages");
    for (key, value) in shard.metadata.iter().flatten() {
        add_metadata(catalog, key, value, &file);
    }
    Ok(())
}

fn add_metadata(catalog: &mut Catalog, key: &str, value: &str, file: &str) {
    let metadata = catalog.metadata.get_or_insert_default();
    if *metadata.entry(key.to_owned()).or_insert_with(|| value.to_owned()) != value {
        let reason =
            format!("it is {} in {file}, which an earlier shard disagrees with", Quoted(value));
        catalog.extras.push(Extra::lost(key, reason));
    }
}
