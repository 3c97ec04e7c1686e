//! Turning bytes into arguments: mostly ones that work, and now and then ones at the edges.

use aten_native::{Complex64, MemoryFormat, PadSide, Scalar, ScalarType};

const EXTREMES: [i64; 16] = [
    i64::MIN,
    i64::MIN + 1,
    -(1 << 62),
    -(1 << 31),
    -2,
    -1,
    0,
    65,
    1 << 21,
    (1 << 31) - 1,
    1 << 32,
    1 << 43,
    1 << 61,
    1 << 62,
    i64::MAX - 1,
    i64::MAX,
];

/// Bytes that depend only on `seed`.
pub fn noise(seed: u64, len: usize) -> Vec<u8> {
    let mut state = seed.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let mut next = || {
        state = state.wrapping_mul(0x5851_f42d_4c95_7f2d).wrapping_add(1);
        (state >> 56) as u8
    };
    (0..len).map(|_| next()).collect()
}

/// Past its end it gives zeros, which choose what is ordinary.
pub struct Input<'a>(&'a [u8]);

impl<'a> Input<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self(bytes)
    }

    pub fn is_spent(&self) -> bool {
        self.0.is_empty()
    }

    pub fn below(&mut self, bound: usize) -> usize {
        usize::from(self.0.split_off_first().copied().unwrap_or(0)) % bound
    }

    pub fn one_in(&mut self, odds: usize) -> bool {
        self.below(odds) == odds - 1
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }

    /// `usual`, or rarely a number at the edges.
    pub fn or_extreme(&mut self, usual: i64) -> i64 {
        if self.one_in(24) { self.pick(&EXTREMES) } else { usual }
    }

    /// Mostly a number in `0..=most`, near one end of it.
    pub fn up_to(&mut self, most: i64) -> i64 {
        let choice = self.below(256) as i64;
        let distance = choice / 2 % (most.clamp(0, 127) + 1);
        self.or_extreme(if choice % 2 == 0 { distance } else { most.saturating_sub(distance) })
    }

    /// Mostly an index below `size`, counted from either end.
    pub fn index(&mut self, size: i64) -> i64 {
        let index = self.up_to(size.saturating_sub(1));
        if self.one_in(4) { index.saturating_sub(size) } else { index }
    }

    pub fn dim(&mut self, rank: usize) -> i64 {
        self.index(rank as i64)
    }

    pub fn step(&mut self) -> i64 {
        self.up_to(3).saturating_add(1)
    }

    pub fn size(&mut self) -> i64 {
        let usual = match self.one_in(16) {
            true => self.pick(&[0, 0, 15, 16, 17, 33, 64, 67, 130]),
            false => self.pick(&[2, 3, 1, 4, 5, 2, 1, 8]),
        };
        self.or_extreme(usual)
    }

    pub fn sizes(&mut self) -> Vec<i64> {
        let rank = self.pick(&[2, 1, 3, 2, 1, 3, 4, 2, 0, 4, 5, 7]);
        let mut sizes: Vec<_> = (0..rank).map(|_| self.size()).collect();
        if self.one_in(64) {
            sizes.resize(self.pick(&[63, 64, 65]), 1);
        }
        sizes
    }

    /// A permutation of `0..count`.
    pub fn order(&mut self, count: usize) -> Vec<usize> {
        let mut order: Vec<_> = (0..count).collect();
        (0..count.min(8)).for_each(|place| order.swap(place, place + self.below(count - place)));
        order
    }

    /// Strides that are dense in some order, or have gaps or overlap.
    pub fn strides(&mut self, sizes: &[i64]) -> Vec<i64> {
        let (mut strides, mut next) = (vec![0; sizes.len()], 1i64);
        let is_plain = self.one_in(2);
        for dim in self.order(sizes.len()).into_iter().rev() {
            let oddities = [0, 1, next.saturating_add(1), next.saturating_mul(2), next / 2];
            strides[dim] = match is_plain || sizes.len() > 8 || !self.one_in(3) {
                true => next,
                false => {
                    let odd = self.pick(&oddities);
                    self.or_extreme(odd)
                }
            };
            next = next.max(strides[dim].saturating_mul(sizes[dim].max(1)));
        }
        strides
    }

    pub fn dtype(&mut self) -> ScalarType {
        use ScalarType::*;
        match self.one_in(4) {
            true => self.pick(ScalarType::ALL),
            false => self.pick(&[Float, Byte, Half, Long, Bool, Int, ComplexFloat, ComplexDouble]),
        }
    }

    /// Mostly `usual`.
    pub fn dtype_like(&mut self, usual: ScalarType) -> ScalarType {
        if self.one_in(3) { self.dtype() } else { usual }
    }

    pub fn format(&mut self) -> MemoryFormat {
        use MemoryFormat::*;
        self.pick(&[Contiguous, Preserve, Contiguous, ChannelsLast, Preserve, ChannelsLast3d])
    }

    pub fn side(&mut self) -> PadSide {
        self.pick(&[PadSide::Right, PadSide::Left])
    }

    pub fn scalar(&mut self) -> Scalar {
        match self.below(8) {
            5 => self.pick(&[0.5, -0.0, 1e300, f64::NAN, f64::INFINITY]).into(),
            6 => Complex64::new(1.0, self.pick(&[0.0, -2.0])).into(),
            7 => self.pick(&[true.into(), u64::MAX.into()]),
            _ => self.up_to(100).into(),
        }
    }
}
