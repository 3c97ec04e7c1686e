//! One number of any dtype.

use std::fmt;

use crate::{Complex64, ScalarType};

/// A number that has not been given a dtype yet. Every [`Element`](crate::Element) converts
/// into one without loss.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Scalar {
    /// A truth value.
    Bool(bool),
    /// An integer.
    Int(i64),
    /// An integer that may be too large for `i64`.
    UInt(u64),
    /// A real number.
    Float(f64),
    /// A complex number.
    Complex(Complex64),
}

impl Scalar {
    /// The dtype in which the number is held.
    pub const fn dtype(&self) -> ScalarType {
        match self {
            Self::Bool(_) => ScalarType::Bool,
            Self::Int(_) => ScalarType::Long,
            Self::UInt(_) => ScalarType::UInt64,
            Self::Float(_) => ScalarType::Double,
            Self::Complex(_) => ScalarType::ComplexDouble,
        }
    }

    /// The number as one element of [`dtype`](Self::dtype).
    pub fn as_bytes(&self) -> &[u8] {
        match self {
            Self::Bool(value) => bytemuck::bytes_of(value),
            Self::Int(value) => bytemuck::bytes_of(value),
            Self::UInt(value) => bytemuck::bytes_of(value),
            Self::Float(value) => bytemuck::bytes_of(value),
            Self::Complex(value) => bytemuck::bytes_of(value),
        }
    }
}

impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bool(value) => value.fmt(f),
            Self::Int(value) => value.fmt(f),
            Self::UInt(value) => value.fmt(f),
            Self::Float(value) => fmt::Debug::fmt(value, f),
            Self::Complex(value) => value.fmt(f),
        }
    }
}
