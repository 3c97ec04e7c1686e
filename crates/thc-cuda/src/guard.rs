//! Access to device data for a kernel of the user's own.

use aten_geometry::{can_use_32bit_index_math, overlap};
use aten_nested::NestedTensorImpl;
use c10_core::{Lease, Result, ScalarType, Strided, TensorImpl, ensure};

use crate::memory::Access;
use crate::tensor::scalar_type;
use crate::{Stream, uses};

/// The right to queue work on one stream that reads, or reads and writes, a tensor.
///
/// When it is taken, the stream waits for the earlier uses that conflict. When it is dropped, the
/// work queued meanwhile is recorded, so that later uses wait for it and the memory outlives it.
/// Drop it after the launch; there is no need to wait for the kernel. Until then, whatever
/// conflicts with it fails with [`Busy`](c10_core::ErrorKind::Busy).
#[derive(Debug)]
#[must_use = "the pointer may be used only while the guard lives"]
pub struct KernelGuard {
    lease: Lease,
    stream: Stream,
    access: Access,
    dtype: ScalarType,
    layout: Strided,
}

impl KernelGuard {
    /// Takes `tensor` to read it on `stream`.
    ///
    /// # Errors
    /// The tensor is not a dense one on the stream's device, or reaches outside its storage; a
    /// write guard holds some of it; or the driver fails.
    pub fn read(tensor: &TensorImpl, stream: &Stream) -> Result<Self> {
        Self::new(tensor, stream, Access::Read)
    }

    /// Takes `tensor` to read and write it on `stream`. This bumps its version.
    ///
    /// # Errors
    /// As [`read`](Self::read); or it may overlap itself, it is read-only, or any guard holds some
    /// of it.
    pub fn write(tensor: &TensorImpl, stream: &Stream) -> Result<Self> {
        let guard = Self::new(tensor, stream, Access::Write)?;
        tensor.bump_version().map(|()| guard)
    }

    fn new(tensor: &TensorImpl, stream: &Stream, access: Access) -> Result<Self> {
        let dense = NestedTensorImpl::layout_of(tensor).is_none();
        ensure!(
            dense,
            Unsupported,
            "the tensor is ragged; take the guard on its `rows` or `values`"
        );
        let (region, layout, dtype) = (tensor.region()?, tensor.strided()?, scalar_type(tensor)?);
        let (device, wanted) = (region.storage().device(), stream.device());
        ensure!(device == wanted, Device, "the tensor is on {device}, but the stream on {wanted}");
        let lease = Lease::new(match access {
            Access::Read => region.shared(),
            Access::Write => overlap::check_writable(layout).map(|()| region.exclusive())?,
        })?;
        crate::recording::spoil();
        uses::verify(lease.owner())?;
        uses::order(&[(lease.owner(), access)], stream)?;
        Ok(Self { lease, stream: stream.clone(), access, dtype, layout: layout.clone() })
    }

    /// The device pointer to the first element. It is 0 if there is none, and is aligned for the
    /// dtype unless the memory was adopted misaligned.
    #[doc(alias = "data_ptr")]
    pub fn device_ptr(&self) -> u64 {
        let bytes = self.lease.bytes();
        if bytes.is_empty() { 0 } else { (self.lease.base().addr() + bytes.start) as u64 }
    }

    /// The type of the elements.
    pub fn dtype(&self) -> ScalarType {
        self.dtype
    }

    /// The tensor's sizes.
    pub fn sizes(&self) -> &[i64] {
        self.layout.sizes()
    }

    /// The tensor's strides, in elements.
    pub fn strides(&self) -> &[i64] {
        self.layout.strides()
    }

    /// The pointer and the layout as a kernel argument, with 32-bit integers.
    ///
    /// # Errors
    /// As [`info64`](Self::info64), or the number of elements or a position is 2³¹ − 1 or more.
    pub fn info32(&self) -> Result<TensorInfo<u32>> {
        let fits = can_use_32bit_index_math(&self.layout, i32::MAX.into());
        ensure!(fits, Overflow, "{:?} needs 64-bit indices; use `info64`", self.layout);
        self.info(|value| value as u32)
    }

    /// The pointer and the layout as a kernel argument, with 64-bit integers.
    ///
    /// # Errors
    /// The memory is misaligned, or more than 25 dimensions are left after merging.
    pub fn info64(&self) -> Result<TensorInfo<u64>> {
        self.info(|value| value as u64)
    }

    fn info<I: Copy>(&self, narrow: fn(i64) -> I) -> Result<TensorInfo<I>> {
        let (data, dtype) = (self.device_ptr(), self.dtype);
        ensure!(
            data.is_multiple_of(dtype.item_size() as u64),
            Misaligned,
            "the data is not aligned for {dtype}; take the guard on a `deep_clone` of it"
        );
        let (mut sizes, mut strides, mut rank) = ([1; MAX_INFO_RANK], [1; MAX_INFO_RANK], 0);
        let numel = self.layout.numel();
        let dims = self.sizes().iter().zip(self.strides());
        for (&size, &stride) in dims.filter(|&(&size, _)| size > 1 && numel > 0) {
            if rank == 0 || size.checked_mul(stride) != Some(strides[rank - 1]) {
                ensure!(rank < MAX_INFO_RANK, Shape, "more than {rank} dimensions do not merge");
                rank += 1;
            }
            (sizes[rank - 1], strides[rank - 1]) = (sizes[rank - 1] * size, stride);
        }
        sizes[0] = sizes[0].min(numel);
        let (sizes, strides) = (sizes.map(narrow), strides.map(narrow));
        Ok(TensorInfo {
            data,
            numel: narrow(numel),
            rank: narrow(rank.max(1) as i64),
            sizes,
            strides,
        })
    }
}

impl Drop for KernelGuard {
    fn drop(&mut self) {
        if !self.lease.bytes().is_empty() {
            uses::record(&[(self.lease.owner(), self.access)], &self.stream);
        }
    }
}

const MAX_INFO_RANK: usize = 25;

/// A strided tensor as a kernel takes it, by value. In CUDA C++ it is
/// `struct { T* data; I numel, rank, sizes[25], strides[25]; }`.
///
/// Neighbouring dimensions are merged where that is possible, and keep their order. So element `n`
/// in row-major order is the same element as before, in each of several tensors.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[repr(C)]
pub struct TensorInfo<I> {
    /// The device pointer to the first element.
    pub data: u64,
    /// The number of elements.
    pub numel: I,
    /// The number of sizes and strides that count, which is at least 1.
    pub rank: I,
    /// The sizes, outermost first.
    pub sizes: [I; MAX_INFO_RANK],
    /// The strides, in elements.
    pub strides: [I; MAX_INFO_RANK],
}
