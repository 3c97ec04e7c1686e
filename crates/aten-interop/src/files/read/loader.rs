//! Turns the views that a file lists into tensors.

use std::cell::RefCell;
use std::collections::HashMap;
use std::path::Path;

use aten_native::{NestedLayout, Tensor};
use c10_core::{Result, Storage, Strided};

use super::blob::Blob;
use super::catalog::{Content, View};
use crate::files::errors::Locate;
use crate::files::limits;

/// A storage up to this size is read whole for any view of it.
const SMALL_BYTES: u64 = 64 << 10;
/// The most that is decoded into memory for a tensor that is only passing through.
const PASSING_BYTES: u64 = 1 << 20;

/// What the tensors are for.
#[derive(Clone, Copy)]
pub enum Purpose<'a> {
    /// Each has memory of its own.
    Apart,
    /// Those that share a storage in the file share one.
    Tied,
    /// They are read once and dropped. What must be decoded goes through files in this folder.
    Passing(&'a Path),
}

pub struct Loader<'a> {
    path: &'a Path,
    blobs: &'a [Blob],
    purpose: Purpose<'a>,
    shared: RefCell<HashMap<usize, Storage>>,
}

impl<'a> Loader<'a> {
    /// `path` is the file that was opened, which the caller names in errors.
    pub fn new(path: &'a Path, blobs: &'a [Blob], purpose: Purpose<'a>) -> Self {
        Self { path, blobs, purpose, shared: RefCell::default() }
    }

    pub fn path(&self) -> &Path {
        self.path
    }

    pub fn tensor(&self, content: &Content) -> Result<Tensor> {
        let (view, layout) = self.locate(content)?;
        let tensor = self.view(&view)?;
        match (layout, view.cast_to) {
            (Some(layout), _) => Tensor::nested_from_buffer(&tensor, &layout),
            (None, Some(dtype)) => tensor.to_dtype(dtype),
            (None, None) => Ok(tensor),
        }
    }

    /// Where a tensor's elements are, without reading them. For a nested tensor that is a run of
    /// its storage, with the layout there.
    pub fn locate(&self, content: &Content) -> Result<(View, Option<NestedLayout>)> {
        let load = |view: &View| self.view(view);
        let (part, layout) = match content {
            Content::Nested(nested) => (&nested.buffer, nested.layout(load)?),
            Content::Jagged(jagged) => (&jagged.values, jagged.layout(load)?),
            Content::Dense(view) => return Ok((view.clone(), None)),
            Content::Foreign(foreign) => return Err(foreign.refusal()),
        };
        let bytes = (layout.numel() as u64).saturating_mul(part.dtype.item_size() as u64);
        limits::check_expansion(bytes, self.blobs[part.blob].source().len())?;
        // The layout counts from the start of the storage, whatever of it the part views.
        let span = layout.span();
        let run = Strided::new(&[span.end - span.start], &[1], span.start)?;
        let run = View::new(self.blobs, part.blob, part.dtype, run)?.layout;
        Ok((View { layout: run, cast_to: None, ..part.clone() }, Some(layout.rebased(span.start)?)))
    }

    /// The tensor in the dtype that it is stored in.
    pub fn view(&self, view: &View) -> Result<Tensor> {
        let (storage, layout) = match self.blobs[view.blob].source().path() {
            shard if shard != self.path => self.storage(view).in_file(shard)?,
            _ => self.storage(view)?,
        };
        let mut tensor = crate::storage::view(storage, view.dtype, layout)?;
        if view.conjugate {
            tensor = tensor.conj()?;
        }
        if view.negative {
            tensor = tensor.neg_view()?;
        }
        Ok(tensor)
    }

    fn storage(&self, view: &View) -> Result<(Storage, Strided)> {
        let (blob, layout) = (&self.blobs[view.blob], view.layout.clone());
        if let Some(storage) = self.shared.borrow().get(&view.blob) {
            return Ok((storage.clone(), layout));
        }
        let most_decoded = if blob.is_shared() { SMALL_BYTES } else { PASSING_BYTES };
        let whole = match (blob.mapped()?, self.purpose) {
            (Some(mapped), Purpose::Tied) => mapped,
            (Some(mapped), _) => return Ok((mapped, layout)),
            (None, Purpose::Tied) => blob.read(0..blob.len())?,
            (None, Purpose::Passing(folder)) if !blob.is_plain() && blob.len() > most_decoded => {
                blob.spilled(folder)?
            }
            (None, _) => return copy_for(view, blob),
        };
        if blob.is_shared() {
            self.shared.borrow_mut().insert(view.blob, whole.clone());
        }
        Ok((whole, layout))
    }
}

/// A copy of the blob, or of the view's part if that is small, so that reading many views of one
/// large storage costs what they hold.
fn copy_for(view: &View, blob: &Blob) -> Result<(Storage, Strided)> {
    let bytes = view.byte_span()?;
    if blob.len() <= SMALL_BYTES.max(2 * (bytes.end - bytes.start)) {
        return Ok((blob.read(0..blob.len())?, view.layout.clone()));
    }
    Ok((blob.read(bytes)?, view.layout.clone().with_offset(0)?))
}
