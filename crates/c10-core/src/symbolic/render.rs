//! Expressions as text.

use super::condition::{Condition, Relation};
use super::poly::{AtomId, Poly};
use super::table::{Atom, Operation, Table};

/// Atoms are shared, so the full text can be exponentially long. This many are spelled out, which
/// also bounds the recursion.
const MAX_ATOMS_SHOWN: usize = 100;

impl Table {
    pub fn show(&self, poly: &Poly) -> String {
        Renderer { table: self, atoms_left: MAX_ATOMS_SHOWN }.poly(poly)
    }

    pub fn show_condition(&self, condition: &Condition) -> String {
        Renderer { table: self, atoms_left: MAX_ATOMS_SHOWN }.condition(condition)
    }
}

struct Renderer<'a> {
    table: &'a Table,
    atoms_left: usize,
}

impl Renderer<'_> {
    fn condition(&mut self, condition: &Condition) -> String {
        let sign = match condition.relation {
            Relation::Zero => "==",
            Relation::NonZero => "!=",
            Relation::Negative => "<",
            Relation::NonNegative => ">=",
        };
        let left = self.poly(&condition.poly.map(|coefficient| coefficient.max(0)));
        let right = self.poly(&condition.poly.map(|coefficient| (-coefficient).max(0)));
        format!("{left} {sign} {right}")
    }

    fn poly(&mut self, poly: &Poly) -> String {
        let mut text = String::new();
        for (monomial, coefficient) in poly.terms().rev() {
            text += match (text.is_empty(), coefficient < 0) {
                (true, false) => "",
                (true, true) => "-",
                (false, false) => " + ",
                (false, true) => " - ",
            };
            let mut factors: Vec<_> = monomial.atoms().iter().map(|&id| self.atom(id)).collect();
            if coefficient.abs() != 1 || factors.is_empty() {
                factors.insert(0, coefficient.abs().to_string());
            }
            text += &factors.join("*");
        }
        if text.is_empty() { "0".into() } else { text }
    }

    fn operand(&mut self, poly: &Poly) -> String {
        let is_bare = poly.as_atom().is_some() || poly.as_constant().is_some();
        if is_bare { self.poly(poly) } else { format!("({})", self.poly(poly)) }
    }

    fn atom(&mut self, id: AtomId) -> String {
        if self.atoms_left == 0 {
            return "…".into();
        }
        self.atoms_left -= 1;
        match &self.table.atoms[id] {
            Atom::Symbol { name, .. } => name.clone(),
            Atom::Indicator(condition) => format!("[{}]", self.condition(condition)),
            Atom::Binary(operation, a, b) => match operation {
                Operation::Sum => format!("({} + {})", self.poly(a), self.operand(b)),
                Operation::Product => format!("{}*{}", self.operand(a), self.operand(b)),
                Operation::FloorDiv => format!("({} // {})", self.operand(a), self.operand(b)),
                Operation::Mod => format!("({} % {})", self.operand(a), self.operand(b)),
                Operation::Max => format!("max({}, {})", self.poly(a), self.poly(b)),
                Operation::Min => format!("min({}, {})", self.poly(a), self.poly(b)),
            },
        }
    }
}
