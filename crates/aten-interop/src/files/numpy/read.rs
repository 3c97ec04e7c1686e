//! Lists `.npy` and `.npz` files.

use std::io::Read;
use std::sync::Arc;

use c10_core::{Result, ensure};

use super::header::Header;
use crate::files::byte_order::swap_width;
use crate::files::descr;
use crate::files::read::archive::{Members, in_member};
use crate::files::read::blob::Blob;
use crate::files::read::catalog::{Catalog, Content, Extra, Raw, TensorInfo};
use crate::files::read::extent::Extent;
use crate::files::read::source::Source;

pub fn read_npy(source: &Arc<Source>) -> Result<Catalog> {
    let mut catalog = Catalog::default();
    add_array(&mut catalog, source.stem(), Extent::new(source, 0, source.len())?)?;
    Ok(catalog)
}

pub fn read_npz(members: &Members) -> Result<Catalog> {
    let mut catalog = Catalog::default();
    for (member, extent) in members {
        if let Some(name) = member.strip_suffix(".npy") {
            add_array(&mut catalog, name.to_owned(), extent.clone())
                .map_err(|error| in_member(error, member))?;
        } else {
            let bytes = catalog.add_bytes(extent.clone())?;
            let extra = Extra::lost(member, "it is a member of the archive that is no array");
            catalog.extras.push(Extra { member: Some(bytes), ..extra });
        }
    }
    ensure!(
        members.is_empty() || !catalog.tensors.is_empty(),
        Format,
        "it is a zip archive with neither `.npy` members nor a `data.pkl`, so neither NumPy nor \
         `torch.save` wrote it"
    );
    Ok(catalog)
}

fn add_array(catalog: &mut Catalog, name: String, extent: Extent) -> Result<()> {
    let (header, header_len) = Header::read(extent.reader().take(extent.len()))?;
    let content = match descr::parse(&header.descr) {
        Err(dtype) => {
            let raw = Raw::Npy(catalog.add_bytes(extent)?);
            Content::of_foreign_dtype(&dtype, &header.shape, Some(raw))
        }
        Ok((dtype, big_endian)) => {
            let layout = descr::layout(&header.shape, header.fortran_order)?;
            let found = u128::from(extent.len() - header_len);
            let needed = layout.numel() as u128 * dtype.item_size() as u128;
            ensure!(
                found == needed,
                Format,
                "it is {}: shape {:?} of {dtype} takes {needed} bytes, and it has {found}",
                if found < needed { "cut short" } else { "damaged, or holds several arrays" },
                header.shape,
            );
            let mut blob = Blob::new(extent).after_header(header_len);
            blob.require_swap(swap_width(dtype, big_endian))?;
            Content::Dense(catalog.add_blob(blob, dtype, layout)?)
        }
    };
    catalog.tensors.push(TensorInfo::new(name, content));
    Ok(())
}
