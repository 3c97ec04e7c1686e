//! The zip format of `torch.save`: a pickle that describes views, and a member for each storage.

mod globals;
mod names;
mod pickle;
mod storages;
mod value;

use c10_core::{Result, bail, ensure};

use self::storages::Storages;
use self::value::Heap;
use super::errors::Quoted;
use super::limits;
use super::read::archive::{Members, in_member};
use super::read::catalog::{Catalog, TensorInfo};
use super::read::source::Source;

pub fn read(source: &Source, members: &Members) -> Result<Catalog> {
    // TorchScript and exported programs may keep pickles of that name further down.
    let roots = members.keys().filter_map(|name| name.strip_suffix("data.pkl"));
    let Some(root) =
        roots.filter(|root| root.is_empty() || root.ends_with('/')).min_by_key(|root| root.len())
    else {
        bail!(Format, "it is a zip archive with no `data.pkl`, so `torch.save` did not write it");
    };
    ensure!(
        !members.contains_key(&format!("{root}constants.pkl")),
        Format,
        "it is a TorchScript archive, which holds code; \
         in Python, save `torch.jit.load(path).state_dict()` with `torch.save`"
    );
    let member = |name: &str, limit: u64| {
        let name = format!("{root}{name}");
        let extent = members.get(&name).map(|extent| extent.clone().without_blank_checksum());
        let bytes = extent.map(|extent| extent.read_all(limit)).transpose();
        bytes.map_err(|error| in_member(error, &name))
    };
    let big_endian = match member("byteorder", 64)?.as_deref() {
        None | Some(b"little") => false,
        Some(b"big") => true,
        Some(other) => {
            bail!(Format, "its byte order {} is unknown", Quoted(&String::from_utf8_lossy(other)))
        }
    };
    let pickle = member("data.pkl", limits::pickle_bytes(source.len()))?.unwrap_or_default();

    let mut heap = Heap::new(&pickle);
    let mut storages = Storages::new(members, root, big_endian);
    let object = pickle::run(&mut heap, &mut storages)?;
    let tensors: Vec<_> = names::name_tensors(&heap, object, &source.stem())?
        .into_iter()
        .map(|(name, index)| TensorInfo::new(name, heap.tensors[index].clone()))
        .collect();

    let views = tensors.iter().flat_map(|tensor| tensor.content().views());
    let expanded = views.fold(0u64, |sum, view| sum.saturating_add(view.dense_bytes()));
    limits::check_expansion(expanded, source.len())?;
    Ok(Catalog { blobs: storages.blobs, tensors, metadata: None })
}

fn too_deep() -> String {
    format!("its nesting is above the limit of {} levels", limits::NESTING)
}
