//! What a tensor can do only with the `cuda` feature.

use aten_geometry::output;
use aten_nested::NestedTensorImpl;
use c10_core::{
    Allocator, Device, MemoryFormat, Result, ScalarType, Storage, Strided, TensorImpl, ensure,
};
use thc_cuda::{KernelGuard, PinnedAllocator, Stream};

use super::Tensor;
use crate::kernels::nested;
use crate::ops;

/// # CUDA
///
/// With the `cuda` feature every operator works on a CUDA device. It queues its work on the
/// thread's current [`Stream`] and returns; whatever needs the result waits for it, on any stream.
impl Tensor {
    /// A row-major tensor of zeros in page-locked host memory, from which and to which copies do
    /// not block the host. Collate a batch straight into it, and use it again.
    ///
    /// # Errors
    /// There is no CUDA device.
    pub fn empty_pinned(sizes: impl AsRef<[i64]>, dtype: ScalarType) -> Result<Self> {
        let tensor = Strided::contiguous(sizes.as_ref()).and_then(|layout| pinned(layout, dtype));
        tensor.map(Self).map_err(|error| error.in_operation("empty_pinned"))
    }

    /// A copy in page-locked host memory, or an alias if it is there already.
    ///
    /// # Errors
    /// The tensor is not on the CPU, or there is no CUDA device.
    pub fn pin_memory(&self) -> Result<Self> {
        if self.is_pinned() {
            return Ok(self.clone());
        }
        Self::wrap(self.pinned_copy().map_err(|error| error.in_operation("pin_memory")))
    }

    fn pinned_copy(&self) -> Result<TensorImpl> {
        let device = self.device();
        ensure!(
            device.is_cpu(),
            Device,
            "the tensor is on `{device}`; only the CPU's can be pinned"
        );
        if let Some(layout) = NestedTensorImpl::layout_of(&self.0) {
            let (values, layout) = match nested::uses_whole_storage(&self.0)? {
                true => (self.values()?, layout.clone()),
                false => (self.packed_values()?, layout.to_packed()?),
            };
            return Ok(NestedTensorImpl::from_buffer(&values.pinned_copy()?, layout)?.into());
        }
        let copy = pinned(output::like(self.0.strided()?, MemoryFormat::Preserve)?, self.dtype())?;
        ops::COPY_.call((&copy, &self.0)).map(|()| copy)
    }

    /// Whether the data is in memory from [`empty_pinned`](Self::empty_pinned) or
    /// [`pin_memory`](Self::pin_memory).
    pub fn is_pinned(&self) -> bool {
        self.0.storage().is_ok_and(thc_cuda::is_pinned)
    }

    /// The device pointer and layout, for a kernel of your own that reads them on `stream`. Drop
    /// the guard once the kernel is launched.
    ///
    /// # Errors
    /// The tensor is ragged, is not on the stream's device, or has its conjugate or negative bit
    /// set.
    pub fn read_on(&self, stream: &Stream) -> Result<KernelGuard> {
        KernelGuard::read(&self.0, stream).map_err(|error| error.in_operation("read_on"))
    }

    /// Like [`read_on`](Self::read_on), for a kernel that writes too. This bumps the version.
    ///
    /// # Errors
    /// As [`read_on`](Self::read_on); or two elements share memory, or it is read-only.
    pub fn write_on(&self, stream: &Stream) -> Result<KernelGuard> {
        KernelGuard::write(&self.0, stream).map_err(|error| error.in_operation("write_on"))
    }
}

fn pinned(layout: Strided, dtype: ScalarType) -> Result<TensorImpl> {
    let data = PinnedAllocator.allocate(Device::CPU, layout.storage_bytes(dtype.item_size())?)?;
    TensorImpl::dense(Storage::resizable(data, &PinnedAllocator), dtype.into(), layout)
}
