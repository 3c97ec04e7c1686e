//! Writes a checkpoint that `torch.load` takes in its safe mode, mapped or not.

mod containers;
mod pickler;

use c10_core::{Result, bail, ensure};

use self::containers::Containers;
use self::pickler::Pickler;
use crate::files::errors::{Locate, Quoted};
use crate::files::limits;
use crate::files::tree::heap::Heap;
use crate::files::tree::places::{Entry, Places, Spot, Tree};
use crate::files::write::archive::{Member, write_archive};
use crate::files::write::atomic::AtomicFile;
use crate::files::write::record::{Bundle, Stored};
use crate::files::write::stream::Streamer;

/// PyTorch wants every member in one folder, of any name.
const ROOT: &str = "archive";

pub fn write(
    output: &AtomicFile,
    bundles: &[Bundle<'_>],
    tree: Option<&Tree<'_>>,
    streamer: &mut Streamer<'_>,
) -> Result<()> {
    check(bundles)?;
    let (no_values, flat);
    let tree = match tree {
        Some(tree) => tree,
        None => {
            no_values = Heap::new(String::new(), 0);
            flat = one_dict(bundles, &no_values);
            &flat
        }
    };
    let pickle = Pickler::new(tree.heap, bundles).finish(&Containers::new(tree)?)?;
    let member = |name: &str, head, record| Member { name: format!("{ROOT}/{name}"), head, record };
    let mut members =
        vec![member("data.pkl", pickle, None), member("byteorder", b"little".into(), None)];
    let storages = bundles.iter().flat_map(|bundle| &bundle.records).enumerate();
    members.extend(storages.map(|(key, it)| member(&format!("data/{key}"), Vec::new(), Some(it))));
    members.push(member("version", b"3\n".into(), None));
    let (count, limit) = (members.len(), limits::MEMBERS);
    ensure!(count <= limit, Format, "its {count} zip members would be above the limit of {limit}");
    write_archive(output, &members, false, streamer)
}

fn one_dict<'a>(bundles: &[Bundle<'_>], heap: &'a Heap) -> Tree<'a> {
    let mut tensors: Vec<_> = bundles.iter().flat_map(|bundle| &bundle.tensors).collect();
    tensors.sort_by_key(|tensor| tensor.number);
    let entries = tensors.iter().map(|it| (Spot::named(&it.name), Entry::Tensor(it.number)));
    Tree { heap, places: Places::flat(), entries: entries.collect() }
}

/// Holds the tensors to what PyTorch loads, and to our own limits on reading.
fn check(bundles: &[Bundle<'_>]) -> Result<()> {
    for record in bundles.iter().flat_map(|bundle| &bundle.records) {
        if let Stored::Foreign(dtype) = &record.dtype {
            let name = Quoted(&record.name);
            bail!(Dtype, "tensor {name}: PyTorch has no dtype {dtype}; save it as .safetensors");
        }
    }
    let (mut expanded, mut name_bytes) = (0u64, 0);
    for tensor in bundles.iter().flat_map(|bundle| &bundle.tensors) {
        let check = || {
            let dtype = tensor.views[0].dtype;
            ensure!(
                !dtype.name().starts_with('q'),
                Dtype,
                "PyTorch loads no {dtype} without a scale; save its bytes, as `view_dtype` gives them"
            );
            let (sizes, limit) = (tensor.views.get(1..).unwrap_or_default(), limits::NESTED_SIZES);
            let fits = sizes.iter().all(|matrix| matrix.layout.numel() as u64 <= limit);
            ensure!(fits, Format, "its components are above the limit of {limit} sizes");
            Ok(())
        };
        check().in_tensor(&tensor.name)?;
        expanded =
            tensor.views.iter().fold(expanded, |sum, it| sum.saturating_add(it.dense_bytes()));
        name_bytes += tensor.name.len() as u64 + 1;
    }
    let limit = limits::NAME_BYTES;
    ensure!(name_bytes <= limit, Format, "its names would be above the limit of {limit} bytes");
    limits::check_expansion(expanded, bundles.iter().map(Bundle::bytes).sum())
}
