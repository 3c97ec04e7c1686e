//! Launches a kernel of your own on a strided tensor, with cudarc, on your own stream.
//!
//! No call here synchronises by hand. The guard makes the stream wait for the upload. The host
//! waits in `to_vec`, for the kernel and the download.

use anyhow::Result;
use aten_native::cuda::{Stream, TensorInfo};
use aten_native::{Device, ScalarType, Tensor};
use cudarc::driver::{CudaContext, DeviceRepr, LaunchConfig, PushKernelArg};
use cudarc::nvrtc::Ptx;

#[repr(transparent)]
struct Argument(TensorInfo<u32>);

// SAFETY: it is plain `repr(C)` data, which `scale.cu` declares field for field.
unsafe impl DeviceRepr for Argument {}

fn scale_odd_columns() -> Result<Vec<f32>> {
    // This comes first, because without a driver it gives an error where cudarc would panic.
    let matrix = Tensor::arange(0, 12, 1, ScalarType::Float, Device::cuda(0))?.view([3, 4])?;
    let odd_columns = matrix.slice(1, Some(1), None, 2)?.t()?;

    let context = CudaContext::new(0)?;
    let module = context.load_module(Ptx::from_src(include_str!("../kernels/scale.ptx")))?;
    let (kernel, own_stream) = (module.load_function("scale")?, context.new_stream()?);
    // SAFETY: cudarc uses the primary context too, and its stream outlives this handle.
    let stream = unsafe { Stream::from_raw(matrix.device(), own_stream.cu_stream().cast()) }?;

    let guard = odd_columns.write_on(&stream)?;
    let tensor = Argument(guard.info32()?);
    let grid = LaunchConfig::for_num_elems(tensor.0.numel);
    // SAFETY: these are the kernel's parameters, and it touches only what the guard covers.
    unsafe { own_stream.launch_builder(&kernel).arg(&tensor).arg(&10f32).launch(grid) }?;
    drop(guard);

    // Fetched here, because the module must stay loaded until its kernel has run.
    Ok(matrix.to_vec()?)
}

fn main() -> Result<()> {
    println!("{:?}", scale_odd_columns()?);
    Ok(())
}

#[test]
fn only_the_odd_columns_are_scaled() -> Result<()> {
    if cuda_standin::install().is_some() {
        let expected = [0., 10., 2., 30., 4., 50., 6., 70., 8., 90., 10., 110.];
        assert_eq!(scale_odd_columns()?, expected);
    }
    Ok(())
}
