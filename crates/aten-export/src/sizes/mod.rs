//! Arithmetic on sizes: in a graph's nodes, in SymPy's expressions, and in guards that are Python
//! text.

mod arithmetic;
mod expression;
mod parser;

pub(crate) use arithmetic::{Arithmetic, is_true};
pub(crate) use expression::{Expression, Key, Variable};
