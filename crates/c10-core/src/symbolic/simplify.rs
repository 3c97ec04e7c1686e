//! Arithmetic on polynomials, falling back on a new atom where there is no simpler form.

use super::condition::{Condition, Relation};
use super::interval::Interval;
use super::poly::Poly;
use super::table::{Atom, Operation, Table};

impl Table {
    /// `a operation b`. A divisor has been decided to be positive.
    pub fn apply(&mut self, operation: Operation, a: Poly, b: Poly) -> Poly {
        let simple = match operation {
            Operation::Sum => a.plus(&b),
            Operation::Product => a.times(&b),
            Operation::FloorDiv | Operation::Mod => return self.divide(operation, a, b),
            Operation::Max | Operation::Min => self.ordered(&a, &b).map(|(smaller, larger)| {
                if operation == Operation::Max { larger.clone() } else { smaller.clone() }
            }),
        };
        // All that are left commute, so one order of the operands is enough.
        let (a, b) = if a >= b { (a, b) } else { (b, a) };
        simple.unwrap_or_else(|| self.opaque(operation, a, b))
    }

    /// The condition that `a - b` stands in `relation` to zero.
    pub fn compare(&mut self, a: Poly, b: &Poly, relation: Relation) -> Condition {
        Condition::new(self.apply(Operation::Sum, a, b.negated()), relation)
    }

    /// The expression that is 1 where `condition` holds, else 0.
    pub fn indicator(&mut self, condition: Condition) -> Poly {
        match self.known(&condition) {
            Some(truth) => Poly::constant(truth.into()),
            None => self.intern(Atom::Indicator(condition), Interval::new(0, 1)),
        }
    }

    /// The smaller and the larger, if the bounds tell.
    fn ordered<'a>(&self, a: &'a Poly, b: &'a Poly) -> Option<(&'a Poly, &'a Poly)> {
        let difference = self.bounds_of(&a.plus(&b.negated())?);
        (difference.high <= 0).then_some((a, b)).or((difference.low >= 0).then_some((b, a)))
    }

    fn divide(&mut self, operation: Operation, dividend: Poly, divisor: Poly) -> Poly {
        let (quotient, rest) = dividend.divide(&divisor).unwrap_or((Poly::default(), dividend));
        let is_remainder = rest == Poly::default()
            || self.bounds_of(&rest).low >= 0
                && rest.plus(&divisor.negated()).is_some_and(|gap| self.bounds_of(&gap).high < 0);
        match (operation, is_remainder) {
            (Operation::Mod, true) => rest,
            (Operation::Mod, false) => self.opaque(operation, rest, divisor),
            (_, true) => quotient,
            (_, false) => {
                let more = self.opaque(operation, rest, divisor);
                self.apply(Operation::Sum, quotient, more)
            }
        }
    }

    fn opaque(&mut self, operation: Operation, a: Poly, b: Poly) -> Poly {
        let (x, y) = (self.bounds_of(&a), self.bounds_of(&b));
        let bounds = match operation {
            Operation::Sum => x.plus(y),
            Operation::Product => x.times(y),
            Operation::FloorDiv => x.floor_div(y),
            Operation::Mod => Interval::new(0, y.plus(Interval::point(-1)).high),
            Operation::Max => Interval::new(x.low.max(y.low), x.high.max(y.high)),
            Operation::Min => Interval::new(x.low.min(y.low), x.high.min(y.high)),
        };
        self.intern(Atom::Binary(operation, a, b), bounds)
    }
}
