//! An expression over sizes, as a list of steps for a stack.

use c10_core::{Result, Scalar};

use super::Arithmetic;
use crate::text::Shown;

/// What follows `L` in a guard, one at a time.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Key {
    /// `['name']`, `[0]` or `.name`.
    Item(String),
    /// `.size()`, `.stride()` and their like.
    Call(String),
}

/// A value that an expression does not hold itself.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Variable {
    Symbol(String),
    Source(Vec<Key>),
}

#[derive(Clone, Debug)]
pub(super) enum Step<V> {
    Number(Scalar),
    Variable(V),
    /// With its name, and how many operands it takes.
    Apply(Arithmetic, String, usize),
}

#[derive(Clone, Debug)]
pub(crate) struct Expression<V = Variable>(pub(super) Vec<Step<V>>);

impl Expression {
    /// Reads what SymPy's `srepr` or `str` gives, or a guard.
    pub fn parse(text: &str) -> Result<Self> {
        super::parser::steps(text).map(Self)
    }
}

impl<V> Expression<V> {
    pub fn number(number: i64) -> Self {
        Self(vec![Step::Number(number.into())])
    }

    pub fn is_variable(&self) -> bool {
        matches!(self.0[..], [Step::Variable(_)])
    }

    pub fn variables(&self) -> impl Iterator<Item = &V> {
        self.0.iter().filter_map(|step| if let Step::Variable(it) = step { Some(it) } else { None })
    }

    /// The same over other variables, if each has one.
    pub fn resolved<W>(self, mut resolve: impl FnMut(V) -> Option<W>) -> Option<Expression<W>> {
        let step = |step| match step {
            Step::Number(number) => Some(Step::Number(number)),
            Step::Variable(variable) => resolve(variable).map(Step::Variable),
            Step::Apply(arithmetic, name, count) => Some(Step::Apply(arithmetic, name, count)),
        };
        self.0.into_iter().map(step).collect::<Option<_>>().map(Expression)
    }

    fn fold<T>(&self, mut make: impl FnMut(&Step<V>, Vec<T>) -> T) -> Option<T> {
        let mut stack = Vec::new();
        for step in &self.0 {
            let count = if let Step::Apply(.., count) = step { *count } else { 0 };
            let operands = stack.split_off(stack.len().checked_sub(count)?);
            stack.push(make(step, operands));
        }
        stack.pop()
    }

    /// `None` if a variable has no value, or the arithmetic fails.
    pub fn evaluate(&self, value_of: impl Fn(&V) -> Option<Scalar>) -> Option<Scalar> {
        self.fold(|step, operands| match step {
            Step::Number(number) => Some(*number),
            Step::Variable(variable) => value_of(variable),
            Step::Apply(arithmetic, ..) => arithmetic.apply(&operands),
        })?
    }

    /// As one would write it.
    pub fn show(&self, name_of: impl Fn(&V) -> String) -> String {
        let shown = self.fold(|step, operands: Vec<(String, bool)>| {
            let name = match step {
                Step::Number(number) => return (number.to_string(), false),
                Step::Variable(variable) => return (name_of(variable), false),
                Step::Apply(_, name, _) => name.as_str(),
            };
            let sign = match name {
                "Add" => "+",
                "Mul" => "*",
                "FloorDiv" => "//",
                "Integer" | "pos" => return operands.into_iter().next().unwrap_or_default(),
                "neg" => return (format!("-{}", operands.first().map_or("", |it| &it.0)), false),
                _ if name.starts_with(char::is_alphabetic) && !matches!(name, "and" | "or") => {
                    let list: Vec<_> = operands.into_iter().map(|it| it.0).collect();
                    return (Shown(&format!("{name}({})", list.join(", "))).to_string(), false);
                }
                _ => name,
            };
            let list: Vec<_> = operands
                .into_iter()
                .map(|(text, is_compound)| if is_compound { format!("({text})") } else { text })
                .collect();
            (Shown(&list.join(&format!(" {sign} "))).to_string(), true)
        });
        shown.unwrap_or_default().0
    }
}
