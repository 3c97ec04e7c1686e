//! A pointwise function of a few floats, for which planning would take longer than computing.

use std::mem::MaybeUninit;

use aten_cpu::{Function, Lane};
use c10_core::{
    Device, DispatchKeySet, OperatorLeases, Region, Result, ScalarType, Storage, Strided,
    TensorImpl, allocator_for, ensure,
};

const MOST_ELEMENTS: i64 = 1 << 12;

/// The sizes of `tensors`, if those are small, alike, and dense floats on the CPU.
#[inline]
pub(crate) fn common_layout<'a>(tensors: &[&'a TensorImpl]) -> Option<&'a Strided> {
    let first =
        tensors.first()?.plain_strided().filter(|it| (1..=MOST_ELEMENTS).contains(&it.numel()))?;
    let suits = |tensor: &&TensorImpl| {
        let is_dense = |layout: &Strided| {
            let mut dims = layout.sizes().iter().zip(layout.strides()).zip(first.sizes()).rev();
            let count = dims.try_fold(1, |count, ((size, &stride), wanted)| {
                (size == wanted && stride == count).then(|| count * size)
            });
            layout.rank() == first.rank() && count.is_some()
        };
        tensor.dtype() == ScalarType::Float
            && tensor.dyn_subclass().is_none()
            && !tensor.keys().has_any(DispatchKeySet::LAZY_VALUES)
            && tensor.plain_strided().is_some_and(is_dense)
            && tensor.storage().is_ok_and(|it| it.device().is_cpu() && it.is_aligned_to(4))
    };
    tensors.iter().all(suits).then_some(first)
}

/// Applies `function`, which has a formula for `f32`, to tensors with this [`common_layout`].
#[inline]
pub(crate) fn run<const N: usize>(
    function: Function,
    tensors: [&TensorImpl; N],
    layout: &Strided,
) -> Result<TensorImpl> {
    let (len, allocator) = (layout.numel() as usize, allocator_for(Device::CPU.device_type())?);
    // SAFETY: the tile below writes all of it, or else it is dropped unseen.
    let data = unsafe { allocator.allocate_uninit(Device::CPU, 4 * len) }?;
    let regions: [Region<'_>; 2] = [tensors[0].region()?, tensors[N - 1].region()?];
    {
        let accesses = regions.each_ref().map(|it| it.clone().shared());
        // SAFETY: a tile takes no lease and runs no code of the user's.
        let leases = unsafe { OperatorLeases::acquire(&accesses[..N]) }?;
        let starts = regions
            .each_ref()
            .map(|it| leases.base(it.storage()).wrapping_add(it.bytes().start).cast::<f32>());
        let out = data.as_ptr().cast::<MaybeUninit<f32>>();
        ensure!(
            out.is_aligned() && starts.iter().all(|it| it.is_aligned()),
            Misaligned,
            "an operand's memory is not aligned"
        );
        // SAFETY: the leases have checked regions of `len` floats, and the new block has room for as many.
        let (operands, out) = unsafe {
            (
                starts.map(|it| std::slice::from_raw_parts(it, len)),
                std::slice::from_raw_parts_mut(out, len),
            )
        };
        f32::tile(function).expect("the caller has looked")(out, &operands[..N]);
    }
    TensorImpl::dense(
        Storage::resizable(data, allocator),
        ScalarType::Float.into(),
        if layout.offset() == 0 { layout.clone() } else { Strided::contiguous(layout.sizes())? },
    )
}
