//! A list of sizes that does not allocate at the usual ranks.

use std::fmt;
use std::ops::Deref;

use smallvec::SmallVec;

/// One value for each dimension, inline up to rank 6.
pub(crate) type PerDim<T> = SmallVec<[T; 6]>;

/// Computed sizes. It dereferences to a slice, and does not allocate up to rank 6.
#[derive(Clone, PartialEq, Eq, Hash)]
#[doc(alias = "DimVector")]
pub struct Sizes<I = i64>(pub(crate) PerDim<I>);

impl<I> Deref for Sizes<I> {
    type Target = [I];

    #[inline]
    fn deref(&self) -> &[I] {
        &self.0
    }
}

impl<I> AsRef<[I]> for Sizes<I> {
    #[inline]
    fn as_ref(&self) -> &[I] {
        self
    }
}

impl<'a, I> IntoIterator for &'a Sizes<I> {
    type Item = &'a I;
    type IntoIter = std::slice::Iter<'a, I>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

impl<I> FromIterator<I> for Sizes<I> {
    fn from_iter<T: IntoIterator<Item = I>>(sizes: T) -> Self {
        Self(sizes.into_iter().collect())
    }
}

impl<I: fmt::Debug> fmt::Debug for Sizes<I> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Whether two lists are equal, deciding symbolic entries.
pub(crate) fn all_equal<I: crate::Int>(a: &[I], b: &[I]) -> crate::Result<bool> {
    if a.len() != b.len() {
        return Ok(false);
    }
    for (a, b) in a.iter().zip(b) {
        if !a.equals(b)? {
            return Ok(false);
        }
    }
    Ok(true)
}
