//! Walking a layout in row-major order.

use smallvec::SmallVec;

/// The position of each index, from that of the first.
pub(super) struct Positions {
    /// The innermost first.
    counters: SmallVec<[Counter; 5]>,
    next: i64,
    left: usize,
}

struct Counter {
    index: i64,
    size: i64,
    stride: i64,
}

impl Positions {
    /// `count` is the product of `sizes`, or 0 to give nothing.
    pub fn new(sizes: &[i64], strides: &[i64], count: usize) -> Self {
        let counters = sizes.iter().zip(strides).rev().map(|(&size, &stride)| Counter {
            index: 0,
            size,
            stride,
        });
        Self { counters: counters.collect(), next: 0, left: count }
    }
}

impl Iterator for Positions {
    type Item = usize;

    #[inline]
    fn next(&mut self) -> Option<usize> {
        self.left = self.left.checked_sub(1)?;
        let position = self.next;
        for Counter { index, size, stride } in &mut self.counters {
            if *index + 1 < *size {
                *index += 1;
                self.next += *stride;
                break;
            }
            self.next -= *index * *stride;
            *index = 0;
        }
        Some(position as usize)
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.left, Some(self.left))
    }
}

impl ExactSizeIterator for Positions {}
