//! Lends tensors to other libraries.

use std::ptr::{self, NonNull};

use aten_native::Tensor;
use c10_core::{Lease, Result, StoragePin, ensure};

use super::cuda::{LEGACY_DEFAULT_STREAM, Loan};
use super::ffi::{DLDevice, DLManagedTensor, DLPACK_FLAG_BITMASK_READ_ONLY, DLTensor};
use super::{Form, Managed, dtype};

/// What an export allocates. The consumer sees the first field.
#[repr(C)]
struct Export<F> {
    managed: F,
    /// `managed` as it was made, since a consumer may alter that.
    content: (DLTensor, u64),
    /// The sizes, then the strides.
    dims: Vec<i64>,
    tensor: Tensor,
    pinned: StoragePin,
    /// Dropped last, since it knows how to let go of a device's memory without waiting.
    loan: Option<Loan>,
}

/// Exports a tensor in the versioned form, without a copy.
///
/// Until the deleter runs, the memory stays alive and its storage refuses to be resized. Read-only
/// memory is flagged so. A CUDA tensor is made ready for the legacy default stream, and after its
/// deleter our next use or reuse of the memory waits for the consumer's queued work.
///
/// # Errors
/// The tensor is nested, has its conjugate or negative bit set, is of a dtype or on a device that
/// DLPack lacks, or is held by a write guard.
#[doc(alias = "to_dlpack", alias = "toDLPackVersioned")]
pub fn export(tensor: &Tensor) -> Result<Managed> {
    // SAFETY: every device has that stream.
    unsafe { export_for_stream(tensor, LEGACY_DEFAULT_STREAM) }
}

/// Exports a tensor in the legacy form, for consumers from before DLPack 1.0.
///
/// # Errors
/// As for [`export`]; or the tensor is read-only, which this form cannot say.
#[doc(alias = "toDLPack")]
pub fn export_legacy(tensor: &Tensor) -> Result<Managed<DLManagedTensor>> {
    // SAFETY: every device has that stream.
    unsafe { export_for_stream(tensor, LEGACY_DEFAULT_STREAM) }
}

/// Exports a tensor in either form, and makes the consumer's stream wait for our work on it.
///
/// `stream` is that of `__dlpack__`: 1 for the legacy default stream, 2 for the per-thread default
/// stream, -1 for no ordering, or else a `cudaStream_t`. A tensor on the CPU ignores it.
///
/// # Safety
/// A `cudaStream_t` is of the primary context of the tensor's device, and is alive.
///
/// # Errors
/// As for [`export_legacy`]; or `stream` is 0 or below -1, which the protocol forbids.
#[doc(alias = "__dlpack__")]
pub unsafe fn export_for_stream<F: Form>(tensor: &Tensor, stream: isize) -> Result<Managed<F>> {
    // SAFETY: the caller vouches for the stream.
    unsafe { lend(tensor, stream) }.map_err(|error| error.in_operation("dlpack::export"))
}

/// Where a tensor is, as `__dlpack_device__` reports it.
///
/// # Errors
/// It is neither on the CPU nor on CUDA.
#[doc(alias = "__dlpack_device__")]
pub fn device_of(tensor: &Tensor) -> Result<DLDevice> {
    // The consumer follows the pointer, so no subclass has a say in where it leads.
    dtype::export_device(tensor.storage()?.device())
}

/// # Safety
/// As [`export_for_stream`].
unsafe fn lend<F: Form>(tensor: &Tensor, stream: isize) -> Result<Managed<F>> {
    ensure!(!tensor.is_nested(), Shape, "DLPack has no nested tensors; export values and sizes");
    ensure!(
        !tensor.as_impl().is_conj() && !tensor.as_impl().is_neg(),
        Unsupported,
        "DLPack has no conjugate or negative bit; export a `deep_clone`, which resolves them"
    );
    let (device, dtype) = (device_of(tensor)?, dtype::export_dtype(tensor.dtype())?);
    let (region, layout) = (tensor.as_impl().region()?, tensor.as_impl().strided()?);
    let pinned = region.storage().pin();
    let read_only = region.storage().is_read_only();
    // Taking a lease checks the bounds, and waits for operators and transfers under way.
    let lease = Lease::new(region.clone().exclusive()).or_else(|_| Lease::new(region.shared()));
    let data = match lease?.bytes() {
        bytes if bytes.is_empty() => ptr::null_mut(),
        bytes => pinned.base().wrapping_add(bytes.start).cast(),
    };

    let mut dims = [layout.sizes(), layout.strides()].concat();
    let (shape, rank) = (dims.as_mut_ptr(), layout.rank());
    let strides = shape.wrapping_add(rank);
    let dl_tensor =
        DLTensor { data, device, ndim: rank as i32, dtype, shape, strides, byte_offset: 0 };
    let managed = F::new(dl_tensor, read_only, F::our_deleter())?;
    let content = (dl_tensor, if read_only { DLPACK_FLAG_BITMASK_READ_ONLY } else { 0 });
    // SAFETY: the caller vouches for the stream.
    let loan =
        pinned.storage().device().is_cuda().then(|| unsafe { Loan::new(pinned.storage(), stream) });
    let loan = loan.transpose()?;

    let export = Box::new(Export { managed, content, dims, loan, tensor: tensor.clone(), pinned });
    // SAFETY: the struct is the box's first field, and describes memory that the box keeps in
    // place. Only this handle will delete it.
    Ok(unsafe { Managed::from_raw(NonNull::from(Box::leak(export)).cast()) })
}

/// # Safety
/// `managed` is null, or an export of this module that has not been deleted.
pub(super) unsafe extern "C" fn delete<F>(managed: *mut F) {
    if !managed.is_null() {
        // SAFETY: it is the first field of a leaked box.
        drop(unsafe { Box::from_raw(managed.cast::<Export<F>>()) });
    }
}

/// The tensor behind `managed`, if that is an export of ours and still describes it.
pub(super) fn original<F: Form>(
    managed: &Managed<F>,
    sizes: &[i64],
    strides: &[i64],
) -> Option<Tensor> {
    if !ptr::fn_addr_eq(managed.deleter()?, F::our_deleter()) {
        return None;
    }
    // SAFETY: only this module's exports have that deleter.
    let export = unsafe { &*managed.as_ptr().cast::<Export<F>>() };
    let layout = export.tensor.as_impl().strided().ok()?;
    let unaltered = managed.content().ok()? == export.content
        && (layout.sizes(), layout.strides()) == (sizes, strides);
    unaltered.then(|| export.tensor.clone())
}
