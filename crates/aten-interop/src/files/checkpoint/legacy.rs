//! Lists the format from before PyTorch 1.6: five pickles, and then each storage after its length.

use std::sync::Arc;

use c10_core::{Result, bail, ensure};

use super::input::Input;
use super::pickle;
use super::read::{catalog, new_heap};
use super::storages::{Home, Storages};
use crate::files::read::catalog::Catalog;
use crate::files::read::extent::Extent;
use crate::files::read::source::{Source, read_array};
use crate::files::tree::heap::Ref;
use crate::files::tree::spelling::key_text;

const VERSION: i64 = 1001;

pub fn read_legacy(source: &Arc<Source>) -> Result<Catalog> {
    let whole = Extent::new(source, 0, source.len())?;
    let (mut input, mut heap) = (Input::new(&whole), new_heap(source));
    // Whatever machine wrote them, the storages are little-endian.
    let mut storages = Storages::new(source, Home::AfterPickle, false);
    let mut next = || pickle::run(&mut input, &mut heap, &mut storages);
    let (_magic, version) = (next()?, next()?);
    ensure!(
        version == Ref::Int(VERSION),
        Format,
        "its version of `torch.save`'s format is unknown"
    );
    let (_system, root, keys) = (next()?, next()?, next()?);
    heap.root = root;

    let Some(keys) = heap.sequence(keys) else {
        bail!(Format, "it is damaged: it has no list of its storages");
    };
    let mut position = input.position();
    for &key in keys {
        let count = u64::from_le_bytes(read_array(source.reader_at(position))?);
        position = storages.place(&key_text(&heap, key), count, position + 8)?;
    }
    storages.check_all_placed()?;
    catalog(heap, storages)
}
