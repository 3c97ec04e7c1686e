//! Comparisons, in a normal form.

use super::interval::Interval;
use super::poly::Poly;

/// How a polynomial compares with zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Relation {
    Zero,
    NonZero,
    Negative,
    NonNegative,
}

impl Relation {
    pub fn negated(self) -> Self {
        match self {
            Self::Zero => Self::NonZero,
            Self::NonZero => Self::Zero,
            Self::Negative => Self::NonNegative,
            Self::NonNegative => Self::Negative,
        }
    }

    pub fn holds(self, value: i128) -> bool {
        match self {
            Self::Zero => value == 0,
            Self::NonZero => value != 0,
            Self::Negative => value < 0,
            Self::NonNegative => value >= 0,
        }
    }

    /// The answer, if it is the same for every value within `bounds`.
    pub fn holds_within(self, bounds: Interval) -> Option<bool> {
        let settled = match self {
            Self::Zero | Self::NonZero => bounds.low == bounds.high || !bounds.contains(0),
            Self::Negative | Self::NonNegative => bounds.low >= 0 || bounds.high < 0,
        };
        settled.then(|| self.holds(bounds.low))
    }
}

/// A comparison whose variable terms have no common factor, the leading one being positive.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Condition {
    pub poly: Poly,
    pub relation: Relation,
}

impl Condition {
    pub fn new(poly: Poly, relation: Relation) -> Self {
        let Some((_, lead)) = poly.variable_terms().next_back() else {
            return Self { poly, relation };
        };
        let factor = poly.variable_terms().fold(0, |factor, (_, value)| gcd(factor, value.abs()));
        let is_equation = matches!(relation, Relation::Zero | Relation::NonZero);
        if is_equation && poly.constant_term() % factor != 0 {
            return Self { poly: Poly::constant(1), relation };
        }
        // Only the constant is rounded, and rounding down keeps the sign of the whole.
        let poly = poly.map(|coefficient| coefficient.div_euclid(factor));
        if lead > 0 {
            return Self { poly, relation };
        }
        if is_equation {
            return Self { poly: poly.negated(), relation };
        }
        match poly.negated().plus(&Poly::constant(-1)) {
            Some(complement) => Self { poly: complement, relation: relation.negated() },
            None => Self { poly, relation },
        }
    }

    pub fn negated(&self) -> Self {
        Self { poly: self.poly.clone(), relation: self.relation.negated() }
    }
}

fn gcd(mut a: i128, mut b: i128) -> i128 {
    while b != 0 {
        (a, b) = (b, a % b);
    }
    a
}
