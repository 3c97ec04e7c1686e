//! The symbolic integer.

use std::fmt;
use std::sync::Arc;

use super::condition::Relation;
use super::poly::Poly;
use super::table::{NoValue, Operation, Table, evaluate};
use super::{ShapeEnv, SymBool};
use crate::shape::int::sealed::Sealed;
use crate::{Int, Result, ensure};

/// An `i64`, held without allocating, or an expression over the symbols of a [`ShapeEnv`].
///
/// Arithmetic and deciding comparisons are the methods of [`Int`]. `==` compares the simplified
/// forms and records no guard.
#[derive(Clone)]
#[doc(alias = "c10::SymInt", alias = "SymNode")]
pub struct SymInt(Repr);

#[derive(Clone)]
enum Repr {
    Constant(i64),
    Symbolic(Arc<Expression>),
}

struct Expression {
    env: ShapeEnv,
    /// Never a constant.
    poly: Poly,
    hint: Option<i64>,
}

impl SymInt {
    /// Whether this is an expression rather than a constant.
    #[inline]
    pub fn is_symbolic(&self) -> bool {
        matches!(self.0, Repr::Symbolic(_))
    }

    /// The value in this run, if every symbol involved has a hint. This records no guard.
    pub fn hint(&self) -> Option<i64> {
        match &self.0 {
            Repr::Constant(value) => Some(*value),
            Repr::Symbolic(expression) => expression.hint,
        }
    }

    /// The environment of its symbols, unless it is a constant.
    pub fn env(&self) -> Option<&ShapeEnv> {
        match &self.0 {
            Repr::Constant(_) => None,
            Repr::Symbolic(expression) => Some(&expression.env),
        }
    }

    /// `self == other`, left undecided.
    ///
    /// # Errors
    /// The two belong to different shape environments.
    #[doc(alias = "sym_ne")]
    pub fn sym_eq(&self, other: &Self) -> Result<SymBool> {
        self.compare(other, Relation::Zero)
    }

    /// `self < other`, left undecided.
    ///
    /// # Errors
    /// The two belong to different shape environments.
    #[doc(alias = "sym_gt")]
    pub fn sym_lt(&self, other: &Self) -> Result<SymBool> {
        self.compare(other, Relation::Negative)
    }

    /// `self <= other`, left undecided.
    ///
    /// # Errors
    /// The two belong to different shape environments.
    #[doc(alias = "sym_ge")]
    pub fn sym_le(&self, other: &Self) -> Result<SymBool> {
        other.compare(self, Relation::NonNegative)
    }

    /// Refuses an expression whose value in this run would overflow.
    pub(super) fn from_poly(env: &ShapeEnv, table: &Table, poly: Poly) -> Result<Self> {
        let hint = match evaluate(&poly, &table.hints) {
            Err(NoValue::Unbound(_)) => None,
            _ => Some(table.narrow_value(&poly, &table.hints)?),
        };
        Ok(match hint {
            Some(value) if poly.as_constant().is_some() => value.into(),
            _ => Self(Repr::Symbolic(Arc::new(Expression { env: env.clone(), poly, hint }))),
        })
    }

    pub(super) fn poly_in(&self, env: &ShapeEnv) -> Result<Poly> {
        match &self.0 {
            Repr::Constant(value) => Ok(Poly::constant((*value).into())),
            Repr::Symbolic(expression) => {
                env.check_owns(&expression.env, self)?;
                Ok(expression.poly.clone())
            }
        }
    }

    fn operands<'a>(&'a self, other: &'a Self) -> Result<Operands<'a>> {
        match (&self.0, &other.0) {
            (Repr::Constant(a), Repr::Constant(b)) => Ok(Operands::Constant(*a, *b)),
            (Repr::Symbolic(expression), _) | (_, Repr::Symbolic(expression)) => {
                let env = &expression.env;
                Ok(Operands::Symbolic(env, self.poly_in(env)?, other.poly_in(env)?))
            }
        }
    }

    fn compare(&self, other: &Self, relation: Relation) -> Result<SymBool> {
        Ok(match self.operands(other)? {
            Operands::Constant(a, b) => relation.holds(i128::from(a) - i128::from(b)).into(),
            Operands::Symbolic(env, a, b) => {
                let mut table = env.table();
                let condition = table.compare(a, &b, relation);
                SymBool::simplified(env, &table, condition)
            }
        })
    }

