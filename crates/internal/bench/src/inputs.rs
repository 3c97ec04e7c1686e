//! The inputs, and the check of a result.

use half::{bf16, f16};

const CHECK_BASE: u64 = 0x9E37_79B9_7F4A_7C15;

/// An element type with an input formula and a bit pattern.
pub trait Element: Copy + Default + Send + Sync + 'static {
    /// The element of an input whose index has this hash.
    fn from_hash(hash: u32) -> Self;
    /// The word that the check takes.
    fn bits(self) -> u64;
}

impl Element for u8 {
    fn from_hash(hash: u32) -> Self {
        (1 + (hash >> 24) % 255) as u8
    }
    fn bits(self) -> u64 {
        self.into()
    }
}

impl Element for f16 {
    fn from_hash(hash: u32) -> Self {
        u8::from_hash(hash).into()
    }
    fn bits(self) -> u64 {
        self.to_bits().into()
    }
}

impl Element for bf16 {
    fn from_hash(hash: u32) -> Self {
        u8::from_hash(hash).into()
    }
    fn bits(self) -> u64 {
        self.to_bits().into()
    }
}

impl Element for f32 {
    fn from_hash(hash: u32) -> Self {
        (32768 + (hash >> 9)) as f32 / 32768.0
    }
    fn bits(self) -> u64 {
        self.to_bits().into()
    }
}

/// The row-major elements of an input of this shape, counting indices from `start`.
pub fn input<T: Element>(shape: &[usize], start: usize) -> Vec<T> {
    (start..start + shape.iter().product::<usize>())
        .map(|i| T::from_hash((i as u32).wrapping_mul(2_654_435_761)))
        .collect()
}

/// Running checksum of a result.
#[derive(Debug, Default)]
pub struct Check(pub u64);

impl Check {
    /// Takes in one word.
    pub fn word(&mut self, word: u64) {
        self.0 = self.0.wrapping_mul(CHECK_BASE).wrapping_add(word);
    }

    /// Takes in the sizes and strides of one part.
    pub fn layout(&mut self, sizes: &[usize], strides: impl Iterator<Item = usize>) {
        for &size in sizes {
            self.word(size as u64);
        }
        for (&size, stride) in sizes.iter().zip(strides) {
            self.word(if size == 1 { 0 } else { stride as u64 });
        }
    }
}
