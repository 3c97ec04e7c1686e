//! The symbolic truth value.

use std::fmt;
use std::ops::Not;
use std::sync::Arc;

use super::ShapeEnv;
use super::condition::{Condition, Relation};
use super::poly::Poly;
use super::table::{Operation, Table, evaluate};
use crate::{Result, ensure};

/// A `bool`, or a statement about symbolic integers that has not been decided. `!` negates it.
///
/// ```
/// use c10_core::{Int, ShapeEnv};
/// let kept = ShapeEnv::new().symbol("kept", 0.., None)?;
/// let is_empty = kept.sym_eq(&0.into())?;
/// assert!(is_empty.guard_bool().is_err()); // There is no hint to go by.
/// (!is_empty).expect_true()?;
/// assert_eq!(kept.max_with(&1.into())?, kept);
/// # Ok::<(), c10_core::Error>(())
/// ```
#[derive(Clone)]
#[doc(alias = "c10::SymBool")]
pub struct SymBool(Repr);

#[derive(Clone)]
enum Repr {
    Constant(bool),
    Symbolic(ShapeEnv, Arc<Condition>),
}

impl SymBool {
    pub(super) fn symbolic(env: &ShapeEnv, condition: Condition) -> Self {
        Self(Repr::Symbolic(env.clone(), Arc::new(condition)))
    }

    pub(super) fn simplified(env: &ShapeEnv, table: &Table, condition: Condition) -> Self {
        table.known(&condition).map_or_else(|| Self::symbolic(env, condition), Self::from)
    }

    /// The value, if it was evident when the statement was made. This records no guard.
    #[doc(alias = "maybe_as_bool")]
    pub fn as_constant(&self) -> Option<bool> {
        match self.0 {
            Repr::Constant(value) => Some(value),
            Repr::Symbolic(..) => None,
        }
    }

    /// Decides the statement. If that takes the hints, the answer becomes a guard.
    ///
    /// # Errors
    /// It depends on a symbol without a hint.
    pub fn guard_bool(&self) -> Result<bool> {
        match &self.0 {
            Repr::Constant(value) => Ok(*value),
            Repr::Symbolic(env, condition) => env.table().decide(Condition::clone(condition)),
        }
    }

    /// Makes the statement a guard, even if its symbols have no hints.
    ///
    /// # Errors
    /// The ranges, the guards or the hints contradict it.
    pub fn expect_true(&self) -> Result<()> {
        let is_possible = match &self.0 {
            Repr::Constant(value) => *value,
            Repr::Symbolic(env, condition) => {
                let mut table = env.table();
                table.known(condition).unwrap_or_else(|| {
                    let hint = evaluate(&condition.poly, &table.hints).ok();
                    let is_possible = hint.is_none_or(|hint| condition.relation.holds(hint));
                    if is_possible {
                        table.record(Condition::clone(condition));
                    }
                    is_possible
                })
            }
        };
        ensure!(is_possible, InvalidArgument, "expected that {self} holds, but it does not");
        Ok(())
    }

    /// Whether both hold, left undecided.
    ///
    /// # Errors
    /// The two belong to different shape environments.
    #[doc(alias = "sym_and")]
    pub fn and(&self, other: &Self) -> Result<Self> {
        let (env, a, b) = match (&self.0, &other.0) {
            (Repr::Constant(true), _) | (_, Repr::Constant(false)) => return Ok(other.clone()),
            (Repr::Constant(false), _) | (_, Repr::Constant(true)) => return Ok(self.clone()),
            (Repr::Symbolic(env, a), Repr::Symbolic(owner, b)) => {
                env.check_owns(owner, other)?;
                (env, a, b)
            }
        };
        let mut table = env.table();
        let [a, b] = [a, b].map(|condition| table.indicator(Condition::clone(condition)));
        let count = table.apply(Operation::Sum, a, b);
        let both = table.compare(count, &Poly::constant(2), Relation::Zero);
        Ok(Self::simplified(env, &table, both))
    }

    /// Whether either holds, left undecided.
    ///
    /// # Errors
    /// The two belong to different shape environments.
    #[doc(alias = "sym_or")]
    pub fn or(&self, other: &Self) -> Result<Self> {
        Ok(!(!self.clone()).and(&!other.clone())?)
    }
}

impl Not for SymBool {
    type Output = Self;

    #[doc(alias = "sym_not")]
    fn not(self) -> Self {
        match self.0 {
            Repr::Constant(value) => (!value).into(),
            Repr::Symbolic(env, condition) => Self::symbolic(&env, condition.negated()),
        }
    }
}

impl From<bool> for SymBool {
    fn from(value: bool) -> Self {
        Self(Repr::Constant(value))
    }
}

impl fmt::Display for SymBool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Repr::Constant(value) => value.fmt(f),
            Repr::Symbolic(env, condition) => {
                // The lock is released before the caller's writer runs.
                let text = env.table().show_condition(condition);
                f.pad(&text)
            }
        }
    }
}

impl fmt::Debug for SymBool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
