//! A zip archive as members, for a format that another crate reads.

use std::path::Path;
use std::sync::Arc;

use c10_core::{Result, Storage, bail, ensure};

use super::archive::{self, Members, in_member};
use super::blob::Blob;
use super::detect;
use super::extent::Extent;
use super::source::{Access, Source, read_bytes};
use crate::files::TensorFile;
use crate::files::errors::Quoted;

/// An open zip archive. Its errors do not name the file.
#[derive(Debug)]
pub struct Container {
    source: Arc<Source>,
    members: Members,
}

impl Container {
    /// Reads the directory, or gives `None` for a file that is no zip archive.
    ///
    /// # Safety
    /// If it `is_mapped`, as for [`open_mapped`](crate::open_mapped).
    ///
    /// # Errors
    /// The file cannot be read, or the directory is damaged.
    pub unsafe fn open(path: &Path, is_mapped: bool) -> Result<Option<Self>> {
        // SAFETY: the caller promises that a mapped file does not change.
        let access = if is_mapped { unsafe { Access::mapped() } } else { Access::READ };
        let source = Source::open(path, access)?;
        if read_bytes(source.reader_at(0), source.len().min(2))? != b"PK" {
            // This names an empty file, a web page, or a pointer of Git LFS.
            return detect::check_known(&source).map(|()| None);
        }
        Ok(Some(Self { members: archive::members(&source)?, source }))
    }

    /// The members' names, in order.
    pub fn names(&self) -> impl Iterator<Item = &str> + Clone {
        self.members.keys().map(String::as_str)
    }

    /// How many bytes a member has.
    pub fn size_of(&self, name: &str) -> Option<u64> {
        self.members.get(name).map(Extent::len)
    }

    fn with<T>(&self, name: &str, read: impl FnOnce(Extent) -> Result<T>) -> Result<T> {
        let Some(extent) = self.members.get(name) else {
            bail!(Format, "it has no member {}", Quoted(name))
        };
        read(extent.clone().without_blank_checksum()).map_err(|error| in_member(error, name))
    }

    /// A member's bytes.
    ///
    /// # Errors
    /// It is absent or damaged, or has more than `limit`.
    pub fn bytes(&self, name: &str, limit: u64) -> Result<Vec<u8>> {
        self.with(name, |extent| extent.read_all(limit))
    }

    /// A member as a storage, which is read-only if it is mapped.
    ///
    /// # Errors
    /// It is absent or damaged.
    pub fn storage(&self, name: &str) -> Result<Storage> {
        self.with(name, |extent| {
            let blob = Blob::new(extent);
            blob.mapped()?.map_or_else(|| blob.read(0..blob.len()), Ok)
        })
    }

    /// A member that is a checkpoint.
    ///
    /// # Errors
    /// It is absent or damaged.
    pub fn checkpoint(&self, name: &str) -> Result<TensorFile> {
        self.with(name, |extent| {
            ensure!(extent.len() > 0, Format, "it is empty");
            let inner = self.source.holding(extent.read_all(u64::MAX)?);
            TensorFile::new(self.source.path(), detect::read(&inner, None)?)
        })
    }
}
