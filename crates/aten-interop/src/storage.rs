//! Between storages and tensors.

use aten_native::Tensor;
use c10_core::{Result, ScalarType, Storage, Strided};

pub fn view(storage: Storage, dtype: ScalarType, layout: Strided) -> Result<Tensor> {
    Tensor::from_storage(storage, dtype, layout.offset(), layout.sizes(), Some(layout.strides()))
}
