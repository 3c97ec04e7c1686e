//! A back end on `PrivateUse1`, from an allocator and one kernel. Its "device memory" is a storage
//! on the host that only this back end can see.

use aten_native::dispatch::DispatchKey;
use aten_native::{
    Allocator, DataPtr, Device, DeviceType, Lease, Result, ScalarType, Storage, Tensor, TensorImpl,
    ops, set_allocator,
};

const TOY: Device = Device::new(DeviceType::PrivateUse1, Some(0));

/// What stands behind a block of the toy device.
struct DeviceMemory(Storage);

struct ToyAllocator;

// SAFETY: a block is as many zeros as were asked for, and the copy waits only for copies between
// host storages, which never need a toy one.
unsafe impl Allocator for ToyAllocator {
    fn allocate(&self, _: Device, nbytes: usize) -> Result<DataPtr> {
        let memory = DeviceMemory(Storage::new(nbytes, Device::CPU)?);
        // SAFETY: the library never follows a pointer on our device, and nor do we.
        Ok(unsafe { DataPtr::from_raw(std::ptr::dangling_mut(), nbytes, TOY, memory) })
    }

    unsafe fn copy_data(&self, to: &DataPtr, from: &DataPtr, nbytes: usize) -> Result<()> {
        if let (Some(DeviceMemory(to)), Some(DeviceMemory(from))) = (to.owner(), from.owner()) {
            to.write_bytes()?[..nbytes].copy_from_slice(&from.read_bytes()?[..nbytes]);
        }
        Ok(())
    }
}

/// The same elements as a tensor on the CPU. A real back end would launch a kernel instead.
fn on_host(tensor: &TensorImpl) -> Result<Tensor> {
    let lease = Lease::new(tensor.region()?.shared())?;
    let tensor = Tensor::try_from(tensor.clone())?;
    let storage = match lease.owner() {
        Some(DeviceMemory(storage)) => storage.clone(),
        None if tensor.device().is_cpu() => tensor.storage()?.clone(),
        None => Storage::new(0, Device::CPU)?,
    };
    let (offset, strides) = (tensor.storage_offset()?, tensor.strides()?);
    Tensor::from_storage(storage, tensor.dtype(), offset, tensor.sizes()?, Some(strides))
}

fn main() -> Result<()> {
    set_allocator(DeviceType::PrivateUse1, &ToyAllocator)?;
    ops::COPY_
        .register(DispatchKey::PrivateUse1, |_, (dst, src)| on_host(dst)?.copy_(&on_host(src)?))?;

    // Everything below is built on those two.
    let rows = Tensor::arange(0, 6, 1, ScalarType::Int, TOY)?.view([2, 3])?;
    let ones = Tensor::ones([2, 1], ScalarType::Float, TOY)?;
    let joined = Tensor::cat(&[rows, ones], 1)?;
    let mut picked = joined.index_select(1, &Tensor::from_vec(vec![3i64, 0], [2])?)?;
    picked.resize_([3, 2])?;
    picked.select(0, 2)?.fill_(9)?;

    println!("{picked}");
    assert_eq!(picked.device(), TOY);
    assert_eq!(picked.to_vec::<f32>()?, [1., 0., 1., 3., 9., 9.]);
    assert!(picked.equal(&picked.t()?.contiguous()?.t()?)?);
    Ok(())
}

#[test]
fn runs() -> Result<()> {
    main()
}
