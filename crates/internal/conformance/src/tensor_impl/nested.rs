//! The steps that make a `NestedTensorImpl`, or a buffer from one.

use aten_nested::NestedTensorImpl;
use c10_core::TensorImpl;

use crate::matrices::nested_layout;
use crate::step::{Outcome, Step};

pub fn create(base: &TensorImpl, step: Step) -> Outcome<TensorImpl> {
    let nested = || NestedTensorImpl::try_from(base.clone());
    Ok(match step.op() {
        "nested_from_sizes" => {
            NestedTensorImpl::from_sizes(base, step.get::<Vec<Vec<i64>>>("sizes")?)?.into()
        }
        "nested_from_buffer" => NestedTensorImpl::from_buffer(base, nested_layout(step)?)?.into(),
        "nested_view" => NestedTensorImpl::new_view(base, nested_layout(step)?)?.into(),
        "nested_from_storage" => {
            let (storage, keys) = (base.storage()?.clone(), step.get("keys")?);
            NestedTensorImpl::new(storage, keys, base.dtype(), nested_layout(step)?)?.into()
        }
        "get_buffer" => nested()?.buffer()?,
        "get_storage_as_tensor" => nested()?.storage_as_tensor()?,
        _ => step.unknown()?,
    })
}
