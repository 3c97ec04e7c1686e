//! Makes tensors of other libraries' memory.

use aten_native::Tensor;
use c10_core::{DataPtr, MAX_RANK, Result, ScalarType, Storage, Strided, bail, ensure};

use super::ffi::{DLPACK_FLAG_BITMASK_IS_SUBBYTE_TYPE_PADDED, DLPACK_FLAG_BITMASK_READ_ONLY};
use super::{Form, Managed, cuda, dtype, export};
use crate::storage;

/// A tensor over the producer's memory, without a copy.
///
/// The deleter runs once: when the last view of the result is dropped, or now if the import is
/// refused. The result cannot grow, and refuses writes if it was flagged read-only. An export of
/// ours gives back an alias of the tensor that was exported.
///
/// # Errors
/// A stride is negative, for which there is [`import_copy`]; the dtype, device or major version
/// is unknown; or the sizes and strides are not valid.
#[doc(alias = "from_dlpack", alias = "fromDLPack")]
pub fn import<F: Form>(managed: Managed<F>) -> Result<Tensor> {
    let imported = adopt(managed).and_then(|(tensor, reversed)| match reversed.first() {
        None => Ok(tensor),
        Some(dim) => bail!(
            Shape,
            "dimension {dim} has a negative stride, which no tensor has; use `import_copy`"
        ),
    });
    imported.map_err(|error| error.in_operation("dlpack::import"))
}

/// A writable copy of the producer's tensor, on the same device. Its strides may be negative.
///
/// The deleter runs before this returns.
///
/// # Errors
/// As for [`import`], or there is not enough memory.
pub fn import_copy<F: Form>(managed: Managed<F>) -> Result<Tensor> {
    let copied = adopt(managed).and_then(|(tensor, reversed)| match reversed.is_empty() {
        true => tensor.deep_clone(),
        false => reversed.into_iter().try_fold(tensor, |tensor, dim| flip(&tensor, dim)),
    });
    copied.map_err(|error| error.in_operation("dlpack::import_copy"))
}

fn flip(tensor: &Tensor, dim: usize) -> Result<Tensor> {
    let last = tensor.sizes()?[dim] - 1;
    let backwards = Tensor::arange(last, -1, -1, ScalarType::Long, tensor.device())?;
    tensor.index_select(dim as i64, &backwards)
}

/// Turns a layout of single 4-bit floats into that of their pairs along the last dimension.
fn count_in_pairs(sizes: &mut [i64], strides: &mut [i64]) -> Result<()> {
    let last = sizes.len().saturating_sub(1);
    let splits_bytes = |dim: usize| match dim == last {
        true => strides[dim] != 1,
        false => strides[dim] % 2 != 0 && sizes[dim] > 1,
    };
    ensure!(
        sizes.get(last).is_some_and(|size| size % 2 == 0)
            && (sizes.contains(&0) || !(0..=last).any(splits_bytes)),
        Shape,
        "4-bit floats of sizes {sizes:?} and strides {strides:?} do not lie in pairs along the last \
         dimension; make them contiguous, with an even last size"
    );
    sizes[last] /= 2;
    strides[..last].iter_mut().for_each(|stride| *stride /= 2);
    Ok(())
}

/// A view of the same elements with no negative stride, and the dimensions that it has reversed.
fn adopt<F: Form>(managed: Managed<F>) -> Result<(Tensor, Vec<usize>)> {
    let (content, flags) = managed.content()?;
    let padded = flags & DLPACK_FLAG_BITMASK_IS_SUBBYTE_TYPE_PADDED != 0;
    let dtype = dtype::import_dtype(content.dtype, padded)?;
    let device = dtype::import_device(content.device)?;

    let ndim = content.ndim;
    let Some(rank) = usize::try_from(ndim).ok().filter(|&rank| rank <= MAX_RANK) else {
        bail!(Shape, "the rank is {ndim}, and must be from 0 to {MAX_RANK}");
    };
    ensure!(rank == 0 || !content.shape.is_null(), Shape, "the rank is {rank}, but the shape null");
    // SAFETY: a shape or strides that are not null have `ndim` integers.
    let read = |dims: *mut i64| (0..rank).map(|dim| unsafe { dims.add(dim).read() }).collect();
    let mut sizes: Vec<i64> = read(content.shape);
    let mut strides: Vec<i64> = match content.strides.is_null() {
        true => Strided::contiguous(&sizes)?.strides().to_vec(),
        false => read(content.strides),
    };
    if dtype::is_counted_in_halves(content.dtype, padded) {
        count_in_pairs(&mut sizes, &mut strides)?;
    }
    if let Some(original) = export::original(&managed, &sizes, &strides) {
        return Ok((original, Vec::new()));
    }

    let magnitudes: Vec<_> = strides.iter().map(|stride| stride.saturating_abs()).collect();
    let layout = Strided::new(&sizes, &magnitudes, 0)?;
    let is_reversed = |&dim: &usize| strides[dim] < 0 && sizes[dim] > 1 && layout.numel() > 0;
    let reversed: Vec<_> = (0..rank).filter(is_reversed).collect();

    let item_size = dtype.item_size() as i128;
    let nbytes = i128::from(layout.storage_length()?) * item_size;
    // This is part of the storage's length, so it does not overflow.
    let below: i64 = reversed.iter().map(|&dim| (sizes[dim] - 1) * magnitudes[dim]).sum();
    let start = content.data.addr() as i128 + i128::from(content.byte_offset)
        - i128::from(below) * item_size;
    ensure!(nbytes == 0 || !content.data.is_null(), InvalidArgument, "the data pointer is null");
    ensure!(
        nbytes == 0
            || start > 0 && nbytes <= isize::MAX as i128 && start + nbytes <= usize::MAX as i128,
        Overflow,
        "sizes {sizes:?}, strides {strides:?} and byte offset {} leave the address space",
        content.byte_offset
    );

    let (first, nbytes) = (content.data.cast::<u8>().with_addr(start as usize), nbytes as usize);
    let read_only = flags & DLPACK_FLAG_BITMASK_READ_ONLY != 0;
    let storage = if device.is_cpu() {
        // SAFETY: these are the bytes from the lowest element to the highest, for which
        // `Managed::from_raw` is promised all that this asks.
        let block = unsafe { DataPtr::from_raw(first, nbytes, device, managed) };
        Storage::fixed(if read_only { block.read_only() } else { block })
    } else {
        // SAFETY: `managed` keeps these bytes alive on `device`, and the producer's work is ordered
        // before the current stream.
        unsafe { cuda::adopt(first, nbytes, device, read_only, managed) }?
    };
    Ok((storage::view(storage, dtype, layout)?, reversed))
}
