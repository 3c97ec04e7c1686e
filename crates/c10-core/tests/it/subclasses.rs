use std::sync::Arc;

use c10_core::dispatch::{Call, Returned};
use c10_core::*;

use crate::{refusal, tensor};

/// Claims to be a large column-major matrix on a GPU, under whatever policy it is given.
struct Pretender(Policy);

impl Subclass for Pretender {
    fn policy(&self) -> Policy {
        self.0
    }
    fn sizes<'a>(&'a self, _: &'a TensorImpl) -> Result<&'a [i64]> {
        Ok(&[100, 200])
    }
    fn strides<'a>(&'a self, _: &'a TensorImpl) -> Result<&'a [i64]> {
        Ok(&[1, 100])
    }
    fn storage_offset(&self, _: &TensorImpl) -> Result<i64> {
        Ok(5)
    }
    fn device(&self, _: &TensorImpl) -> Result<Device> {
        Ok(Device::cuda(3))
    }
    fn layout(&self, _: &TensorImpl) -> Result<Layout> {
        Ok(Layout::Jagged)
    }
}

fn pretender(policy: Policy) -> TensorImpl {
    let mut tensor = tensor(&[1u8, 2, 3, 4], &[2, 2]);
    tensor.set_subclass(Some(Arc::new(Pretender(policy))));
    tensor
}

#[test]
fn the_policy_chooses_the_hooks() -> Result<()> {
    let answers = |policy| {
        let t = pretender(policy);
        let (sizes, strides) = (t.sizes().unwrap(), t.strides().unwrap());
        format!("{sizes:?} {strides:?} {} {:?}", t.device().unwrap(), t.layout().unwrap())
    };
    assert_eq!(answers(Policy::empty()), "[2, 2] [2, 1] cpu Strided");
    assert_eq!(answers(Policy::CUSTOM_STRIDES), "[2, 2] [1, 100] cpu Strided");
    assert_eq!(answers(Policy::CUSTOM_SIZES), "[100, 200] [1, 100] cpu Strided");
    assert_eq!(
        answers(Policy::CUSTOM_DEVICE | Policy::CUSTOM_LAYOUT),
        "[2, 2] [2, 1] cuda:3 Jagged"
    );

    let large = pretender(Policy::CUSTOM_SIZES);
    assert_eq!(
        (large.dim(), large.numel()?, large.size(-1)?, large.stride(1)?),
        (2, 20_000, 200, 100)
    );
    assert_eq!((large.sym_numel()?, large.sym_storage_offset()?), (20_000.into(), 5.into()));
    assert!(
        !large.is_contiguous(MemoryFormat::Contiguous)? && large.is_non_overlapping_and_dense()?
    );
    assert!(!large.is_strides_like(MemoryFormat::ChannelsLast)?);
    assert_eq!(refusal(large.read::<u8>()), ErrorKind::Unsupported);
    assert_eq!(refusal(large.clone().set_sizes_contiguous(&[1])), ErrorKind::Unsupported);
    Ok(())
}

#[test]
fn detach_goes_to_the_top_mode_then_the_subclass() -> Result<()> {
    let detach = |t: &TensorImpl| {
        t.shallow_copy_and_detach(Some(VersionCounter::new(4)), Metadata::Frozen).unwrap()
    };
    let keeps_subclass = |t: &TensorImpl| detach(t).subclass::<Pretender>().is_some();
    assert!(keeps_subclass(&pretender(Policy::CUSTOM_DETACH)));

    let mut python = pretender(Policy::empty());
    assert!(!keeps_subclass(&python));
    python.set_python_dispatch(true);
    assert!(keeps_subclass(&python));

    let answer_with = |value: u8| {
        move |call: Call<'_>| {
            assert_eq!(call.name(), "detach");
            Ok(Returned::Tensor(tensor(&[value], &[1])))
        }
    };
    let _outer = modes::push(Arc::new(answer_with(1)));
    let _inner = modes::push(Arc::new(answer_with(2)));
    let copy = detach(&python);
    assert_eq!(*copy.read::<u8>()?, [2]);
    assert_eq!((copy.version_counter().unwrap().get(), copy.metadata()), (4, Metadata::Frozen));

    let _excluded = modes::exclude(DispatchKey::Python);
    assert!(!keeps_subclass(&python) && detach(&python).sizes()? == [2, 2]);
    Ok(())
}

#[test]
fn subclass_like_follows_keys_and_modes() {
    let plain = tensor(&[0u8], &[1]);
    let mut meta = plain.clone();
    meta.change_backend(Device::META).unwrap();
    let mut every_hook = Policy::CUSTOM_SIZES | Policy::CUSTOM_DEVICE;
    every_hook |= Policy::CUSTOM_LAYOUT | Policy::CUSTOM_DETACH;
    assert!(!plain.is_subclass_like() && !pretender(every_hook).is_subclass_like());
    assert!(TensorImpl::any_subclass_like([&plain, &meta]));
    assert!(!TensorImpl::any_subclass_like([None, Some(&plain)]));

    let _mode = modes::push(Arc::new(|call: Call<'_>| call.forward()));
    assert!(plain.is_subclass_like() && TensorImpl::any_subclass_like([None]));
}
