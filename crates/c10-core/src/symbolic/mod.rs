//! Integers that stand for sizes not known yet.
//!
//! An expression is a polynomial over *atoms*: symbols, and operations that have no polynomial
//! form. Atoms are numbered in their environment's table and refer only to earlier ones, so
//! evaluating, comparing and dropping an expression never recurse.

mod boolean;
mod condition;
mod env;
mod integer;
mod interval;
mod poly;
mod render;
mod simplify;
mod table;
#[cfg(test)]
mod tests;

pub use boolean::SymBool;
pub use env::ShapeEnv;
pub use integer::SymInt;
