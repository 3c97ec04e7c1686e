//! Bounds on the value of an expression.

const INFINITY: i128 = i128::MAX;

/// Inclusive bounds. They saturate, and an outward bound of `±INFINITY` is no bound.
#[derive(Clone, Copy, Debug)]
pub(super) struct Interval {
    pub low: i128,
    pub high: i128,
}

impl Interval {
    pub fn new(low: i128, high: i128) -> Self {
        Self { low: low.max(-INFINITY), high: high.max(-INFINITY) }
    }

    pub fn point(value: i128) -> Self {
        Self::new(value, value)
    }

    pub fn at_least(low: i128) -> Self {
        Self::new(low, INFINITY)
    }

    pub fn at_most(high: i128) -> Self {
        Self::new(-INFINITY, high)
    }

    pub fn contains(self, value: i128) -> bool {
        (self.low..=self.high).contains(&value)
    }

    pub fn intersect(self, other: Self) -> Self {
        Self::new(self.low.max(other.low), self.high.min(other.high))
    }

    pub fn plus(self, other: Self) -> Self {
        let add = |a: i128, b: i128, none| {
            if a == none || b == none { none } else { a.saturating_add(b) }
        };
        Self::new(add(self.low, other.low, -INFINITY), add(self.high, other.high, INFINITY))
    }

    pub fn times(self, other: Self) -> Self {
        let [a, b] = [other.low, other.high].map(|factor| self.low.saturating_mul(factor));
        let [c, d] = [other.low, other.high].map(|factor| self.high.saturating_mul(factor));
        Self::new(a.min(b).min(c).min(d), a.max(b).max(c).max(d))
    }

    /// Bounds on the quotient by a divisor that is known to be positive.
    pub fn floor_div(self, divisor: Self) -> Self {
        let (least, most) = (divisor.low.max(1), divisor.high.max(1));
        let low = match self.low {
            low if low == -INFINITY => low,
            _ if most == INFINITY && self.low >= 0 => 0,
            low => low.div_euclid(if low < 0 { least } else { most }),
        };
        let high = match self.high {
            INFINITY => INFINITY,
            high => high.div_euclid(if high < 0 { most } else { least }),
        };
        Self::new(low, high)
    }
}
