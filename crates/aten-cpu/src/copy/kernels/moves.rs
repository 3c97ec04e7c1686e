//! Moves that keep the dtype, and so need only the width of an element.

use std::marker::PhantomData;

use super::{Block, BlockFn, Kernel};
use crate::copy::arch::{Isa, LINE};
use crate::copy::axes::Axis;

/// From this many bytes on, a call to the system's `memcpy` pays.
const LONG_ROW: usize = 2048;

/// Evaluates `$body` with `$T` as the integer of `$width` bytes, which is 1, 2, 4, 8 or 16.
macro_rules! with_word {
    ($width:expr, $T:ident => $body:expr) => {
        with_word!(@ $width, $T, $body, 1 u8, 2 u16, 4 u32, 8 u64, _ u128)
    };
    (@ $width:expr, $T:ident, $body:expr, $($bytes:tt $word:ty),+) => {
        match $width {
            $($bytes => {
                type $T = $word;
                $body
            })+
        }
    };
}
pub(in crate::copy) use with_word;

pub fn select<I: Isa>(width: usize, inner: Axis, outer: Axis) -> BlockFn {
    // The compiler turns a small constant step into shuffles. Wider elements gain nothing.
    macro_rules! by_channels {
        ($kernel:ident, $channels:expr) => {
            by_channels!($kernel, $channels, u8 2, u8 3, u8 4, u16 2, u16 3, u16 4, u32 2, u32 3, u32 4)
        };
        ($kernel:ident, $channels:expr, $($word:ident $count:literal),+) => {
            $(if width == size_of::<$word>() && $channels == $count * width {
                return I::enter::<_, $kernel<$word, $count>>;
            })+
        };
    }
    if inner.dst == width {
        if inner.src == width {
            return I::enter::<_, CopyRows>;
        }
        if inner.src == 0 {
            return with_word!(width, T => I::enter::<_, FillRows<T>>);
        }
        if outer.src == width && inner.src == outer.size * width {
            by_channels!(Split, inner.src);
        }
        if outer.src == width && outer.dst == inner.size * width {
            by_channels!(Interleave, outer.dst);
        }
        by_channels!(Pick, inner.src);
    }
    with_word!(width, T => move_elements::<T>)
}

/// Moves one element at a time, whatever the steps.
///
/// # Safety
/// As for a kernel.
#[inline]
pub unsafe fn move_elements<T>(block: &Block) {
    let inner = block.inner;
    for row in block.rows() {
        for index in 0..inner.size {
            let at = row.step(inner, index);
            // SAFETY: the caller vouches for each element.
            unsafe { move_one::<T>(at.dst, at.src) };
        }
    }
}

#[inline(always)]
unsafe fn move_one<T>(dst: *mut u8, src: *const u8) {
    // SAFETY: the caller vouches for both places.
    unsafe { dst.cast::<T>().write_unaligned(src.cast::<T>().read_unaligned()) }
}

/// Evaluates `$body` with `$N` as the largest power of two in `$len`, which is below two lines.
/// Two moves of `$N` bytes, one from each end, then cover it.
macro_rules! with_half {
    ($len:expr, $N:ident => $body:expr) => {
        with_half!($len, $N, $body, 64 32 16 8 4 2 1)
    };
    ($len:expr, $N:ident, $body:expr, $($bytes:literal)+) => {
        $(if $len >= $bytes {
            const $N: usize = $bytes;
            $body
        } else)+ {}
    };
}
pub(crate) use with_half;

/// # Safety
/// The ranges are valid and disjoint, and `N` is from half of `len` to all of it.
#[inline(always)]
pub unsafe fn copy_ends<const N: usize>(dst: *mut u8, src: *const u8, len: usize) {
    // SAFETY: the caller vouches for `len` bytes, which are at least `N`.
    unsafe {
        move_one::<[u8; N]>(dst, src);
        move_one::<[u8; N]>(dst.add(len - N), src.add(len - N));
    }
}

/// Copies `len` bytes, fewer than two lines.
///
/// # Safety
/// The ranges are valid and disjoint.
#[inline(always)]
pub unsafe fn copy_short(dst: *mut u8, src: *const u8, len: usize) {
    // SAFETY: the ranges are valid and disjoint, and `N` is from half of `len` to all of it.
    with_half!(len, N => unsafe { copy_ends::<N>(dst, src, len) });
}

/// Rows that are contiguous on both sides.
struct CopyRows;

