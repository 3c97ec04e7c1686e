//! What the impl suite observes of a tensor.

use aten_nested::NestedTensorImpl;
use c10_core::{MemoryFormat, TensorImpl};
use serde_json::json;

use super::Registers;
use super::arguments::dtype_name;
use crate::matrices;
use crate::step::{Outcome, mask, merged};

impl Registers {
    pub(super) fn snapshot(&self, register: usize) -> Outcome {
        let tensor = self.tensor(register)?;
        let peers = |is_related: &dyn Fn(&TensorImpl) -> bool| {
            let others = (0..self.tensors.len()).filter(|&other| other != register);
            others.filter(|&other| self.tensor(other).is_ok_and(is_related)).collect::<Vec<_>>()
        };
        let version = tensor.version_counter().map(|counter| {
            let shares = |other: &TensorImpl| {
                other.version_counter().is_some_and(|c| c.is_alias_of(counter))
            };
            json!({"value": counter.get(), "shared_with": peers(&shares)})
        });
        let storage = tensor.storage().ok().map(|storage| {
            json!({
                "nbytes": storage.nbytes(),
                "resizable": storage.is_resizable(),
                "initialized": tensor.is_storage_initialized().ok(),
                "shared_with": peers(&|other| other.storage().is_ok_and(|s| s.is_alias_of(storage))),
            })
        });
        let common = json!({
            "keys": mask(tensor.keys()),
            "dtype": dtype_name(tensor.dtype()),
            "device": tensor.device().ok().map(|device| device.to_string()),
            "numel": tensor.numel()?,
            "layout_flags": layout_flags(tensor)?,
            "flags": flags(tensor),
            "version": version,
            "storage": storage,
        });
        let shape = match NestedTensorImpl::layout_of(tensor) {
            Some(layout) => matrices::describe(layout, "nested_")?,
            None => json!({
                "sizes": tensor.sizes()?,
                "strides": tensor.strides()?,
                "offset": tensor.storage_offset()?,
            }),
        };
        Ok(merged(common, shape))
    }
}

fn raised(flags: &[(&'static str, bool)]) -> Vec<&'static str> {
    flags.iter().filter(|flag| flag.1).map(|flag| flag.0).collect()
}

fn layout_flags(tensor: &TensorImpl) -> Outcome<Vec<&'static str>> {
    let contiguous = ("contiguous", tensor.is_contiguous(MemoryFormat::Contiguous)?);
    if NestedTensorImpl::layout_of(tensor).is_some() {
        return Ok(raised(&[contiguous]));
    }
    Ok(raised(&[
        contiguous,
        ("channels_last", tensor.is_contiguous(MemoryFormat::ChannelsLast)?),
        ("channels_last_3d", tensor.is_contiguous(MemoryFormat::ChannelsLast3d)?),
        ("like_channels_last", tensor.is_strides_like(MemoryFormat::ChannelsLast)?),
        ("like_channels_last_3d", tensor.is_strides_like(MemoryFormat::ChannelsLast3d)?),
        ("non_overlapping_and_dense", tensor.is_non_overlapping_and_dense()?),
    ]))
}

fn flags(tensor: &TensorImpl) -> Vec<&'static str> {
    raised(&[
        ("inference", tensor.is_inference()),
        ("requires_grad", tensor.requires_grad()),
        ("conj", tensor.is_conj()),
        ("neg", tensor.is_neg()),
        ("zerotensor", tensor.is_zero_tensor()),
        ("python_dispatch", tensor.is_python_dispatch()),
        ("subclass_like", tensor.is_subclass_like()),
        ("sparse", tensor.is_sparse()),
        ("sparse_compressed", tensor.is_sparse_compressed()),
        ("quantized", tensor.is_quantized()),
        ("mkldnn", tensor.is_mkldnn()),
        ("nested", tensor.is_nested()),
        ("wrapped_number", tensor.is_wrapped_number()),
    ])
}