    fn apply(
        &self,
        other: &Self,
        plain: fn(&i64, &i64) -> Result<i64>,
        symbolic: impl FnOnce(&mut Table, Poly, Poly) -> Poly,
    ) -> Result<Self> {
        match self.operands(other)? {
            Operands::Constant(a, b) => plain(&a, &b).map(Self::from),
            Operands::Symbolic(env, a, b) => {
                let mut table = env.table();
                let poly = symbolic(&mut table, a, b);
                Self::from_poly(env, &table, poly)
            }
        }
    }

    fn check_divisor(&self, divisor: &Self) -> Result<()> {
        // Mixed environments are refused before a guard is left in either.
        self.operands(divisor)?;
        let is_positive = Self::from(0).less_than(divisor)?;
        ensure!(is_positive, InvalidArgument, "the divisor {divisor} is not positive");
        Ok(())
    }
}

enum Operands<'a> {
    Constant(i64, i64),
    Symbolic(&'a ShapeEnv, Poly, Poly),
}

impl Sealed for SymInt {
    const IS_COPY: bool = false;

    type KeptNumel = Self;

    fn keep_numel(numel: Self) -> Self {
        numel
    }

    fn recall_numel(kept: &Self, _: &[Self]) -> Self {
        kept.clone()
    }
}

impl Int for SymInt {
    #[inline]
    fn as_constant(&self) -> Option<i64> {
        match self.0 {
            Repr::Constant(value) => Some(value),
            Repr::Symbolic(_) => None,
        }
    }

    fn guard_int(&self) -> Result<i64> {
        let Expression { env, poly, .. } = match &self.0 {
            Repr::Constant(value) => return Ok(*value),
            Repr::Symbolic(expression) => &**expression,
        };
        let mut table = env.table();
        let bounds = table.bounds_of(poly);
        if bounds.low == bounds.high {
            return table.narrow_value(&Poly::constant(bounds.low), &[]);
        }
        let value = table.narrow_value(poly, &table.hints)?;
        let pin = table.compare(poly.clone(), &Poly::constant(value.into()), Relation::Zero);
        table.decide(pin)?;
        Ok(value)
    }

    fn plus(&self, other: &Self) -> Result<Self> {
        self.apply(other, i64::plus, |table, a, b| table.apply(Operation::Sum, a, b))
    }

    fn minus(&self, other: &Self) -> Result<Self> {
        self.apply(other, i64::minus, |table, a, b| table.apply(Operation::Sum, a, b.negated()))
    }

    fn times(&self, other: &Self) -> Result<Self> {
        self.apply(other, i64::times, |table, a, b| table.apply(Operation::Product, a, b))
    }

    fn floor_div(&self, divisor: &Self) -> Result<Self> {
        self.check_divisor(divisor)?;
        self.apply(divisor, i64::floor_div, |table, a, b| table.apply(Operation::FloorDiv, a, b))
    }

    fn modulo(&self, divisor: &Self) -> Result<Self> {
        self.check_divisor(divisor)?;
        self.apply(divisor, i64::modulo, |table, a, b| table.apply(Operation::Mod, a, b))
    }

    fn max_with(&self, other: &Self) -> Result<Self> {
        self.apply(other, i64::max_with, |table, a, b| table.apply(Operation::Max, a, b))
    }

    fn min_with(&self, other: &Self) -> Result<Self> {
        self.apply(other, i64::min_with, |table, a, b| table.apply(Operation::Min, a, b))
    }

    fn equals(&self, other: &Self) -> Result<bool> {
        self.sym_eq(other)?.guard_bool()
    }

    fn less_than(&self, other: &Self) -> Result<bool> {
        self.sym_lt(other)?.guard_bool()
    }

    fn known_equal(&self, other: &Self) -> bool {
        self.sym_eq(other).is_ok_and(|equal| equal.as_constant() == Some(true))
    }
}

impl From<i64> for SymInt {
    #[inline]
    fn from(value: i64) -> Self {
        Self(Repr::Constant(value))
    }
}

impl PartialEq for SymInt {
    fn eq(&self, other: &Self) -> bool {
        match (&self.0, &other.0) {
            (Repr::Constant(a), Repr::Constant(b)) => a == b,
            (Repr::Symbolic(a), Repr::Symbolic(b)) => a.env.is(&b.env) && a.poly == b.poly,
            _ => false,
        }
    }
}

impl Eq for SymInt {}

impl fmt::Display for SymInt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Repr::Constant(value) => value.fmt(f),
            Repr::Symbolic(expression) => {
                // The lock is released before the caller's writer runs.
                let text = expression.env.table().show(&expression.poly);
                f.pad(&text)
            }
        }
    }
}

impl fmt::Debug for SymInt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
