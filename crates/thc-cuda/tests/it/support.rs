//! What the tests share.

use std::process::Command;

use c10_core::{Allocator, Device, Element, Result, ScalarType, Storage, Strided, TensorImpl};
use cuda_standin::{Driver, StandIn};
use parking_lot::{Mutex, MutexGuard};
use thc_cuda::launch::{self, Buffer};
use thc_cuda::{KernelGuard, PinnedAllocator, Stream};

pub const GPU: Device = Device::cuda(0);
pub const OTHER_GPU: Device = Device::cuda(1);

/// The driver, with empty caches, for one test at a time: statistics are for the whole process.
pub struct Session {
    pub standin: Option<StandIn>,
    _alone: MutexGuard<'static, ()>,
}

impl Session {
    pub fn start(devices: usize) -> Option<Self> {
        static TURN: Mutex<()> = Mutex::new(());
        let (driver, _alone) = (cuda_standin::install()?, TURN.lock());
        thc_cuda::check_device(GPU).unwrap();
        if thc_cuda::device_count() < devices {
            return skip("it needs a second device");
        }
        thc_cuda::set_memory_caching(true);
        thc_cuda::empty_cache().unwrap();
        let standin = if let Driver::StandIn(standin) = driver { Some(standin) } else { None };
        Some(Self { standin, _alone })
    }

    /// Makes each storage an allocation of its exact size, so that an access beyond one is caught.
    pub fn exact(self) -> Self {
        thc_cuda::set_memory_caching(false);
        self
    }
}

/// Says that the running test is skipped, past the harness, which hides what a passing test prints.
pub fn skip<T>(reason: &str) -> Option<T> {
    let notice = format!("{} is skipped: {reason}\n", std::thread::current().name()?);
    std::io::Write::write_all(&mut std::io::stderr(), notice.as_bytes()).ok()?;
    None
}

/// Starts a session on so many devices, or ends the test.
macro_rules! session {
    ($($devices:literal)?) => {
        match $crate::support::Session::start(1 $(- 1 + $devices)?) {
            Some(session) => session,
            None => return Ok(()),
        }
    };
}
pub(crate) use session;

/// This test alone, to run in a fresh process.
pub fn this_test() -> Command {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(["--exact", "--nocapture", std::thread::current().name().unwrap()]);
    command
}

pub fn host<T: Element>(values: Vec<T>) -> Result<TensorImpl> {
    let layout = Strided::contiguous(&[values.len() as i64])?;
    TensorImpl::dense(Storage::from_vec(values), T::DTYPE.into(), layout)
}

pub fn pinned<T: Element>(values: &[T]) -> Result<TensorImpl> {
    let data = PinnedAllocator.allocate(Device::CPU, size_of_val(values))?;
    let (storage, sizes) = (Storage::resizable(data, &PinnedAllocator), [values.len() as i64]);
    let tensor = TensorImpl::dense(storage, T::DTYPE.into(), Strided::contiguous(&sizes)?)?;
    tensor.write::<T>()?.copy_from_slice(values);
    Ok(tensor)
}

/// The upload is done when this returns.
pub fn upload<T: Element>(values: &[T], device: Device) -> Result<TensorImpl> {
    let tensor = thc_cuda::empty(&[values.len() as i64], T::DTYPE, device)?;
    thc_cuda::copy(&tensor, &host(values.to_vec())?)?;
    Ok(tensor)
}

/// The elements in row-major order.
pub fn download<T: Element>(tensor: &TensorImpl) -> Result<Vec<T>> {
    let layout = tensor.strided()?;
    let flat = host(vec![T::default(); layout.numel() as usize])?;
    thc_cuda::copy(&flat.view_with(Strided::contiguous(layout.sizes())?), tensor)?;
    Ok(flat.read::<T>()?.to_vec())
}

pub fn view(tensor: &TensorImpl, sizes: &[i64], strides: &[i64], offset: i64) -> TensorImpl {
    tensor.view_with(Strided::new(sizes, strides, offset).unwrap())
}

pub fn ints(length: i64) -> Result<TensorImpl> {
    thc_cuda::empty(&[length], ScalarType::Int, Device::CUDA)
}

/// Queues a fill as a user's own kernel would be.
pub fn fill(tensor: &TensorImpl, value: i32, stream: &Stream) -> Result<()> {
    let guard = KernelGuard::write(tensor, stream)?;
    let layout = Strided::new(guard.sizes(), guard.strides(), 0)?;
    let plan = aten_geometry::plan::CopyPlan::fill(&layout)?;
    let buffer = Buffer::new(guard.device_ptr(), ScalarType::Int);
    // SAFETY: the guard covers the plan, on this stream.
    unsafe { launch::fill(&plan, buffer, &value.to_ne_bytes(), stream) }
}

pub fn on<T>(stream: &Stream, work: impl FnOnce() -> Result<T>) -> Result<T> {
    let _scope = stream.enter()?;
    work()
}

pub fn address(tensor: &TensorImpl) -> u64 {
    tensor.storage().unwrap().pin().base().addr() as u64
}

pub fn two_streams() -> Result<(Stream, Stream)> {
    Ok((Stream::new(GPU)?, Stream::new(GPU)?))
}
