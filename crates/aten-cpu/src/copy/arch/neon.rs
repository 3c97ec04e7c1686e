//! 64-bit Arm, which always has NEON. Its cores notice whole-line writes, and stream unasked.

use std::arch::aarch64::*;
use std::arch::asm;

use super::{Isa, KernelSet, Vector};

pub fn supported() -> Vec<&'static dyn KernelSet> {
    vec![&Neon]
}

/// Starts to load the line at `address` into the second-level cache.
#[inline(always)]
pub fn prefetch(address: *const u8) {
    // SAFETY: a prefetch has no effect that a program can see, at any address.
    unsafe {
        asm!("prfm pldl2keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags))
    }
}

pub fn fence() {}

struct Neon;

impl Isa for Neon {
    const NAME: &'static str = "default";
    type Wide = uint8x16_t;
    type Middle = uint8x16_t;
    type Narrow = uint8x16_t;
}

impl Vector for uint8x16_t {
    #[inline(always)]
    unsafe fn select(self, set: Self, clear: Self) -> Self {
        // SAFETY: this module is compiled only for targets with NEON.
        unsafe { vbslq_u8(self, set, clear) }
    }

    #[inline(always)]
    unsafe fn zip<const WIDTH: usize>(self, other: Self) -> [Self; 2] {
        macro_rules! zip {
            ($from_bytes:ident, $low:ident, $high:ident, $to_bytes:ident) => {{
                let (a, b) = ($from_bytes(self), $from_bytes(other));
                [$to_bytes($low(a, b)), $to_bytes($high(a, b))]
            }};
        }
        // SAFETY: this module is compiled only for targets with NEON.
        unsafe {
            match WIDTH {
                1 => [vzip1q_u8(self, other), vzip2q_u8(self, other)],
                2 => zip!(vreinterpretq_u16_u8, vzip1q_u16, vzip2q_u16, vreinterpretq_u8_u16),
                4 => zip!(vreinterpretq_u32_u8, vzip1q_u32, vzip2q_u32, vreinterpretq_u8_u32),
                _ => zip!(vreinterpretq_u64_u8, vzip1q_u64, vzip2q_u64, vreinterpretq_u8_u64),
            }
        }
    }
}
