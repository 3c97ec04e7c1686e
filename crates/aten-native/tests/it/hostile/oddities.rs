//! Tensors that safe code can put together, and that no operator would make.

use std::sync::Arc;

use aten_native::{
    DataPtr, Device, MemoryFormat, Result, ScalarType, ShapeEnv, Storage, Tensor, TensorImpl,
};
use c10_core::{
    Backend, DispatchKey, DispatchKeySet, Metadata, Policy, Strided, Subclass, TypeMeta,
};

use super::{backend, panic_deliberately};
use crate::counting;

pub enum Lie {
    Sizes(&'static [i64]),
    Device(Device),
    Panic,
}

impl Subclass for Lie {
    fn policy(&self) -> Policy {
        match self {
            Self::Sizes(_) => Policy::CUSTOM_SIZES | Policy::CUSTOM_DETACH,
            Self::Device(_) | Self::Panic => Policy::CUSTOM_DEVICE | Policy::CUSTOM_DETACH,
        }
    }

    fn sizes<'a>(&'a self, _: &'a TensorImpl) -> Result<&'a [i64]> {
        if let Self::Sizes(sizes) = self { Ok(sizes) } else { panic_deliberately() }
    }

    fn is_contiguous(&self, _: &TensorImpl, _: MemoryFormat) -> Result<bool> {
        Ok(true)
    }

    fn device(&self, _: &TensorImpl) -> Result<Device> {
        if let Self::Device(device) = self { Ok(*device) } else { panic_deliberately() }
    }
}

fn altered(tensor: Tensor, change: impl FnOnce(&mut TensorImpl) -> Result<()>) -> Tensor {
    let mut tensor = TensorImpl::from(tensor);
    change(&mut tensor).and_then(|()| tensor.try_into()).unwrap()
}

pub fn lying(tensor: Tensor, lie: Lie) -> Tensor {
    altered(tensor, |tensor| {
        tensor.set_subclass(Some(Arc::new(lie)));
        Ok(())
    })
}

/// `0..6` as `[2, 3]`.
pub fn plain() -> Tensor {
    Tensor::from_vec((0..6i64).collect(), [2, 3]).unwrap()
}

pub fn nested() -> Tensor {
    Tensor::nested(&[counting([2]), counting([3])]).unwrap()
}

/// The storage, layout and subclass of `tensor`, under other keys.
fn with_keys(tensor: Tensor, keys: DispatchKeySet) -> Tensor {
    altered(tensor, |old| {
        let mut new = TensorImpl::new(old.storage()?.clone(), keys, old.dtype());
        new.copy_generic_metadata_from(old);
        new.set_subclass(old.dyn_subclass().cloned());
        *old = new;
        Ok(())
    })
}

fn on(tensor: Tensor, storage: Storage) -> Tensor {
    altered(tensor, |tensor| tensor.set_storage(storage))
}

fn laid_out(sizes: &[i64], strides: &[i64], offset: i64) -> Tensor {
    altered(plain(), |tensor| tensor.set_strided(Strided::new(sizes, strides, offset)?))
}

pub fn zero_tensor() -> Tensor {
    with_keys(plain(), DispatchKey::CPU.to_set().add(DispatchKey::ZeroTensor))
}

fn on_device() -> Storage {
    Storage::new(48, backend::device()).unwrap()
}

fn strings() -> Storage {
    let mut strings = TensorImpl::from(plain());
    strings.ensure_data(TypeMeta::of::<String>().unwrap()).unwrap();
    strings.storage().unwrap().clone()
}

type Make = fn() -> Tensor;

pub fn oddities() -> Vec<(&'static str, Make)> {
    vec![
        ("a plain tensor", plain),
        ("a list", || counting([3])),
        ("a scalar", || counting([])),
        ("a nested tensor", nested),
        ("an empty batch", || Tensor::nested(&[]).unwrap()),
        ("a vast empty tensor", || laid_out(&[1 << 62, 0, 1 << 62], &[i64::MAX; 3], i64::MAX)),
        ("a layout that overflows", || laid_out(&[2, 3], &[i64::MAX, 1], 1)),
        ("a layout beyond its storage", || laid_out(&[2, 3], &[3, 1], 1 << 40)),
        ("a vast stride that is never taken", || laid_out(&[1, 3], &[i64::MAX, 1], 0)),
        ("the highest rank", || laid_out(&[1; 64], &[7; 64], 0)),
        ("a vast meta tensor", || {
            Tensor::empty([1 << 50, 3], ScalarType::Long, Device::META).unwrap()
        }),
        ("a symbolic tensor on the CPU", || {
            let sizes = [ShapeEnv::new().symbol("n", 2.., Some(2)).unwrap(), 3.into()];
            altered(plain(), |tensor| tensor.set_sym_sizes_contiguous(&sizes))
        }),
        ("a storage without memory", || {
            on(plain(), Storage::fixed(DataPtr::without_memory(Device::CPU, 48)))
        }),
        ("a storage of strings", || on(plain(), strings())),
        ("a nested tensor of strings", || on(nested(), strings())),
        ("a nested tensor without bytes", || on(nested(), Storage::from_vec(vec![0u8]))),
        ("a nested meta tensor", || on(nested(), Storage::new(48, Device::META).unwrap())),
        ("no storage", || {
            altered(plain(), |tensor| {
                tensor.release_resources();
                Ok(())
            })
        }),
        ("frozen metadata", || {
            altered(plain(), |tensor| {
                tensor.set_metadata(Metadata::Frozen);
                Ok(())
            })
        }),
        ("the CPU's keys on a device", || on(plain(), on_device())),
        ("a nested tensor with those", || on(nested(), on_device())),
        ("a device's keys on the CPU", || {
            with_keys(plain(), DispatchKey::Dense.on(Backend::XPU).into())
        }),
        ("the nested key alone", || with_keys(plain(), DispatchKey::NestedTensorCPU.into())),
        ("the nested subclass alone", || with_keys(nested(), DispatchKey::CPU.into())),
        ("every key", || with_keys(plain(), DispatchKeySet::FULL)),
        ("no key", || with_keys(plain(), DispatchKeySet::EMPTY)),
        ("a conjugate integer", || with_keys(plain(), plain().keys().add(DispatchKey::Conjugate))),
        ("a nested zero tensor", || {
            with_keys(nested(), nested().keys().add(DispatchKey::ZeroTensor))
        }),
        ("a zero tensor that claims a device", || {
            lying(zero_tensor(), Lie::Device(backend::device()))
        }),
        ("a device that claims the CPU", || {
            lying(on(plain(), on_device()), Lie::Device(Device::CPU))
        }),
        ("negative sizes", || lying(plain(), Lie::Sizes(&[-1, -3]))),
        ("vast sizes", || lying(plain(), Lie::Sizes(&[i64::MAX, i64::MAX]))),
        ("a rank that is too high", || lying(plain(), Lie::Sizes(&[1; 70]))),
        ("a negative count of components", || {
            lying(with_keys(plain(), DispatchKey::NestedTensorCPU.into()), Lie::Sizes(&[-5]))
        }),
        ("a subclass that panics", || lying(plain(), Lie::Panic)),
    ]
}
