//! Random numbers, drawn from the stream as PyTorch's CPU generator draws them.

use std::f64::consts::TAU;

use rand_mt::Mt;

use crate::Real;

/// A Mersenne Twister, and the spare half of its last pair of normal numbers.
#[derive(Clone, Debug)]
pub struct Stream {
    twister: Mt,
    spare: Option<f64>,
}

impl Stream {
    /// Only the low half of `seed` counts.
    pub fn new(seed: u64) -> Self {
        Self { twister: Mt::new(seed as u32), spare: None }
    }

    /// One word, or two if `is_wide`.
    fn bits(&mut self, is_wide: bool) -> u64 {
        let high = if is_wide { u64::from(self.twister.next_u32()) << 32 } else { 0 };
        high | u64::from(self.twister.next_u32())
    }

    /// A number in `0..1` with this many binary digits, at most 53.
    pub fn uniform(&mut self, digits: u32) -> f64 {
        (self.bits(digits > 32) & ((1 << digits) - 1)) as f64 / (1u64 << digits) as f64
    }

    /// A number below `count`, which is not zero.
    pub fn below(&mut self, count: u64) -> u64 {
        self.bits(count >= 1 << 28) % count
    }

    /// Puts `items` in a random order.
    pub fn shuffle<T>(&mut self, items: &mut [T]) {
        // One word would favour some orders of a very long list.
        let is_wide = items.len() >= u32::MAX as usize / 20;
        for index in 0..items.len().saturating_sub(1) {
            items.swap(index, index + (self.bits(is_wide) % (items.len() - index) as u64) as usize);
        }
    }

    /// A normal number.
    pub fn normal(&mut self) -> f64 {
        self.spare.take().unwrap_or_else(|| {
            let (angle, radius) =
                (TAU * self.uniform(53), (-2.0 * (-self.uniform(53)).ln_1p()).sqrt());
            self.spare = Some(radius * angle.sin());
            radius * angle.cos()
        })
    }

    /// Normal numbers, made in blocks of 16 if there are that many. For a result that `is_narrow`,
    /// nothing is drawn for a last block that is not whole before the last 16 are.
    pub fn fill_normal<T: Real>(&mut self, [mean, std]: [f64; 2], is_narrow: bool, out: &mut [T]) {
        let digits = if size_of::<T>() == 8 { 53 } else { 24 };
        let Some(last) = out.len().checked_sub(16) else {
            return out.fill_with(|| T::of(self.normal() * std + mean));
        };
        let transform = |block: &mut [T]| {
            for index in 0..8 {
                let radius = (T::of(-2.0) * (T::ONE - block[index]).ln()).sqrt();
                let (sine, cosine) = (T::of(TAU) * block[index + 8]).sin_cos();
                [block[index], block[index + 8]] =
                    [cosine, sine].map(|it| radius * it * T::of(std) + T::of(mean));
            }
        };
        let count = out.len() - if is_narrow { last % 16 } else { 0 };
        out[..count].fill_with(|| T::of(self.uniform(digits)));
        out.chunks_exact_mut(16).for_each(transform);
        if last % 16 != 0 {
            out[last..].fill_with(|| T::of(self.uniform(digits)));
            transform(&mut out[last..]);
        }
    }
}
