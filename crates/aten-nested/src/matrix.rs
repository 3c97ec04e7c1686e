//! Integers that several layouts can share.

use std::ops::{Deref, Range};
use std::sync::Arc;

use crate::Result;

/// An immutable row-major matrix, or some of the rows of one.
#[derive(Clone)]
pub(crate) struct Matrix {
    data: Arc<Vec<i64>>,
    range: Range<usize>,
}

impl Matrix {
    /// The entries in `range`, without a copy.
    pub fn part(&self, range: Range<usize>) -> Self {
        let start = self.range.start;
        Self { data: self.data.clone(), range: start + range.start..start + range.end }
    }

    /// This matrix if it holds `entries`, and otherwise a new one.
    pub fn shared_or_new(&self, entries: Vec<i64>) -> Self {
        if **self == *entries { self.clone() } else { entries.into() }
    }
}

impl From<Vec<i64>> for Matrix {
    fn from(entries: Vec<i64>) -> Self {
        Self { range: 0..entries.len(), data: Arc::new(entries) }
    }
}

impl Deref for Matrix {
    type Target = [i64];

    #[inline]
    fn deref(&self) -> &[i64] {
        &self.data[self.range.clone()]
    }
}

/// An empty vector with room for `width` entries for each of `count` components.
pub(crate) fn room_for<T>(count: usize, width: usize) -> Result<Vec<T>> {
    c10_core::list::with_capacity(count.saturating_mul(width))
}

/// A copy of `entries`, `count` times over.
pub(crate) fn repeated(entries: &[i64], count: usize) -> Result<Vec<i64>> {
    let mut copies = room_for(count, entries.len())?;
    if !entries.is_empty() {
        (0..count).for_each(|_| copies.extend_from_slice(entries));
    }
    Ok(copies)
}
