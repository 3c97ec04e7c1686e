//! The owner of symbols and guards.

use std::collections::HashMap;
use std::fmt;
use std::ops::{Bound, RangeBounds};
use std::sync::Arc;

use super::table::{Atom, Table, Value, evaluate};
use super::{SymBool, SymInt};
use crate::fork::{BriefGuard, BriefLock};
use crate::{Int, Result, bail, ensure};

/// Makes symbols, and records the guards that decisions about them relied on. A clone is another
/// handle to the same environment.
///
/// A comparison is answered from the symbols' ranges if they settle it. Otherwise their hints
/// answer it, and the answer becomes a *guard*. Whatever was computed is right for all values that
/// satisfy the guards, as long as the same steps on those values would not overflow.
///
/// ```
/// use c10_core::{Int, ShapeEnv};
/// let env = ShapeEnv::new();
/// let batch = env.symbol("batch", 1.., Some(8))?;
/// let rows = batch.times(&12.into())?;
/// assert_eq!(rows.floor_div(&4.into())?.to_string(), "3*batch");
///
/// assert!(!rows.is(0)?); // The range says so.
/// assert!(rows.less_than(&120.into())?); // Only the hint says so.
/// assert_eq!(format!("{:?}", env.guards()), "[batch < 10]");
///
/// assert!(env.guards_hold(&[(&batch, 9)])? && !env.guards_hold(&[(&batch, 10)])?);
/// assert_eq!(env.evaluate(&rows, &[(&batch, 9)])?, 108);
/// # Ok::<(), c10_core::Error>(())
/// ```
#[derive(Clone, Default)]
pub struct ShapeEnv(Arc<BriefLock<Table>>);

impl ShapeEnv {
    /// An environment without symbols.
    pub fn new() -> Self {
        Self::default()
    }

    /// A new symbol for some value in `range`. The `hint` is the value that it has in this run.
    ///
    /// A size that is known not to be 0 or 1 needs far fewer guards: prefer `2..` to `0..`.
    ///
    /// # Errors
    /// The name is taken, the range is empty, or the hint is outside it.
    #[doc(alias = "create_symbol", alias = "create_unbacked_symint")]
    pub fn symbol(
        &self,
        name: &str,
        range: impl RangeBounds<i64>,
        hint: Option<i64>,
    ) -> Result<SymInt> {
        let inclusive = |bound: Bound<&i64>, inward: i64, otherwise: i64| match bound {
            Bound::Included(&value) => Some(value),
            Bound::Excluded(&value) => value.checked_add(inward),
            Bound::Unbounded => Some(otherwise),
        };
        let least = inclusive(range.start_bound(), 1, i64::MIN);
        let most = inclusive(range.end_bound(), -1, i64::MAX);
        let Some((least, most)) = least.zip(most).filter(|(least, most)| least <= most) else {
            bail!(InvalidArgument, "the range of the symbol {name} is empty");
        };
        if let Some(hint) = hint.filter(|hint| !(least..=most).contains(hint)) {
            bail!(OutOfRange, "the hint {hint} of the symbol {name} is not in {least}..={most}");
        }
        let mut table = self.table();
        match table.symbol(name, least, most, hint) {
            Some(poly) => SymInt::from_poly(self, &table, poly),
            None => bail!(InvalidArgument, "there is a symbol {name} already; choose another name"),
        }
    }

    /// The guards so far, oldest first.
    pub fn guards(&self) -> Vec<SymBool> {
        self.table().guards.iter().map(|guard| SymBool::symbolic(self, guard.clone())).collect()
    }

    /// The value of `expression` when the listed symbols take these values, and the others their
    /// hints. This neither records nor checks a guard.
    ///
    /// # Errors
    /// Something listed is not a symbol of this environment, a symbol that is needed has no value,
    /// or the arithmetic fails.
    pub fn evaluate(&self, expression: &SymInt, values: &[(&SymInt, i64)]) -> Result<i64> {
        let poly = expression.poly_in(self)?;
        let values = self.bind(values)?;
        self.table().narrow_value(&poly, &values)
    }

    /// Whether every range and guard holds when the listed symbols take these values, and the
    /// others their hints.
    ///
    /// # Errors
    /// As [`evaluate`](Self::evaluate).
    #[doc(alias = "evaluate_guards_for_args")]
    pub fn guards_hold(&self, values: &[(&SymInt, i64)]) -> Result<bool> {
        // Guards are counted first: another thread may add some, over atoms without a value here.
        let guard_count = self.table().guards.len();
        let values = self.bind(values)?;
        let table = self.table();
        for (atom, value) in table.atoms.iter().zip(&values) {
            if let (&Atom::Symbol { least, most, .. }, Ok(value)) = (atom, value)
                && !(least.into()..=most.into()).contains(value)
            {
                return Ok(false);
            }
        }
        // In order, since an early guard can be what keeps a later one's divisor positive.
        for guard in &table.guards[..guard_count] {
            let value = evaluate(&guard.poly, &values)
                .map_err(|why| table.explain(why).context(table.show_condition(guard)))?;
            if !guard.relation.holds(value) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn bind(&self, values: &[(&SymInt, i64)]) -> Result<Vec<Value>> {
        let mut given = HashMap::new();
        for &(symbol, value) in values {
            let atom = symbol.poly_in(self)?.as_atom();
            let atom = atom.filter(|&id| matches!(self.table().atoms[id], Atom::Symbol { .. }));
            let Some(atom) = atom else {
                let what = if symbol.as_constant().is_some() { "constant" } else { "expression" };
                bail!(InvalidArgument, "only a symbol can take a value, not the {what} {symbol}");
            };
            let is_consistent = *given.entry(atom).or_insert(value) == value;
            ensure!(is_consistent, InvalidArgument, "the symbol {symbol} is given two values");
        }
        Ok(self.table().values(&given))
    }

    /// Displaying a symbolic value takes this lock too.
    pub(super) fn table(&self) -> BriefGuard<'_, Table> {
        self.0.lock()
    }

    pub(super) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    pub(super) fn check_owns(&self, owner: &Self, value: &dyn fmt::Display) -> Result<()> {
        ensure!(
            self.is(owner),
            Symbolic,
            "{value} belongs to another shape environment; make all symbols in one"
        );
        Ok(())
    }
}

impl fmt::Debug for ShapeEnv {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ShapeEnv").field("guards", &self.guards()).finish_non_exhaustive()
    }
}
