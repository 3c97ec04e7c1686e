//! A pointwise function of a few floats, for which planning would take longer than computing.

use std::slice;

use aten_cpu::{Function, Lane};
use c10_core::{DispatchKeySet, OperatorLeases, Region, ScalarType, Storage, Strided, TensorImpl};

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
/// It gives the storage of the result, which has their layout.
/// Whatever stands in the way gives `None`, and is for the usual path to wait for or to report.
#[inline(always)]
pub(crate) fn run<const N: usize>(
    function: Function,
    tensors: [&TensorImpl; N],
    len: usize,
) -> Option<Storage> {
    #[inline(always)]
    fn region(tensor: &TensorImpl, len: usize) -> Option<Region<'_>> {
        let start = tensor.plain_strided()?.offset();
        let range = start..start.checked_add(len as i64)?;
        Region::new(tensor.storage().ok()?, ScalarType::Float.into(), range).ok()
    }

    let tile = f32::tile(function)?;
    let (storage, out) = Storage::small(4 * len)?;
    // SAFETY: a tile of so few floats takes microseconds, and is only arithmetic. Both regions are
    // checked to have `len` floats. The new block has room for as many, and nobody else has it yet.
    unsafe {
        OperatorLeases::glance(
            [region(tensors[0], len)?, region(tensors[N - 1], len)?],
            #[inline(always)]
            |[a, b]| {
                let (a, b) = (a.cast::<f32>(), b.cast::<f32>());
                (a.is_aligned() && b.is_aligned()).then(|| {
                    let operands = [slice::from_raw_parts(a, len), slice::from_raw_parts(b, len)];
                    tile(slice::from_raw_parts_mut(out.cast(), len), &operands[..N]);
                })
            },
        )
    }?;
    Some(storage)
}
