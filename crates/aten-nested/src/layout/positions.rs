//! Questions about a layout that are answered by visiting its positions.

use std::ops::Range;

use c10_core::list;
use smallvec::SmallVec;

use super::{Component, NestedLayout};
use crate::Result;

const WORD: i64 = u64::BITS as i64;
/// Visits for each position of a storage, beyond which a layout is taken to use all of it.
const MOST_VISITS: i64 = 64;

impl NestedLayout {
    /// Whether each of the first `length` positions of a storage holds an element, and no other
    /// does. A layout that reaches both ends and has 64 times as many elements is taken to.
    ///
    /// # Errors
    /// Memory is short.
    #[doc(hidden)]
    pub fn covers(&self, length: i64) -> Result<bool> {
        if self.span() != (0..length) || self.numel() < length {
            return Ok(false);
        }
        if self.is_contiguous() || self.numel() / MOST_VISITS >= length {
            return Ok(true);
        }
        Ok(self.overlaps_itself()? == crate::Overlap::No || self.distinct_positions()? == length)
    }

    /// How many positions hold an element. Time and memory grow with the number of elements.
    pub(super) fn distinct_positions(&self) -> Result<i64> {
        let span = self.span();
        let words = (span.end - span.start) / WORD + 1;
        if words > self.numel() {
            return self.distinct_sparse_positions();
        }
        let mut marks = list::filled(words as usize, 0u64)?;
        self.for_each_run(|run| {
            let (mut start, end) = (run.start - span.start, run.end - span.start);
            while start < end {
                let count = (end - start).min(WORD - start % WORD);
                marks[(start / WORD) as usize] |= u64::MAX >> (WORD - count) << (start % WORD);
                start += count;
            }
        });
        Ok(marks.iter().map(|word| i64::from(word.count_ones())).sum())
    }

    fn distinct_sparse_positions(&self) -> Result<i64> {
        let mut positions = list::with_capacity(self.numel())?;
        self.for_each_run(|run| positions.extend(run));
        positions.sort_unstable();
        positions.dedup();
        Ok(positions.len() as i64)
    }

    /// Visits the elements as runs of neighbours.
    fn for_each_run(&self, mut visit: impl FnMut(Range<i64>)) {
        let mut axes = SmallVec::<[(i64, i64); 8]>::new();
        for Component { sizes, strides, offset } in self.rows_of_matrices() {
            if !sizes.contains(&0) {
                axes.clear();
                axes.extend(sizes.iter().copied().zip(strides.iter().copied()));
                axes.retain(|(size, stride)| *size > 1 && *stride > 0);
                axes.sort_unstable_by_key(|&(_, stride)| std::cmp::Reverse(stride));
                visit_runs(&axes, offset, &mut visit);
            }
        }
    }
}

fn visit_runs(axes: &[(i64, i64)], start: i64, visit: &mut impl FnMut(Range<i64>)) {
    match *axes {
        [] => visit(start..start + 1),
        [(size, 1)] => visit(start..start + size),
        [(size, stride), ref inner @ ..] => {
            (0..size).for_each(|step| visit_runs(inner, start + step * stride, visit));
        }
    }
}
