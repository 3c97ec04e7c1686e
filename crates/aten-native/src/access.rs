//! What a kernel asks of a tensor: its dtype, where its data is, and which part of a storage that
//! is.

use c10_core::{Device, Region, Result, ScalarType, Storage, Strided, TensorImpl, bail, ensure};

/// The part of a storage that a plan reads or writes. Plans count from the storage's start.
#[derive(Clone, Debug)]
pub(crate) struct Operand<'a> {
    pub region: Region<'a>,
    pub dtype: ScalarType,
}

impl Operand<'_> {
    #[inline]
    pub fn device(&self) -> Device {
        self.region.storage().device()
    }

    /// Whether the two ranges of bytes intersect.
    #[inline]
    pub fn meets(&self, other: &Operand<'_>) -> bool {
        let (a, b) = (self.region.bytes(), other.region.bytes());
        self.region.storage().is_alias_of(other.region.storage())
            && a.start.max(b.start) < a.end.min(b.end)
    }
}

#[inline]
pub(crate) fn dtype_of(tensor: &TensorImpl) -> Result<ScalarType> {
    match tensor.dtype().scalar_type() {
        Some(dtype) => Ok(dtype),
        None => bail!(Dtype, "operators need a tensor with a dtype, not one of {}", tensor.dtype()),
    }
}

/// Where the data is, whatever the keys or a subclass say.
#[inline]
pub(crate) fn device_of(tensor: &TensorImpl) -> Result<Device> {
    Ok(tensor.storage()?.device())
}

/// Like [`device_of`], and also for a zero tensor that has no storage to ask.
#[inline]
pub(crate) fn home_of(tensor: &TensorImpl) -> Result<Device> {
    device_of(tensor)
        .or_else(|error| if tensor.is_zero_tensor() { tensor.device() } else { Err(error) })
}

/// The device of all of `tensors`, of which there is at least one.
pub(crate) fn common_device<'a>(
    tensors: impl IntoIterator<Item = &'a TensorImpl>,
) -> Result<Device> {
    let mut devices = tensors.into_iter().map(device_of);
    let Some(first) = devices.next().transpose()? else {
        bail!(InvalidArgument, "the list of tensors is empty, and needs at least one");
    };
    for device in devices {
        let device = device?;
        ensure!(
            device == first,
            Device,
            "the tensors are on both `{first}` and `{device}`; move them to one with `to_device`"
        );
    }
    Ok(first)
}

/// Just the elements, and not the gaps between them.
#[inline(always)]
pub(crate) fn operand(tensor: &TensorImpl) -> Result<Operand<'_>> {
    Ok(Operand { region: tensor.region()?.only(tensor.strided()?), dtype: dtype_of(tensor)? })
}

/// Checks now what every access would check later.
pub(crate) fn check_fits(layout: &Strided, dtype: ScalarType, storage: &Storage) -> Result<()> {
    let (needed, nbytes) = (layout.storage_bytes(dtype.item_size())?, storage.nbytes());
    ensure!(
        needed <= nbytes,
        OutOfRange,
        "{dtype} with {layout:?} needs {needed} bytes, and the storage has {nbytes}"
    );
    Ok(())
}
