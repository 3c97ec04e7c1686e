//! PyTorch's dtypes and the rules that combine them.

use std::fmt;
use std::str::FromStr;

use crate::{Error, Result, bail};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Category {
    Boolean,
    Integer,
    Floating,
    Complex,
    Opaque,
}

macro_rules! scalar_types {
    ($($variant:ident $name:literal $bytes:literal $category:ident,)+) => {
        /// A dtype. The variants and their discriminants are those of `c10::ScalarType`.
        ///
        /// Every dtype can be stored, viewed and copied. Those for which
        /// [`is_castable`](Self::is_castable) holds can also be converted and filled.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[allow(non_camel_case_types)]
        #[non_exhaustive]
        #[repr(u8)]
        #[doc(alias = "dtype")]
        pub enum ScalarType {
            $(#[doc = concat!("`torch.", $name, "`.")] $variant,)+
        }

        impl ScalarType {
            /// Every dtype, in the order of their codes.
            pub const ALL: &[Self] = &[$(Self::$variant),+];

            /// The name that Python gives it after `torch.`, such as `float32`.
            pub const fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)+
                }
            }

            /// The size of one element in bytes.
            #[inline]
            #[doc(alias = "elementSize")]
            pub const fn item_size(self) -> usize {
                match self {
                    $(Self::$variant => $bytes,)+
                }
            }

            #[inline]
            const fn category(self) -> Category {
                match self {
                    $(Self::$variant => Category::$category,)+
                }
            }
        }
    };
}

scalar_types! {
    Byte "uint8" 1 Integer,
    Char "int8" 1 Integer,
    Short "int16" 2 Integer,
    Int "int32" 4 Integer,
    Long "int64" 8 Integer,
    Half "float16" 2 Floating,
    Float "float32" 4 Floating,
    Double "float64" 8 Floating,
    ComplexHalf "complex32" 4 Complex,
    ComplexFloat "complex64" 8 Complex,
    ComplexDouble "complex128" 16 Complex,
    Bool "bool" 1 Boolean,
    QInt8 "qint8" 1 Opaque,
    QUInt8 "quint8" 1 Opaque,
    QInt32 "qint32" 4 Opaque,
    BFloat16 "bfloat16" 2 Floating,
    QUInt4x2 "quint4x2" 1 Opaque,
    QUInt2x4 "quint2x4" 1 Opaque,
    Bits1x8 "bits1x8" 1 Opaque,
    Bits2x4 "bits2x4" 1 Opaque,
    Bits4x2 "bits4x2" 1 Opaque,
    Bits8 "bits8" 1 Opaque,
    Bits16 "bits16" 2 Opaque,
    Float8_e5m2 "float8_e5m2" 1 Floating,
    Float8_e4m3fn "float8_e4m3fn" 1 Floating,
    Float8_e5m2fnuz "float8_e5m2fnuz" 1 Floating,
    Float8_e4m3fnuz "float8_e4m3fnuz" 1 Floating,
    UInt16 "uint16" 2 Integer,
    UInt32 "uint32" 4 Integer,
    UInt64 "uint64" 8 Integer,
    UInt1 "uint1" 1 Opaque,
    UInt2 "uint2" 1 Opaque,
    UInt3 "uint3" 1 Opaque,
    UInt4 "uint4" 1 Opaque,
    UInt5 "uint5" 1 Opaque,
    UInt6 "uint6" 1 Opaque,
    UInt7 "uint7" 1 Opaque,
    Int1 "int1" 1 Opaque,
    Int2 "int2" 1 Opaque,
    Int3 "int3" 1 Opaque,
    Int4 "int4" 1 Opaque,
    Int5 "int5" 1 Opaque,
    Int6 "int6" 1 Opaque,
    Int7 "int7" 1 Opaque,
    Float8_e8m0fnu "float8_e8m0fnu" 1 Floating,
    Float4_e2m1fn_x2 "float4_e2m1fn_x2" 1 Floating,
    BComplex32 "bcomplex32" 4 Complex,
}

