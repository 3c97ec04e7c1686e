//! The memory of a new result, which a kernel fills without it being cleared first.

use std::mem::MaybeUninit;

use bytemuck::Pod;

use crate::copy::arch::LINE;
use crate::streaming::{Streamer, WORTH_STREAMING};
use crate::threads::{Disjoint, for_each_range, threads_for};
use crate::vector::vectorized;

/// Elements that safe code sees as zeros until they are written. They are cleared a piece at a
/// time, by the thread that is about to write that piece.
#[derive(Debug)]
pub struct Fresh<'a, T> {
    elements: &'a mut [MaybeUninit<T>],
    is_written: bool,
}

impl<'a, T: Pod + Send> Fresh<'a, T> {
    /// They are initialised once [`finish`](Self::finish) has run.
    pub fn new(elements: &'a mut [MaybeUninit<T>]) -> Self {
        Self { elements, is_written: false }
    }

    /// How many there are.
    pub fn len(&self) -> usize {
        self.elements.len()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.elements.is_empty()
    }

    /// All of them.
    pub fn finish(&mut self) -> &mut [T] {
        if !std::mem::replace(&mut self.is_written, true) {
            self.elements.fill(MaybeUninit::zeroed());
        }
        // SAFETY: each element was written, or cleared just now, and zero is a value of a `Pod`.
        unsafe { &mut *(std::ptr::from_mut(self.elements) as *mut [T]) }
    }

    /// If `write` panics, they stay unwritten.
    ///
    /// # Safety
    /// `write` writes every element, and reads none before it has.
    pub(crate) unsafe fn write_all(&mut self, write: impl FnOnce(Disjoint<'_, T>)) {
        write(Disjoint::new(self.elements).cast());
        self.is_written = true;
    }

    /// Calls `work` with the number and the elements of each `width`, which costs `cost`. The last
    /// may be shorter. Each call gets the value that `scratch` made for its batch of calls.
    pub(crate) fn for_each_chunk<S>(
        &mut self,
        (width, cost): (usize, usize),
        scratch: impl Fn() -> S + Sync,
        work: impl Fn(usize, &mut [T], &mut S) + Sync,
    ) {
        let (len, is_written) = (self.len(), self.is_written);
        if len == 0 {
            return;
        }
        let (count, bytes) = (len.div_ceil(width), width.saturating_mul(size_of::<T>()));
        // Such a chunk is made in the first cache, and is mostly whole lines.
        let streams = !is_written
            && size_of_val(self.elements) >= WORTH_STREAMING
            && (1 << 10..=1 << 14).contains(&bytes);
        let (threads, shared) =
            (threads_for(count.saturating_mul(cost)), Disjoint::new(self.elements));
        for_each_range(threads, count, count.div_ceil(4 * threads), &|range| {
            let (mut scratch, mut staged) = (scratch(), streams.then(|| (Streamer, Vec::new())));
            for index in range {
                let (first, len) =
                    (shared.at(index * width).cast::<T>(), width.min(len - index * width));
                if let Some((streamer, chunk)) = &mut staged {
                    chunk.resize(len, T::zeroed());
                    work(index, chunk, &mut scratch);
                    // SAFETY: each index is given once, and its chunk is inside the slice.
                    unsafe { streamer.write(first, chunk) };
                    clear(chunk);
                    continue;
                }
                // SAFETY: each index is given once, and its chunk is inside the slice and
                // initialised.
                let chunk = unsafe {
                    if !is_written {
                        first.write_bytes(0, len);
                    }
                    std::slice::from_raw_parts_mut(first, len)
                };
                work(index, chunk, &mut scratch);
            }
        });
        self.is_written = true;
    }
}

/// `memset` would use a string instruction, which waits for the streaming stores before it.
fn clear<T: Pod>(elements: &mut [T]) {
    let zero = std::hint::black_box([0; LINE]);
    let (lines, rest) = bytemuck::cast_slice_mut::<T, u8>(elements).as_chunks_mut();
    vectorized!(lines.iter_mut().for_each(|line| *line = zero));
    rest.fill(0);
}

#[cfg(all(test, not(miri)))]
mod tests {
    use super::*;

    #[test]
    fn each_chunk_of_a_streamed_result_starts_as_zeros() {
        let (len, width) = (WORTH_STREAMING / 4 + 5, 301);
        let mut memory = vec![MaybeUninit::new(7u32); len];
        let mut out = Fresh::new(&mut memory);
        let add = |index: usize, chunk: &mut [u32], (): &mut ()| {
            chunk.iter_mut().for_each(|it| *it += index as u32 + 1);
        };
        out.for_each_chunk((width, width), || (), add);
        assert!(out.finish().iter().enumerate().all(|(at, &it)| it as usize == at / width + 1));
    }
}
