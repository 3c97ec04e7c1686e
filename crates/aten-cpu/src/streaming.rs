//! Writing a large result past the caches, which spares reading the lines that it replaces.

use crate::copy::arch::{LINE, fence};

/// A smaller result may still be in a cache when it is read.
pub(crate) const WORTH_STREAMING: usize = 8 << 20;

/// Orders this thread's streaming stores before whatever it does after dropping it.
pub(crate) struct Streamer;

impl Streamer {
    /// # Safety
    /// `dst` has room for `src`, and is apart from it. Nothing touches that memory while `self` lives.
    #[inline]
    pub unsafe fn write<T: Copy>(&self, dst: *mut T, src: &[T]) {
        let (dst, len, src) = (dst.cast::<u8>(), size_of_val(src), src.as_ptr().cast::<u8>());
        let head = len.min(dst.addr().wrapping_neg() % LINE);
        let end = if cfg!(all(target_arch = "x86_64", not(miri))) {
            len - (len - head) % LINE
        } else {
            head
        };
        // SAFETY: the head, the aligned lines and the tail make up the slice.
        unsafe {
            dst.copy_from_nonoverlapping(src, head);
            #[cfg(target_arch = "x86_64")]
            stream_lines(dst.add(head), src.add(head), end - head);
            dst.add(end).copy_from_nonoverlapping(src.add(end), len - end);
        }
    }
}

/// # Safety
/// `dst` is the start of a line, and both have `len` bytes, which are whole lines.
#[cfg(target_arch = "x86_64")]
#[inline]
unsafe fn stream_lines(dst: *mut u8, src: *const u8, len: usize) {
    use std::arch::x86_64::*;

    use crate::vector::{InstructionSet, instruction_set};

    #[target_feature(enable = "avx512f")]
    unsafe fn whole(dst: *mut u8, src: *const u8, len: usize) {
        for at in (0..len).step_by(LINE) {
            // SAFETY: the caller has this line on both sides.
            unsafe {
                _mm512_stream_si512(dst.add(at).cast(), _mm512_loadu_si512(src.add(at).cast()))
            };
        }
    }

    // SAFETY: the caller has the lines, and a set is chosen only if the CPU has it.
    unsafe {
        if matches!(instruction_set(), InstructionSet::Avx512) {
            return whole(dst, src, len);
        }
        for line in (0..len).step_by(LINE) {
            for at in [line, line + 16, line + 32, line + 48] {
                _mm_stream_si128(dst.add(at).cast(), _mm_loadu_si128(src.add(at).cast()));
            }
        }
    }
}

impl Drop for Streamer {
    fn drop(&mut self) {
        fence();
    }
}
