//! Python's operations on numbers.

use std::cmp::Ordering;

use c10_core::Scalar::{self, Bool, Float, Int};

/// An operation on truth values, integers and floats.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Arithmetic {
    /// Joins any number of operands: integers by the first function, and else floats by the second.
    Join(fn(i64, i64) -> Option<i64>, Option<fn(f64, f64) -> f64>),
    Divide,
    Power,
    Compare(fn(Ordering) -> bool),
    /// To an integer.
    Round(fn(f64) -> f64),
    /// To a float.
    Real(fn(f64) -> f64),
    Negate,
    Absolute,
    Not,
    And,
    Or,
    Choose,
}

fn floor_div(a: i64, b: i64) -> Option<i64> {
    Some(a.checked_div(b)? - i64::from(a % b != 0 && (a < 0) != (b < 0)))
}

fn integer(number: Scalar) -> Option<i64> {
    match number {
        Bool(truth) => Some(truth.into()),
        Int(number) => Some(number),
        _ => None,
    }
}

fn real(number: Scalar) -> Option<f64> {
    if let Float(number) = number { Some(number) } else { integer(number).map(|it| it as f64) }
}

pub(crate) fn is_true(number: Scalar) -> bool {
    real(number) != Some(0.0)
}

impl Arithmetic {
    /// By its sign, its name in SymPy, or the last part of its name in Python.
    pub fn named(name: &str) -> Option<Self> {
        Some(match name {
            "+" | "add" | "Add" | "pos" | "Integer" | "Identity" | "sym_sum" => {
                Self::Join(i64::checked_add, Some(|a, b| a + b))
            }
            "-" | "sub" => Self::Join(i64::checked_sub, Some(|a, b| a - b)),
            "*" | "mul" | "Mul" => Self::Join(i64::checked_mul, Some(|a, b| a * b)),
            "//" | "floordiv" | "FloorDiv" | "CleanDiv" => {
                Self::Join(floor_div, Some(|a, b| (a / b).floor()))
            }
            "%" | "mod" | "Mod" | "PythonMod" => Self::Join(
                |a, b| a.checked_sub(floor_div(a, b)?.checked_mul(b)?),
                Some(|a, b| a - (a / b).floor() * b),
            ),
            "max" | "Max" | "sym_max" => Self::Join(|a, b| Some(a.max(b)), Some(f64::max)),
            "min" | "Min" | "sym_min" => Self::Join(|a, b| Some(a.min(b)), Some(f64::min)),
            "&" | "and_" => Self::Join(|a, b| Some(a & b), None),
            "|" | "or_" => Self::Join(|a, b| Some(a | b), None),
            "^" | "xor" => Self::Join(|a, b| Some(a ^ b), None),
            "<<" | "lshift" => {
                Self::Join(|a, b| a.checked_mul(2i64.checked_pow(b.try_into().ok()?)?), None)
            }
            ">>" | "rshift" => Self::Join(|a, b| (b >= 0).then(|| a >> b.min(63)), None),
            "/" | "truediv" | "Rational" | "IntTrueDiv" | "FloatTrueDiv" => Self::Divide,
            "**" | "pow" | "Pow" | "PowByNatural" | "FloatPow" => Self::Power,
            "==" | "eq" | "Eq" | "Equality" => Self::Compare(Ordering::is_eq),
            "!=" | "ne" | "Ne" | "Unequality" => Self::Compare(Ordering::is_ne),
            "<" | "lt" | "StrictLessThan" => Self::Compare(Ordering::is_lt),
            "<=" | "le" | "LessThan" => Self::Compare(Ordering::is_le),
            ">" | "gt" | "StrictGreaterThan" => Self::Compare(Ordering::is_gt),
            ">=" | "ge" | "GreaterThan" => Self::Compare(Ordering::is_ge),
            "floor" | "FloorToInt" => Self::Round(f64::floor),
            "ceil" | "ceiling" | "CeilToInt" => Self::Round(f64::ceil),
            "int" | "trunc" | "sym_int" | "TruncToInt" => Self::Round(f64::trunc),
            "round" | "RoundToInt" => Self::Round(f64::round_ties_even),
            "float" | "sym_float" | "ToFloat" => Self::Real(|it| it),
            "sqrt" | "sym_sqrt" | "_sym_sqrt" | "OpaqueUnaryFn_sqrt" => Self::Real(f64::sqrt),
            "log2" | "_sym_log2" | "OpaqueUnaryFn_log2" => Self::Real(f64::log2),
            "neg" => Self::Negate,
            "abs" | "Abs" => Self::Absolute,
            "not" | "not_" | "sym_not" | "Not" => Self::Not,
            "and" | "And" => Self::And,
            "or" | "Or" => Self::Or,
            "sym_ite" => Self::Choose,
            _ => return None,
        })
    }

    /// `None` stands for a failure, such as an overflow. That of an operand is ignored where Python
    /// would not have evaluated it.
    pub fn apply(self, operands: &[Option<Scalar>]) -> Option<Scalar> {
        Some(match (self, operands) {
            (Self::Join(integers, floats), [first, rest @ ..]) => {
                rest.iter().try_fold((*first)?, |a, &b| match (integer(a), integer(b?), a, b?) {
                    (Some(a), Some(b), Bool(_), Bool(_)) if floats.is_none() => {
                        Some(Bool(integers(a, b)? != 0))
                    }
                    (Some(a), Some(b), ..) => integers(a, b).map(Int),
                    (.., a, b) => Some(Float(floats?(real(a)?, real(b)?))),
                })?
            }
            (Self::Divide, &[a, b]) => Float(real(a?)? / real(b?).filter(|&it| it != 0.0)?),
            (Self::Power, &[a, b]) => match (integer(a?), integer(b?)) {
                (Some(a), Some(b @ 0..)) => Int(a.checked_pow(b.try_into().ok()?)?),
                _ => Float(real(a?)?.powf(real(b?)?)),
            },
            (Self::Compare(holds), &[a, b]) => Bool(match (integer(a?), integer(b?)) {
                (Some(a), Some(b)) => holds(a.cmp(&b)),
                // Of a NaN, only `!=` holds.
                _ => real(a?)?
                    .partial_cmp(&real(b?)?)
                    .map_or(holds(Ordering::Less) && holds(Ordering::Greater), holds),
            }),
            (Self::Round(round), &[a]) => Int(match integer(a?) {
                Some(whole) => whole,
                None => Some(round(real(a?)?)).filter(|it| it.abs() < i64::MAX as f64)? as i64,
            }),
            (Self::Real(function), &[a]) => Float(function(real(a?)?)),
            (Self::Negate, &[a]) => {
                integer(a?).map_or(real(a?).map(|it| Float(-it)), |it| it.checked_neg().map(Int))?
            }
            (Self::Absolute, &[a]) => integer(a?)
                .map_or(real(a?).map(|it| Float(it.abs())), |it| it.checked_abs().map(Int))?,
            (Self::Not, &[a]) => Bool(!is_true(a?)),
            (Self::And | Self::Or, [rest @ .., last]) => {
                let decides = |it: &&Option<Scalar>| {
                    it.is_none_or(|it| is_true(it) == matches!(self, Self::Or))
                };
                (*rest.iter().find(decides).unwrap_or(last))?
            }
            (Self::Choose, &[test, a, b]) => {
                if is_true(test?) {
                    a?
                } else {
                    b?
                }
            }
            _ => return None,
        })
    }
}
