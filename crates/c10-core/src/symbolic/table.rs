//! What a shape environment knows: its atoms, their values and bounds, and its guards.

use std::collections::{HashMap, HashSet};

use super::condition::{Condition, Relation};
use super::interval::Interval;
use super::poly::{AtomId, Poly};
use crate::{Error, ErrorKind, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Operation {
    Sum,
    Product,
    FloorDiv,
    Mod,
    Max,
    Min,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Atom {
    Symbol {
        name: String,
        least: i64,
        most: i64,
    },
    Binary(Operation, Poly, Poly),
    /// 1 where the condition holds, else 0.
    Indicator(Condition),
}

/// Why an expression has no value.
#[derive(Clone, Copy, Debug)]
pub(super) enum NoValue {
    Unbound(AtomId),
    Overflow,
    BadDivisor,
}

pub(super) type Value = std::result::Result<i128, NoValue>;

/// The first three vectors are indexed by [`AtomId`].
#[derive(Default)]
pub(super) struct Table {
    pub atoms: Vec<Atom>,
    pub hints: Vec<Value>,
    /// These narrow as guards are recorded.
    pub bounds: Vec<Interval>,
    ids: HashMap<Atom, AtomId>,
    names: HashSet<String>,
    pub guards: Vec<Condition>,
    guarded: HashSet<Condition>,
}

impl Table {
    /// Adds a symbol, unless its name is taken.
    pub fn symbol(&mut self, name: &str, least: i64, most: i64, hint: Option<i64>) -> Option<Poly> {
        let hint = hint.map(i128::from).ok_or(NoValue::Unbound(self.atoms.len()));
        let bounds = Interval::new(least.into(), most.into());
        let is_new = self.names.insert(name.into());
        is_new.then(|| self.push(Atom::Symbol { name: name.into(), least, most }, hint, bounds))
    }

    /// The polynomial that is just `atom`, which is no symbol.
    pub fn intern(&mut self, atom: Atom, bounds: Interval) -> Poly {
        if let Some(&id) = self.ids.get(&atom) {
            return Poly::atom(id);
        }
        self.ids.insert(atom.clone(), self.atoms.len());
        let hint = evaluate_atom(&atom, &self.hints);
        self.push(atom, hint, bounds)
    }

    fn push(&mut self, atom: Atom, hint: Value, bounds: Interval) -> Poly {
        self.atoms.push(atom);
        self.hints.push(hint);
        self.bounds.push(bounds);
        Poly::atom(self.atoms.len() - 1)
    }

    /// The value of every atom, where the symbols outside `given` take their hints.
    pub fn values(&self, given: &HashMap<AtomId, i64>) -> Vec<Value> {
        let mut values = Vec::with_capacity(self.atoms.len());
        for (id, atom) in self.atoms.iter().enumerate() {
            values.push(match atom {
                Atom::Symbol { .. } => given.get(&id).map_or(self.hints[id], |&v| Ok(v.into())),
                _ => evaluate_atom(atom, &values),
            });
        }
        values
    }

    /// Bounds on `poly` wherever the guards hold.
    pub fn bounds_of(&self, poly: &Poly) -> Interval {
        let plain = bound(poly, |atom| self.bounds[atom]);
        // Counting each atom from its least value lets terms cancel: for a >= 1, a*b - b is a'*b.
        let origin = |atom: AtomId| self.bounds[atom].low.max(0);
        let shifted = poly.substitute(|atom| Poly::atom(atom).plus(&Poly::constant(origin(atom))));
        shifted.map_or(plain, |shifted| {
            let from_origin = |atom: AtomId| self.bounds[atom].plus(Interval::point(-origin(atom)));
            plain.intersect(bound(&shifted, from_origin))
        })
    }

    /// The truth of `condition`, if the ranges and the guards so far settle it.
    pub fn known(&self, condition: &Condition) -> Option<bool> {
        if self.guarded.contains(condition) {
            return Some(true);
        }
        if self.guarded.contains(&condition.negated()) {
            return Some(false);
        }
        condition.relation.holds_within(self.bounds_of(&condition.poly))
    }

    /// The truth of `condition`: known, or else taken from the hints and recorded as a guard.
    pub fn decide(&mut self, condition: Condition) -> Result<bool> {
        if let Some(truth) = self.known(&condition) {
            return Ok(truth);
        }
        let hint = evaluate(&condition.poly, &self.hints).map_err(|why| {
            self.explain(why).context(format!("cannot decide {}", self.show_condition(&condition)))
        })?;
        let truth = condition.relation.holds(hint);
        self.record(if truth { condition } else { condition.negated() });
        Ok(truth)
    }

    /// Adds a guard, and narrows the bounds of its atom if it has just one.
    pub fn record(&mut self, guard: Condition) {
        if let Some((atom, 1)) = guard.poly.as_linear() {
            let (bounds, root) = (self.bounds[atom], -guard.poly.constant_term());
            let above = Interval::at_least(root.saturating_add(1));
            let below = Interval::at_most(root - 1);
            self.bounds[atom] = bounds.intersect(match guard.relation {
                Relation::Zero => Interval::point(root),
                Relation::NonNegative => Interval::at_least(root),
                Relation::Negative => below,
                Relation::NonZero if root == bounds.low => above,
                Relation::NonZero if root == bounds.high => below,
                Relation::NonZero => bounds,
            });
        }
        self.guarded.insert(guard.clone());
        self.guards.push(guard);
    }

    #[cold]
    pub fn explain(&self, why: NoValue) -> Error {
        match why {
            NoValue::Unbound(symbol) => Error::new(
                ErrorKind::Symbolic,
                format_args!(
                    "the symbol {} has no value; give it a hint or a narrower range",
                    self.show(&Poly::atom(symbol))
                ),
            ),
            NoValue::Overflow => Error::new(ErrorKind::Overflow, "the value overflows 64 bits"),
            NoValue::BadDivisor => {
                Error::new(ErrorKind::InvalidArgument, "a divisor is not positive")
            }
        }
    }

    /// The value of `poly` as an `i64`.
    pub fn narrow_value(&self, poly: &Poly, values: &[Value]) -> Result<i64> {
        evaluate(poly, values)
            .and_then(|value| i64::try_from(value).map_err(|_| NoValue::Overflow))
            .map_err(|why| self.explain(why).context(self.show(poly)))
    }
}

fn bound(poly: &Poly, of_atom: impl Fn(AtomId) -> Interval) -> Interval {
    poly.terms().fold(Interval::point(0), |sum, (monomial, coefficient)| {
        let factors = monomial.atoms().iter().map(|&atom| of_atom(atom));
        sum.plus(factors.fold(Interval::point(coefficient), Interval::times))
    })
}

pub(super) fn evaluate(poly: &Poly, values: &[Value]) -> Value {
    poly.terms().try_fold(0, |sum: i128, (monomial, coefficient)| {
        let term = monomial.atoms().iter().try_fold(coefficient, |product, &atom| {
            product.checked_mul(values[atom]?).ok_or(NoValue::Overflow)
        })?;
        sum.checked_add(term).ok_or(NoValue::Overflow)
    })
}

fn evaluate_atom(atom: &Atom, values: &[Value]) -> Value {
    let (operation, a, b) = match atom {
        Atom::Symbol { .. } => return Err(NoValue::Unbound(values.len())),
        Atom::Indicator(condition) => {
            return Ok(condition.relation.holds(evaluate(&condition.poly, values)?).into());
        }
        Atom::Binary(operation, a, b) => (operation, evaluate(a, values)?, evaluate(b, values)?),
    };
    match operation {
        Operation::Sum => a.checked_add(b).ok_or(NoValue::Overflow),
        Operation::Product => a.checked_mul(b).ok_or(NoValue::Overflow),
        Operation::FloorDiv | Operation::Mod if b <= 0 => Err(NoValue::BadDivisor),
        Operation::FloorDiv => Ok(a.div_euclid(b)),
        Operation::Mod => Ok(a.rem_euclid(b)),
        Operation::Max => Ok(a.max(b)),
        Operation::Min => Ok(a.min(b)),
    }
}
