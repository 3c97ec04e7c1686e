//! Any other architecture: arrays stand in for registers, and the compiler does what it can.
// Tests run this set beside a native one, whose hints they use.
#![cfg_attr(test, allow(dead_code))]

use super::{Isa, KernelSet, Vector};

pub fn supported() -> Vec<&'static dyn KernelSet> {
    vec![&Plain]
}

pub fn prefetch(_address: *const u8) {}

pub fn fence() {}

struct Plain;

impl Isa for Plain {
    const NAME: &'static str = "default";
    type Wide = [u8; 16];
    type Middle = [u8; 16];
    type Narrow = [u8; 16];
}

impl Vector for [u8; 16] {
    #[inline(always)]
    unsafe fn select(self, set: Self, clear: Self) -> Self {
        std::array::from_fn(|byte| self[byte] & set[byte] | !self[byte] & clear[byte])
    }

    #[inline(always)]
    unsafe fn zip<const WIDTH: usize>(self, other: Self) -> [Self; 2] {
        [0, 8].map(|half| {
            std::array::from_fn(|byte| {
                let element = byte / WIDTH;
                [self, other][element % 2][half + element / 2 * WIDTH + byte % WIDTH]
            })
        })
    }
}
