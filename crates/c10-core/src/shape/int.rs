//! The integer that shape arithmetic is written over.

use std::fmt::{Debug, Display};

use crate::{Error, ErrorKind, Result};

pub(crate) mod sealed {
    pub trait Sealed: Sized {
        /// Whether a bitwise copy is a clone.
        #[doc(hidden)]
        const IS_COPY: bool;

        /// What a layout keeps of its element count, so as to give it again without failing.
        #[doc(hidden)]
        type KeptNumel: Clone + Send + Sync;

        #[doc(hidden)]
        fn keep_numel(numel: Self) -> Self::KeptNumel;

        #[doc(hidden)]
        fn recall_numel(kept: &Self::KeptNumel, sizes: &[Self]) -> Self;
    }
}

/// An `i64`, or a symbolic integer. This trait is sealed.
///
/// Arithmetic is checked. Comparisons can fail too: a symbolic one consults its shape environment,
/// which records the decision as a guard or says that it cannot decide.
pub trait Int:
    Clone + Debug + Display + From<i64> + Send + Sync + 'static + sealed::Sealed
{
    /// The value, if it is a known constant. This records no guard.
    fn as_constant(&self) -> Option<i64>;

    /// The value. A symbolic integer is pinned to its hint by a guard.
    ///
    /// # Errors
    /// It is symbolic and has no hint.
    fn guard_int(&self) -> Result<i64>;

    /// The sum.
    ///
    /// # Errors
    /// Overflow.
    fn plus(&self, other: &Self) -> Result<Self>;

    /// The difference.
    ///
    /// # Errors
    /// Overflow.
    fn minus(&self, other: &Self) -> Result<Self>;

    /// The product.
    ///
    /// # Errors
    /// Overflow.
    fn times(&self, other: &Self) -> Result<Self>;

    /// The quotient, rounded down.
    ///
    /// # Errors
    /// The divisor is not positive.
    fn floor_div(&self, divisor: &Self) -> Result<Self>;

    /// The remainder of [`floor_div`](Self::floor_div), which is never negative.
    ///
    /// # Errors
    /// The divisor is not positive.
    fn modulo(&self, divisor: &Self) -> Result<Self>;

    /// The larger of the two. This records no guard.
    ///
    /// # Errors
    /// The two belong to different shape environments.
    fn max_with(&self, other: &Self) -> Result<Self>;

    /// The smaller of the two. This records no guard.
    ///
    /// # Errors
    /// The two belong to different shape environments.
    fn min_with(&self, other: &Self) -> Result<Self>;

    /// Whether the two are equal.
    ///
    /// # Errors
    /// That depends on a symbol without a hint.
    fn equals(&self, other: &Self) -> Result<bool>;

    /// Whether `self < other`.
    ///
    /// # Errors
    /// That depends on a symbol without a hint.
    fn less_than(&self, other: &Self) -> Result<bool>;

    /// Whether the two are equal whatever values their symbols take. This records no guard, so
    /// `false` means only that equality is not evident.
    fn known_equal(&self, other: &Self) -> bool;

    /// Whether `self <= other`.
    ///
    /// # Errors
    /// That depends on a symbol without a hint.
    #[inline]
    fn at_most(&self, other: &Self) -> Result<bool> {
        Ok(!other.less_than(self)?)
    }

    /// Whether this equals `value`.
    ///
    /// # Errors
    /// That depends on a symbol without a hint.
    #[inline]
    fn is(&self, value: i64) -> Result<bool> {
        self.equals(&value.into())
    }

    /// Whether this is below zero.
    ///
    /// # Errors
    /// That depends on a symbol without a hint.
    #[inline]
    fn is_below_zero(&self) -> Result<bool> {
        self.less_than(&0.into())
    }
}

impl sealed::Sealed for i64 {
    const IS_COPY: bool = true;

    // Keeping nothing holds a tensor to 128 bytes, which move inline and not through `memcpy`.
    type KeptNumel = ();

    #[inline]
    fn keep_numel(_: Self) {}

    #[inline]
    fn recall_numel((): &(), sizes: &[Self]) -> Self {
        // The count is known to fit, so a partial product wraps only on its way to a size of 0.
        sizes.iter().fold(1, |product, &size| product.wrapping_mul(size))
    }
}

impl Int for i64 {
    #[inline]
    fn as_constant(&self) -> Option<i64> {
        Some(*self)
    }

    #[inline]
    fn guard_int(&self) -> Result<i64> {
        Ok(*self)
    }

    #[inline]
    fn plus(&self, other: &Self) -> Result<Self> {
        self.checked_add(*other).ok_or_else(|| overflow(*self, '+', *other))
    }

    #[inline]
    fn minus(&self, other: &Self) -> Result<Self> {
        self.checked_sub(*other).ok_or_else(|| overflow(*self, '-', *other))
    }

    #[inline]
    fn times(&self, other: &Self) -> Result<Self> {
        self.checked_mul(*other).ok_or_else(|| overflow(*self, '*', *other))
    }

    #[inline]
    fn floor_div(&self, divisor: &Self) -> Result<Self> {
        if *divisor > 0 { Ok(self.div_euclid(*divisor)) } else { Err(bad_divisor(*divisor)) }
    }

    #[inline]
    fn modulo(&self, divisor: &Self) -> Result<Self> {
        if *divisor > 0 { Ok(self.rem_euclid(*divisor)) } else { Err(bad_divisor(*divisor)) }
    }

    #[inline]
    fn max_with(&self, other: &Self) -> Result<Self> {
        Ok(*self.max(other))
    }

    #[inline]
    fn min_with(&self, other: &Self) -> Result<Self> {
        Ok(*self.min(other))
    }

    #[inline]
    fn equals(&self, other: &Self) -> Result<bool> {
        Ok(self == other)
    }

    #[inline]
    fn less_than(&self, other: &Self) -> Result<bool> {
        Ok(self < other)
    }

    #[inline]
    fn known_equal(&self, other: &Self) -> bool {
        self == other
    }
}

#[cold]
fn overflow(left: i64, operator: char, right: i64) -> Error {
    let message = format!("a size, stride or offset overflows 64 bits: {left} {operator} {right}");
    Error::new(ErrorKind::Overflow, message)
}

#[cold]
fn bad_divisor(divisor: i64) -> Error {
    Error::new(ErrorKind::InvalidArgument, format!("the divisor {divisor} is not positive"))
}
