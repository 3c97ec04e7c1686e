//! A pointwise function of a few floats, for which planning would take longer than computing.

use std::mem::MaybeUninit;

use aten_cpu::{Function, Lane};
use c10_core::{
    CpuAllocator, DispatchKeySet, OperatorLeases, Region, ScalarType, Storage, Strided, TensorImpl,
};

const MOST_ELEMENTS: i64 = 1 << 10;

/// How many elements each of `tensors` has, if those are small, alike, and dense floats on the CPU.
#[inline(always)]
pub(crate) fn common_len(tensors: &[&TensorImpl]) -> Option<usize> {
    let first = tensors.first()?.plain_strided()?;
    let len = Some(first.numel()).filter(|it| (1..=MOST_ELEMENTS).contains(it))?;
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
            && tensor.storage().is_ok_and(|it| it.device().is_cpu())
    };
    tensors.iter().all(suits).then_some(len as usize)
}

/// Applies `function`, which has a formula for `f32`, to tensors with this [`common_len`].
/// Whatever stands in the way gives `None`, and is for the usual path to wait for or to report.
#[inline(always)]
pub(crate) fn run<'a, const N: usize>(
    function: Function,
    tensors: [&'a TensorImpl; N],
    len: usize,
) -> Option<TensorImpl> {
    let tile = f32::tile(function)?;
    let region = |tensor: &'a TensorImpl| {
        let start = tensor.plain_strided()?.offset();
        Region::new(tensor.storage().ok()?, tensor.dtype(), start..start.checked_add(len as i64)?)
            .ok()
    };
    let regions = [region(tensors[0])?, region(tensors[N - 1])?];
    let data = CpuAllocator::small_by_default(4 * len)?;
    let out = data.as_ptr().cast::<MaybeUninit<f32>>();
    let storage = Storage::resizable(data, &CpuAllocator);
    let compute = |starts: [*const u8; 2]| {
        let starts = starts.map(<*const u8>::cast::<f32>);
        // SAFETY: both regions were checked to have `len` floats, and the new block has room for as
        // many.
        starts.iter().all(|it| it.is_aligned()).then(|| unsafe {
            let operands = starts.map(|it| std::slice::from_raw_parts(it, len));
            tile(std::slice::from_raw_parts_mut(out, len), &operands[..N]);
        })
    };
    // SAFETY: a tile of so few floats takes microseconds, and is only arithmetic.
    unsafe { OperatorLeases::glance(regions, compute) }?;
    tensors[0].like_on(storage)
}
