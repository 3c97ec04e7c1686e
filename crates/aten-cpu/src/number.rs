//! What one element of each castable dtype becomes in every other. Nothing here branches in a way
//! that keeps a loop from vectorising.

use c10_core::{
    Complex32, Complex64, F8E4M3Fn, F8E4M3Fnuz, F8E5M2, F8E5M2Fnuz, Scalar, ScalarType, bf16, f16,
};

/// An element of a castable dtype, for which every bit pattern is a value.
pub trait Number: Copy + 'static {
    fn cast<T: Number>(self) -> T;

    fn from_f32(value: f32) -> Self;

    #[inline(always)]
    fn from_f64(value: f64) -> Self {
        Self::from_f32(value as f32)
    }

    #[inline(always)]
    fn from_i64(value: i64) -> Self {
        Self::from_f32(value as f32)
    }

    #[inline(always)]
    fn from_u64(value: u64) -> Self {
        Self::from_f32(value as f32)
    }

    #[inline(always)]
    fn from_complex<T: Number>(re: T, _im: T) -> Self {
        re.cast()
    }
}

/// `scalar`, cast as an element would be.
pub(crate) fn from_scalar<T: Number>(scalar: Scalar) -> T {
    match scalar {
        Scalar::Bool(value) => T::from_i64(value.into()),
        Scalar::Int(value) => value.cast(),
        Scalar::UInt(value) => value.cast(),
        Scalar::Float(value) => value.cast(),
        Scalar::Complex(value) => value.cast(),
        _ => f64::NAN.cast(),
    }
}

/// `scalar` with only what an element of `dtype` keeps of it.
pub fn rounded(scalar: Scalar, dtype: ScalarType) -> Scalar {
    with_number!(dtype, T => match from_scalar::<T>(scalar) {
        element if dtype.can_cast(ScalarType::Long) => Scalar::Int(element.cast()),
        element => Scalar::Complex(element.cast()),
    }, _ => scalar)
}

/// Evaluates `$body` with `$T` as the [`Number`] of `$dtype`, or `$other` if it is not listed.
macro_rules! with_number {
    ($dtype:expr, $T:ident => $body:expr, _ => $other:expr) => {
        with_number!(
            $dtype,
            [
                Bool, Byte, Char, Short, Int, Long, UInt16, UInt32, UInt64, Half, BFloat16, Float,
                Double, ComplexFloat, ComplexDouble, Float8_e4m3fn, Float8_e5m2, Float8_e4m3fnuz,
                Float8_e5m2fnuz
            ],
            $T => $body,
            _ => $other
        )
    };
    ($dtype:expr, [$($name:ident),+], $T:ident => $body:expr, _ => $other:expr) => {
        match $dtype {
            $(c10_core::ScalarType::$name => {
                type $T = $crate::number::by_dtype::$name;
                $body
            })+
            _ => $other,
        }
    };
}
pub(super) use with_number;

/// Each [`Number`] under the name of its dtype.
#[allow(non_camel_case_types)]
pub(super) mod by_dtype {
    pub type Bool = super::BoolByte;
    pub type Byte = u8;
    pub type Char = i8;
    pub type Short = i16;
    pub type Int = i32;
    pub type Long = i64;
    pub type UInt16 = u16;
    pub type UInt32 = u32;
    pub type UInt64 = u64;
    pub type Half = c10_core::f16;
    pub type BFloat16 = c10_core::bf16;
    pub type Float = f32;
    pub type Double = f64;
    pub type ComplexFloat = c10_core::Complex32;
    pub type ComplexDouble = c10_core::Complex64;
    pub type Float8_e4m3fn = c10_core::F8E4M3Fn;
    pub type Float8_e5m2 = c10_core::F8E5M2;
    pub type Float8_e4m3fnuz = c10_core::F8E4M3Fnuz;
    pub type Float8_e5m2fnuz = c10_core::F8E5M2Fnuz;
}

/// A `bool` in memory that others may have written: any byte but 0 is true.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct BoolByte(u8);

impl PartialEq for BoolByte {
    #[inline(always)]
    fn eq(&self, other: &Self) -> bool {
        (self.0 == 0) == (other.0 == 0)
    }
}

/// Implements [`Number`] from the bodies of its methods, in which `$x` is the argument.
macro_rules! number {
    ($type:ty, $x:ident: cast => $cast:expr, $($from:ident($source:ty) => $body:expr,)+
        $(@complex($re:ident, $im:ident) => $complex:expr)?) => {
        impl Number for $type {
            #[inline(always)]
            fn cast<T: Number>(self) -> T {
                let $x = self;
                $cast
            }

            $(#[inline(always)]
            fn $from($x: $source) -> Self {
                $body
            })+

            $(#[inline(always)]
            fn from_complex<T: Number>($re: T, $im: T) -> Self {
                $complex
            })?
        }
    };
}

number! { BoolByte, x:
    cast => T::from_i64((x.0 != 0).into()),
    from_f32(f32) => Self((x != 0.0).into()),
    from_f64(f64) => Self((x != 0.0).into()),
    from_i64(i64) => Self((x != 0).into()),
    from_u64(u64) => Self((x != 0).into()),
    @complex(re, im) => Self(re.cast::<Self>().0 | im.cast::<Self>().0)
}

