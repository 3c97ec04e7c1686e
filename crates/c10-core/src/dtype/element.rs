//! The Rust types that stand for dtypes.

use std::any::TypeId;
use std::fmt::Debug;

use crate::{
    Complex32, Complex64, F8E4M3Fn, F8E4M3Fnuz, F8E5M2, F8E5M2Fnuz, Scalar, ScalarType, bf16, f16,
};

mod sealed {
    /// Unsafe code relies on what the implementors share: they have no padding, all-zero bytes
    /// are a value, and, `bool` apart, so is every other bit pattern.
    pub trait Sealed {}
}

/// The Rust type of a castable dtype. This trait is sealed.
///
/// A complex type is named for the width of one part: [`Complex32`] is `torch.complex64`, and
/// [`Complex64`] is `torch.complex128`.
pub trait Element:
    Copy + Debug + Default + PartialEq + Into<Scalar> + Send + Sync + 'static + sealed::Sealed
{
    /// The dtype of a tensor of these.
    const DTYPE: ScalarType;
}

macro_rules! elements {
    ($($rust:ty => $dtype:ident as $scalar:ident,)+) => {
        $(
            impl sealed::Sealed for $rust {}

            impl Element for $rust {
                const DTYPE: ScalarType = ScalarType::$dtype;
            }

            impl From<$rust> for Scalar {
                #[inline]
                fn from(value: $rust) -> Self {
                    elements!(@widen $scalar, value)
                }
            }
        )+

        /// The dtype whose element type has this id.
        #[inline]
        pub(super) fn dtype_of(id: TypeId) -> Option<ScalarType> {
            $(if id == TypeId::of::<$rust>() {
                return Some(ScalarType::$dtype);
            })+
            None
        }
    };
    (@widen Complex, $value:ident) => {
        Scalar::Complex(Complex64::new($value.re.into(), $value.im.into()))
    };
    (@widen $scalar:ident, $value:ident) => {
        Scalar::$scalar($value.into())
    };
}

elements! {
    bool => Bool as Bool,
    u8 => Byte as Int,
    i8 => Char as Int,
    i16 => Short as Int,
    i32 => Int as Int,
    i64 => Long as Int,
    u16 => UInt16 as Int,
    u32 => UInt32 as Int,
    u64 => UInt64 as UInt,
    f16 => Half as Float,
    bf16 => BFloat16 as Float,
    f32 => Float as Float,
    f64 => Double as Float,
    Complex32 => ComplexFloat as Complex,
    Complex64 => ComplexDouble as Complex,
    F8E4M3Fn => Float8_e4m3fn as Float,
    F8E5M2 => Float8_e5m2 as Float,
    F8E4M3Fnuz => Float8_e4m3fnuz as Float,
    F8E5M2Fnuz => Float8_e5m2fnuz as Float,
}
