//! The conjugate, negative and zero bits, by which a tensor's values differ from its bytes.
//!
//! Views pass the bits on, kernels resolve them in what they read, and a write through them is
//! refused by `TensorImpl::region`.

use std::borrow::Cow;

use c10_core::{Device, DispatchKeySet, Result, ScalarType, Strided, TensorImpl, ensure};

use super::stored::copy_of;
use crate::access::{dtype_of, home_of};
use crate::engine::allocate;

/// `tensor` if its bytes are its values, else a copy whose bytes are.
#[inline]
pub(crate) fn resolved(tensor: &TensorImpl) -> Result<Cow<'_, TensorImpl>> {
    if tensor.keys().has_any(DispatchKeySet::LAZY_VALUES) {
        return resolve(tensor).map(Cow::Owned);
    }
    Ok(Cow::Borrowed(tensor))
}

#[cold]
fn resolve(tensor: &TensorImpl) -> Result<TensorImpl> {
    let dtype = dtype_of(tensor)?;
    let layout = aten_geometry::output::like(tensor.strided()?, c10_core::MemoryFormat::Preserve)?;
    // Callers have chosen an engine by the storage, so no subclass may move the copy elsewhere.
    let device = home_of(tensor)?;
    if tensor.is_zero_tensor() || device.is_meta() {
        return allocate(layout, dtype, device);
    }
    let mut stored = tensor.view_with(tensor.strided()?.clone());
    stored.set_conj(false)?;
    stored.set_neg(false);
    let values = copy_of(&stored, Strided::contiguous(layout.sizes())?, dtype, Device::CPU)?;
    apply_bits(&mut values.storage()?.write_bytes()?, dtype, tensor.is_neg(), tensor.is_conj())?;
    copy_of(&values, layout, dtype, device)
}

fn apply_bits(bytes: &mut [u8], dtype: ScalarType, negate: bool, conjugate: bool) -> Result<()> {
    let item_size = dtype.item_size();
    if dtype.is_complex() {
        // Conjugating negates the second part, so with both bits that part stays.
        let parts = bytes
            .chunks_exact_mut(item_size / 2)
            .zip([negate, negate != conjugate].into_iter().cycle());
        parts.filter(|&(_, flip)| flip).for_each(|(part, _)| flip_sign(part));
    } else if negate {
        check_has_negative(dtype)?;
        let negate = if dtype.is_integral() { negate_integer } else { flip_sign };
        bytes.chunks_exact_mut(item_size).for_each(negate);
    }
    Ok(())
}

pub(super) fn check_has_negative(dtype: ScalarType) -> Result<()> {
    let has_sign_bit = dtype.is_complex() || (dtype.is_floating_point() && dtype.item_size() > 1);
    ensure!(has_sign_bit || dtype.is_integral(), Dtype, "{dtype} cannot be negated");
    Ok(())
}

// Storage is little-endian.
fn flip_sign(number: &mut [u8]) {
    number[number.len() - 1] ^= 0x80;
}

fn negate_integer(number: &mut [u8]) {
    let mut carry = true;
    for byte in number {
        (*byte, carry) = (!*byte).overflowing_add(carry.into());
    }
}
