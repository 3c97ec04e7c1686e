//! Tests of the public API.

mod api;
mod collating;
mod ergonomics;
mod factories;
mod guards;
mod hooks;
#[cfg(not(miri))]
mod hostile;
mod messages;
mod nested;
mod operators;
mod pitfalls;
mod planes;
mod products;
mod ragged_operators;
mod short_rows;
mod symbolic;
mod threads;

use aten_native::{Device, ErrorKind, Result, ScalarType, Tensor};

/// `0, 1, 2, ...` as `i64`, in row-major order.
fn counting(sizes: impl AsRef<[i64]>) -> Tensor {
    let numel = sizes.as_ref().iter().product();
    Tensor::arange(0, numel, 1, ScalarType::Long, Device::CPU).unwrap().view(sizes).unwrap()
}

fn values(tensor: &Tensor) -> Vec<i64> {
    tensor.to_dtype(ScalarType::Long).unwrap().to_vec().unwrap()
}

#[track_caller]
fn refusal<T>(result: Result<T>) -> ErrorKind {
    result.err().expect("the call should be refused").kind()
}
