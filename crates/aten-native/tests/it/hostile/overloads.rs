//! Every overload in the registry, with one tensor in the place of each that it takes.

use aten_native::dispatch::{Returned, Value};
use aten_native::registry::Overload;
use aten_native::{Device, Result, ScalarType, Tensor};

pub fn call(overload: &'static Overload, tensor: &Tensor) -> Result<Vec<Tensor>> {
    let list = [tensor.as_impl().clone(), tensor.as_impl().clone()];
    let indices = [None, Some(tensor.as_impl().clone())];
    let values = overload.schema().parameters().iter().map(|it| match (it.default(), it.kind()) {
        (Some(default), _) => default,
        (_, "Tensor?[]") => Value::OptionalTensors(&indices),
        (_, kind) if kind.starts_with("Tensor") && kind.contains('[') => Value::Tensors(&list),
        (_, kind) if kind.starts_with("Tensor") => Value::Tensor(tensor.as_impl()),
        (_, kind) if kind.ends_with('?') => Value::None,
        (_, kind) if kind.contains('[') => Value::Ints(&[1]),
        (_, "str") => Value::Text("sum"),
        (_, "ScalarType") => Value::Dtype(ScalarType::Float),
        (_, "Device") => Value::Device(Device::CPU),
        _ => Value::Int(1),
    });
    match overload.call(values.collect())? {
        Returned::Tensor(result) => Ok(vec![result.try_into()?]),
        _ => Ok(Vec::new()),
    }
}
