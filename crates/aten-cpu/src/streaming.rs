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
            for line in (head..end).step_by(LINE) {
                use std::arch::x86_64::{_mm_loadu_si128, _mm_stream_si128};
                for at in [line, line + 16, line + 32, line + 48] {
                    _mm_stream_si128(dst.add(at).cast(), _mm_loadu_si128(src.add(at).cast()));
                }
            }
            dst.add(end).copy_from_nonoverlapping(src.add(end), len - end);
        }
    }
}

impl Drop for Streamer {
    fn drop(&mut self) {
        fence();
    }
}
