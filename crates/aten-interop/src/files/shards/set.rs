//! Writes shards and their index so that the set appears whole or not at all.
//!
//! The index is what makes files a set, and one rename replaces it. So every shard is in place
//! before that, under a name that the old index does not use.

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use c10_core::{Result, bail};
use tempfile::TempPath;

use super::index::{self, Index};
use crate::files::errors::{Locate, write_failure};
use crate::files::read::source::{Access, Source};
use crate::files::write::atomic::{self, AtomicFile};
use crate::files::write::record::Bundle;

/// Shards beyond these get a temporary name as soon as they are written, and are closed.
const MOST_OPEN: usize = 128;

/// Runs of `bundles` that each have at most `most_bytes` of data, or are one bundle.
pub fn divide<'b, 'a>(bundles: &'b [Bundle<'a>], most_bytes: u64) -> Result<Vec<&'b [Bundle<'a>]>> {
    let (mut shards, mut start, mut bytes) = (Vec::new(), 0, 0u64);
    for (index, bundle) in bundles.iter().enumerate() {
        bytes = bytes.saturating_add(bundle.bytes());
        if bytes > most_bytes && index > start {
            shards.push(&bundles[start..index]);
            (start, bytes) = (index, bundle.bytes());
        }
    }
    shards.push(&bundles[start..]);
    index::check_shard_count(shards.len())?;
    Ok(shards)
}

pub struct ShardSet {
    /// The single file that the set stands for.
    path: PathBuf,
    name: String,
    /// The names of the tensors in each shard.
    contents: Vec<Vec<String>>,
    total_size: u64,
    /// The shards of the set that this one replaces.
    old_shards: Vec<PathBuf>,
    closed: Vec<TempPath>,
    open: Vec<AtomicFile>,
}

impl ShardSet {
    pub fn new(path: &Path, shards: &[&[Bundle<'_>]]) -> Result<Self> {
        let Some(name) = path.file_name().and_then(|name| name.to_str()) else {
            bail!(InvalidArgument, "an index can only name shards whose names are Unicode");
        };
        index::check_stays_inside(name)?;
        let names = |shard: &&[Bundle<'_>]| {
            shard.iter().flat_map(Bundle::names).map(str::to_owned).collect()
        };
        let mut set = Self {
            path: path.to_owned(),
            name: name.to_owned(),
            contents: shards.iter().map(names).collect(),
            total_size: shards
                .iter()
                .copied()
                .flatten()
                .map(Bundle::bytes)
                .fold(0, u64::saturating_add),
            old_shards: Vec::new(),
            closed: Vec::new(),
            open: Vec::new(),
        };
        // An index may list any file, so only those that are named as our shards are its own.
        if let Ok(old) =
            Source::open(&set.index_path(), Access::READ).and_then(|it| Index::read(&it))
        {
            let (prefix, suffix) = set.affixes();
            let is_own = |it: &&String| {
                it.starts_with(&prefix) && it.ends_with(&suffix) && !it.contains('/')
            };
            let own = old.names_by_shard().keys().filter(is_own);
            set.old_shards = own.map(|shard| path.with_file_name(shard)).collect();
        }
        set.index_text(&set.shard_paths())?;
        for file in set.replaced() {
            atomic::check_replaceable(&file).map_err(write_failure).in_file(&file)?;
        }
        Ok(set)
    }

    /// What comes before and after the number in the name of a shard.
    fn affixes(&self) -> (String, String) {
        let (stem, extension) = self.name.rsplit_once('.').unwrap_or_default();
        (format!("{stem}-"), format!(".{extension}"))
    }

    fn index_path(&self) -> PathBuf {
        self.path.with_file_name(format!("{}.index.json", self.name))
    }

    pub fn shard_paths(&self) -> Vec<PathBuf> {
        let ((prefix, suffix), count) = (self.affixes(), self.contents.len());
        let name = |number| format!("{prefix}{number:05}-of-{count:05}{suffix}");
        (1..=count).map(|number| self.path.with_file_name(name(number))).collect()
    }

    /// Every file that is written over or removed, if it is there.
    pub fn replaced(&self) -> Vec<PathBuf> {
        [&[self.path.clone(), self.index_path()][..], &self.shard_paths(), &self.old_shards]
            .concat()
    }

    /// Takes the next shard, once it is written.
    pub fn add(&mut self, shard: AtomicFile) -> Result<()> {
        self.open.push(shard);
        if self.open.len() > MOST_OPEN { self.close_all() } else { Ok(()) }
    }

    fn close_all(&mut self) -> Result<()> {
        let (prefix, suffix) = self.affixes();
        for shard in self.open.drain(..) {
            self.closed.push(shard.close_as(&prefix, &suffix).map_err(write_failure)?);
        }
        Ok(())
    }

    fn index_text(&self, shards: &[impl AsRef<Path>]) -> Result<String> {
        let mut weight_map = BTreeMap::new();
        for (names, shard) in self.contents.iter().zip(shards) {
            let shard =
                shard.as_ref().file_name().and_then(|name| name.to_str()).unwrap_or_default();
            weight_map.extend(names.iter().map(|name| (name.as_str(), shard)));
        }
        index::text(weight_map, self.total_size)
    }

    /// Makes `shards` the set. They are removed if that fails, and kept from then on if not.
    fn publish(&self, shards: &mut [TempPath]) -> Result<()> {
        let text = self.index_text(shards)?;
        let write = || -> io::Result<()> {
            atomic::sync_folder_of(&self.path)?;
            let index = AtomicFile::create(&self.index_path())?;
            index.file().write_all(text.as_bytes())?;
            index.replace()
        };
        write().map_err(write_failure)?;
        shards.iter_mut().for_each(|shard| shard.disable_cleanup(true));
        atomic::sync_folder_of(&self.path).map_err(write_failure)
    }

    pub fn commit(mut self) -> Result<()> {
        self.close_all()?;
        let (mut shards, paths) = (std::mem::take(&mut self.closed), self.shard_paths());
        let mut unused = self.old_shards.clone();
        if paths.iter().any(|path| path.symlink_metadata().is_ok()) {
            // The new set takes over under its temporary names, and so frees the usual ones. If the
            // file system has no links, it stays under those.
            self.publish(&mut shards)?;
            let links =
                shards.iter().zip(&paths).map(|(shard, path)| atomic::link_over(shard, path));
            if let Ok(mut links) = links.collect::<io::Result<Vec<_>>>() {
                self.publish(&mut links)?;
                unused.retain(|old| !paths.contains(old));
                unused.extend(shards.iter().map(|shard| shard.to_path_buf()));
            }
        } else {
            let renamed =
                shards.into_iter().zip(&paths).map(|(shard, path)| atomic::rename(shard, path));
            self.publish(&mut renamed.collect::<io::Result<Vec<_>>>().map_err(write_failure)?)?;
            unused.retain(|old| !paths.contains(old));
        }
        // Readers prefer a single file to an index, so with one there this is what makes the
        // change.
        for file in [&self.path].into_iter().chain(&unused) {
            match fs::remove_file(file) {
                Err(error) if error.kind() != io::ErrorKind::NotFound => {
                    return Err(write_failure(error));
                }
                _ => {}
            }
        }
        atomic::sync_folder_of(&self.path).map_err(write_failure)
    }
}