/// The castable dtypes, under the short names that [`FromStr`] accepts too.
const CASTABLE: [(ScalarType, &str); 19] = {
    use ScalarType::*;
    [
        (Bool, "bool"),
        (Byte, "u8"),
        (Char, "i8"),
        (Short, "i16"),
        (Int, "i32"),
        (Long, "i64"),
        (UInt16, "u16"),
        (UInt32, "u32"),
        (UInt64, "u64"),
        (Half, "f16"),
        (BFloat16, "bf16"),
        (Float, "f32"),
        (Double, "f64"),
        (ComplexFloat, "c64"),
        (ComplexDouble, "c128"),
        (Float8_e4m3fn, "f8e4m3fn"),
        (Float8_e5m2, "f8e5m2"),
        (Float8_e4m3fnuz, "f8e4m3fnuz"),
        (Float8_e5m2fnuz, "f8e5m2fnuz"),
    ]
};

impl ScalarType {
    /// Whether this is a real floating-point type.
    #[inline]
    #[doc(alias = "isFloatingType")]
    pub const fn is_floating_point(self) -> bool {
        matches!(self.category(), Category::Floating)
    }

    /// Whether this is a complex type.
    #[inline]
    #[doc(alias = "isComplexType")]
    pub const fn is_complex(self) -> bool {
        matches!(self.category(), Category::Complex)
    }

    /// Whether this is a signed or unsigned integer of 8 to 64 bits. `Bool` is not.
    #[inline]
    #[doc(alias = "isIntegralType")]
    pub const fn is_integral(self) -> bool {
        matches!(self.category(), Category::Integer)
    }

    /// Whether this is one of the 19 dtypes that convert to each other. Each has an
    /// [`Element`](crate::Element) type.
    #[inline]
    pub const fn is_castable(self) -> bool {
        const MASK: u64 = {
            let (mut mask, mut row) = (0, 0);
            while row < CASTABLE.len() {
                mask |= 1 << CASTABLE[row].0 as u8;
                row += 1;
            }
            mask
        };
        MASK >> self as u8 & 1 == 1
    }

    /// The smallest dtype that holds both, by PyTorch's rules.
    ///
    /// # Errors
    /// The two differ, and one is an fp8, a wide unsigned integer or not castable. PyTorch
    /// defines no promotion for those, except of a wide unsigned integer with a float.
    #[doc(alias = "promoteTypes", alias = "promote_types")]
    pub fn promote(self, other: Self) -> Result<Self> {
        use ScalarType::*;
        if self == other {
            return Ok(self);
        }
        let order = |dtype: Self| (dtype.category(), dtype.item_size(), dtype);
        let (low, high) = if order(self) < order(other) { (self, other) } else { (other, self) };
        let has_rules = |dtype: Self| match dtype {
            UInt16 | UInt32 | UInt64 => high.is_floating_point(),
            _ => dtype.is_castable() && !(dtype.is_floating_point() && dtype.item_size() == 1),
        };
        if !has_rules(low) || !has_rules(high) {
            bail!(Dtype, "{self} and {other} have no common dtype; cast one of them first");
        }
        Ok(match (low, high) {
            (Byte, Char) => Short,
            (Half, BFloat16) => Float,
            (Double, ComplexFloat) => ComplexDouble,
            _ => high,
        })
    }
}

impl fmt::Display for ScalarType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// Parses PyTorch's name (`bfloat16`) or, for a castable dtype, Rust's (`bf16`, `c64`, `f8e5m2`).
impl FromStr for ScalarType {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let long_names = Self::ALL.iter().map(|&dtype| (dtype, dtype.name()));
        match long_names.chain(CASTABLE).find(|&(_, name)| name == text) {
            Some((dtype, _)) => Ok(dtype),
            None => bail!(InvalidArgument, "`{text}` is not a dtype; try `f32`, `bf16` or `int64`"),
        }
    }
}