impl Kernel<Block> for CopyRows {
    #[inline(always)]
    unsafe fn run<I: Isa>(block: &Block) {
        let len = block.inner.size * block.inner.dst;
        // SAFETY: each move lies within the `len` bytes of a row.
        unsafe {
            if len >= LONG_ROW {
                for row in block.rows() {
                    row.dst.copy_from_nonoverlapping(row.src, len);
                }
            } else if len >= 2 * LINE {
                for row in block.rows() {
                    for at in (0..(len - 1) / LINE).map(|line| row.add(line * LINE, line * LINE)) {
                        move_one::<[u8; LINE]>(at.dst, at.src);
                    }
                    move_one::<[u8; LINE]>(row.dst.add(len - LINE), row.src.add(len - LINE));
                }
            } else {
                with_half!(len, N => for row in block.rows() {
                    copy_ends::<N>(row.dst, row.src, len);
                });
            }
        }
    }
}

/// Contiguous rows, each of which repeats one element.
struct FillRows<T>(PhantomData<T>);

impl<T: Copy> Kernel<Block> for FillRows<T> {
    #[inline(always)]
    unsafe fn run<I: Isa>(block: &Block) {
        /// Writes the first `N` bytes of a run of `value`.
        #[inline(always)]
        unsafe fn put<T: Copy, const N: usize>(dst: *mut u8, value: T) {
            for index in 0..N / size_of::<T>() {
                // SAFETY: the caller vouches for `N` bytes.
                unsafe { dst.cast::<T>().add(index).write_unaligned(value) };
            }
        }
        let len = block.inner.size * size_of::<T>();
        for row in block.rows() {
            // SAFETY: each write lies within the `len` bytes of the row, and starts at an element.
            unsafe {
                let value = row.src.cast::<T>().read_unaligned();
                if len >= 8 * LINE {
                    for index in 0..block.inner.size {
                        row.dst.cast::<T>().add(index).write_unaligned(value);
                    }
                    continue;
                }
                let (mut dst, mut left) = (row.dst, len);
                while left >= 2 * LINE {
                    put::<T, LINE>(dst, value);
                    (dst, left) = (dst.add(LINE), left - LINE);
                }
                with_half!(left, N => {
                    put::<T, N>(dst, value);
                    put::<T, N>(dst.add(left - N), value);
                });
            }
        }
    }
}

/// Contiguous rows, from every `N`th element.
struct Pick<T, const N: usize>(PhantomData<T>);

impl<T, const N: usize> Kernel<Block> for Pick<T, N> {
    #[inline(always)]
    unsafe fn run<I: Isa>(block: &Block) {
        let (len, width) = (block.inner.size, size_of::<T>());
        for row in block.rows() {
            for index in 0..len {
                // SAFETY: these are the block's steps.
                unsafe {
                    move_one::<T>(row.dst.add(index * width), row.src.add(index * N * width))
                };
            }
        }
    }
}

/// `N` contiguous rows, from pixels of `N` channels.
struct Split<T, const N: usize>(PhantomData<T>);

impl<T: Copy, const N: usize> Kernel<Block> for Split<T, N> {
    #[inline(always)]
    unsafe fn run<I: Isa>(block: &Block) {
        let Block { at, inner, outer } = *block;
        for index in 0..inner.size {
            // SAFETY: these are the block's steps.
            unsafe {
                let pixel = at.src.cast::<T>().add(index * N);
                let pixel: [T; N] = std::array::from_fn(|c| pixel.add(c).read_unaligned());
                for (channel, value) in pixel.into_iter().enumerate() {
                    at.dst.add(channel * outer.dst).cast::<T>().add(index).write_unaligned(value);
                }
            }
        }
    }
}

/// Pixels of `N` channels, from `N` contiguous planes.
struct Interleave<T, const N: usize>(PhantomData<T>);

impl<T: Copy, const N: usize> Kernel<Block> for Interleave<T, N> {
    #[inline(always)]
    unsafe fn run<I: Isa>(block: &Block) {
        let Block { at, inner, outer } = *block;
        for index in 0..outer.size {
            // SAFETY: these are the block's steps.
            unsafe {
                let read = |c| at.src.add(c * inner.src).cast::<T>().add(index).read_unaligned();
                for (channel, value) in std::array::from_fn::<T, N, _>(read).into_iter().enumerate()
                {
                    at.dst.cast::<T>().add(index * N + channel).write_unaligned(value);
                }
            }
        }
    }
}
