//! Tests of the public API.

mod autograd;
mod caffe2;
mod dispatcher;
mod hostile;
mod key_transitions;
mod leases;
mod subclasses;
mod tensor_impl;
mod thread_modes;

use c10_core::{DispatchKey, Element, ErrorKind, Result, Storage, TensorImpl};

fn tensor<T: Element>(values: &[T], sizes: &[i64]) -> TensorImpl {
    let storage = Storage::from_vec(values.to_vec());
    let mut tensor = TensorImpl::new(storage, DispatchKey::CPU.into(), T::DTYPE.into());
    tensor.set_sizes_contiguous(sizes).unwrap();
    tensor
}

#[track_caller]
fn refusal<T>(result: Result<T>) -> ErrorKind {
    result.err().expect("the call should be refused").kind()
}