/// The float `$x` without its fraction, or `$int::MIN` if that does not fit, as x86 gives it.
macro_rules! truncate {
    ($x:ident as $int:ty) => {
        if $x.abs() < -(<$int>::MIN as f64) as _ {
            // SAFETY: the value is a number, and its whole part fits.
            unsafe { $x.to_int_unchecked::<$int>() }
        } else {
            <$int>::MIN
        }
    };
}

macro_rules! integers {
    ($($type:ty: $through:ty),+) => {$(
        number! { $type, x:
            cast => T::from_i64(x.into()),
            from_f32(f32) => truncate!(x as $through) as Self,
            from_f64(f64) => truncate!(x as $through) as Self,
            from_i64(i64) => x as Self,
            from_u64(u64) => x as Self,
        }
    )+};
}
integers!(u8: i32, i8: i32, i16: i32, u16: i32, i32: i32, u32: i64, i64: i64);

number! { u64, x:
    cast => T::from_u64(x),
    from_f32(f32) => Self::from_f64(x.into()),
    from_f64(f64) => {
        const TOP: u64 = 1 << 63;
        let top = if x >= TOP as f64 { TOP } else { 0 };
        i64::from_f64(x - top as f64) as u64 ^ top
    },
    from_i64(i64) => x as u64,
    from_u64(u64) => x,
}

number! { f32, x: cast => T::from_f32(x), from_f32(f32) => x, }

number! { f64, x:
    cast => T::from_f64(x),
    from_f32(f32) => x.into(),
    from_f64(f64) => x,
    from_i64(i64) => x as f64,
    from_u64(u64) => x as f64,
}

macro_rules! complexes {
    ($($type:ty),+) => {$(
        number! { $type, x:
            cast => T::from_complex(x.re, x.im),
            from_f32(f32) => Self::new(x.cast(), 0.0),
            from_f64(f64) => Self::new(x.cast(), 0.0),
            from_i64(i64) => Self::new(x.cast(), 0.0),
            from_u64(u64) => Self::new(x.cast(), 0.0),
            @complex(re, im) => Self::new(re.cast(), im.cast())
        }
    )+};
}
complexes!(Complex32, Complex64);

macro_rules! float8s {
    ($($type:ty),+) => {$(
        number! { $type, x: cast => T::from_f32(x.to_f32()), from_f32(f32) => Self::from_f32(x), }
    )+};
}
float8s!(F8E4M3Fn, F8E5M2, F8E4M3Fnuz, F8E5M2Fnuz);

number! { bf16, x:
    cast => T::from_f32(f32::from_bits(u32::from(x.to_bits()) << 16)),
    from_f32(f32) => {
        let rounded = x.to_bits().wrapping_add(0x7fff + (x.to_bits() >> 16 & 1));
        Self::from_bits((if x.is_nan() { -1 } else { rounded as i32 >> 16 }) as u16)
    },
}

// The `half` crate branches on each element. These give the bits of x86's F16C instructions.
number! { f16, x:
    cast => T::from_f32(f16_to_f32(x.to_bits())),
    from_f32(f32) => Self::from_bits(f32_to_f16(x)),
}

const F32_INFINITY: i32 = 0x7f80_0000;
/// What the exponent fields of `f32` and `f16` differ by.
const F16_REBIAS: i32 = (127 - 15) << 23;
/// The least normal `f16`, as the bits of an `f32`.
const F16_LEAST_NORMAL: i32 = F16_REBIAS + (1 << 23);

#[inline(always)]
fn f16_to_f32(bits: u16) -> f32 {
    let (sign, code) = (u32::from(bits & 0x8000) << 16, i32::from(bits & 0x7fff));
    let subnormal = (code as f32 * (1.0 / 16_777_216.0)).to_bits() as i32;
    let finite = if code < 0x400 { subnormal } else { (code << 13) + F16_REBIAS };
    let special = if code >= 0x7c00 { F32_INFINITY } else { 0 };
    let quiet = if code > 0x7c00 { 0x40_0000 } else { 0 };
    f32::from_bits(sign | (finite | special | quiet) as u32)
}

#[inline(always)]
fn f32_to_f16(value: f32) -> u16 {
    let (sign, magnitude) = (value.to_bits() as i32 >> 16 & -0x8000, value.abs().to_bits() as i32);
    let normal = (magnitude - F16_REBIAS + 0xfff + (magnitude >> 13 & 1)) >> 13;
    // The last place of one half is one subnormal step, so adding it rounds.
    let subnormal = (value.abs() + 0.5).to_bits().wrapping_sub(0.5f32.to_bits()) as i32;
    let finite = if magnitude < F16_LEAST_NORMAL { subnormal } else { normal.min(0x7c00) };
    let nan = if magnitude > F32_INFINITY { 0x200 | magnitude >> 13 & 0x3ff } else { 0 };
    (sign | finite | nan) as u16
}
