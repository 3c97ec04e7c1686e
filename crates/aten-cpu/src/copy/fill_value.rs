//! One element, as a fill writes it.

use c10_core::{Element, Result, Scalar, ScalarType, bail, ensure};

use crate::number::{Number, from_scalar, with_number};

/// The bytes of one element of some dtype, followed by zeros.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FillValue([u8; 16]);

impl FillValue {
    /// All bits clear, which suits every dtype.
    pub const ZERO: Self = Self([0; 16]);

    /// `scalar`, cast to `dtype` as an element of a tensor would be.
    ///
    /// # Errors
    /// Nothing can be cast to `dtype`.
    pub fn new(scalar: Scalar, dtype: ScalarType) -> Result<Self> {
        with_number!(dtype, T => Ok(Self::of(from_scalar::<T>(scalar))), _ => bail!(
            Dtype,
            "{scalar} cannot be cast to {dtype}; fill an integer tensor, and use `view_dtype`"
        ))
    }

    /// The bits of `element`.
    pub(super) fn of_element(element: impl Element) -> Self {
        // SAFETY: an `Element` has no padding.
        unsafe { Self::of_bits(element) }
    }

    fn of(number: impl Number) -> Self {
        // SAFETY: a `Number` has no padding.
        unsafe { Self::of_bits(number) }
    }

    /// # Safety
    /// `T` has no padding.
    unsafe fn of_bits<T: Copy>(element: T) -> Self {
        const { assert!(size_of::<T>() <= size_of::<Self>()) };
        let mut value = Self::ZERO;
        // SAFETY: the element fits, and all its bytes are initialised.
        unsafe { value.0.as_mut_ptr().cast::<T>().write_unaligned(element) };
        value
    }

    /// The element, then zeros.
    pub fn bytes(&self) -> &[u8; 16] {
        &self.0
    }
}

/// Checks that the copier can copy elements of dtype `from` to dtype `to`.
///
/// # Errors
/// They differ, and one has no casts.
#[inline]
pub fn check_cast(to: ScalarType, from: ScalarType) -> Result<()> {
    ensure!(
        to == from || (to.is_castable() && from.is_castable()),
        Dtype,
        "{from} cannot be cast to {to}; `view_dtype` reinterprets the bytes"
    );
    Ok(())
}
