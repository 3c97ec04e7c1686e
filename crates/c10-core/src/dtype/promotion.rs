//! The dtype of an operator's result, and the one that it computes in.

use crate::{Result, Scalar, ScalarType};

/// The dtypes of an operator's operands so far. Within one category of bool, integer, float and
/// complex, a tensor with dimensions decides before one without, and that before a number.
#[derive(Clone, Copy, Debug, Default)]
#[doc(alias = "result_type", alias = "ResultTypeState")]
pub struct Promotion([Option<ScalarType>; 3]);

impl Promotion {
    /// Takes in a tensor of `rank`.
    ///
    /// # Errors
    /// As [`ScalarType::promote`].
    pub fn add_tensor(&mut self, dtype: ScalarType, rank: usize) -> Result<()> {
        self.add(usize::from(rank == 0), dtype)
    }

    /// Takes in a number, which counts as of the default dtype of its category.
    ///
    /// # Errors
    /// As [`ScalarType::promote`].
    pub fn add_number(&mut self, number: Scalar) -> Result<()> {
        let dtype = match number {
            Scalar::Bool(_) => ScalarType::Bool,
            Scalar::Int(_) | Scalar::UInt(_) => ScalarType::Long,
            Scalar::Float(_) => ScalarType::Float,
            Scalar::Complex(_) => ScalarType::ComplexFloat,
        };
        self.add(2, dtype)
    }

    fn add(&mut self, class: usize, dtype: ScalarType) -> Result<()> {
        self.0[class] = Some(self.0[class].map_or(Ok(dtype), |known| known.promote(dtype))?);
        Ok(())
    }

    /// The dtype of them all, which without any is `Float`.
    pub fn result(self) -> ScalarType {
        let combined = self.0.into_iter().flatten().rev().reduce(|weak, strong| match strong {
            _ if strong.kind() >= weak.kind() => strong,
            ScalarType::Double => ScalarType::ComplexDouble,
            ScalarType::Half => ScalarType::ComplexHalf,
            _ if strong.is_floating_point() => ScalarType::ComplexFloat,
            _ => weak,
        });
        combined.unwrap_or(ScalarType::Float)
    }
}

impl ScalarType {
    /// Bool, integer, float or complex, in that order.
    fn kind(self) -> u8 {
        match self {
            Self::Bool => 0,
            _ => 1 + u8::from(self.is_floating_point()) + 2 * u8::from(self.is_complex()),
        }
    }

    /// Whether an operator may write a result of this dtype into a tensor of `to`.
    #[doc(alias = "canCast")]
    pub fn can_cast(self, to: Self) -> bool {
        self.kind() <= to.kind()
    }

    /// The dtype that arithmetic on this one is done in, if it has any.
    #[doc(alias = "opmath_type", alias = "toOpMathType")]
    pub fn computing_type(self) -> Option<Self> {
        match self {
            Self::Double => Some(self),
            // Half of its values have no place in `i64`.
            Self::UInt64 => None,
            _ if !self.is_castable() => None,
            _ if self.is_complex() => Some(Self::ComplexDouble),
            _ if self.is_floating_point() => Some(Self::Float),
            _ => Some(Self::Long),
        }
    }
}
