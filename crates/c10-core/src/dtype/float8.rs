//! The four castable 8-bit floats, with PyTorch's rounding and overflow.
//!
//! The conversions select between values and never branch, so that loops over them vectorise.

use std::fmt;

const F32_MANTISSA_BITS: u32 = 23;
const F32_BIAS: u32 = 127;
const F32_INFINITY: u32 = 0x7f80_0000;

/// Which codes are not finite numbers.
#[derive(Clone, Copy)]
enum Specials {
    /// Infinities and NaNs, as in IEEE 754.
    Ieee,
    /// Only the all-ones magnitude, which is NaN. Overflow saturates.
    FiniteOrNan,
    /// Only the code of negative zero, which is NaN. Overflow gives NaN.
    UnsignedZero,
}

#[derive(Clone, Copy)]
struct Format {
    mantissa_bits: u32,
    bias: u32,
    specials: Specials,
}

impl Format {
    #[inline(always)]
    const fn encode(self, value: f32) -> u8 {
        let sign = value.to_bits() >> 24 & 0x80;
        let magnitude = value.to_bits() & 0x7fff_ffff;
        let dropped = F32_MANTISSA_BITS - self.mantissa_bits;
        let rebias = (F32_BIAS - self.bias) << F32_MANTISSA_BITS;

        let half_to_even = (1 << (dropped - 1)) - 1 + (magnitude >> dropped & 1);
        let normal = (magnitude.wrapping_sub(rebias)).wrapping_add(half_to_even) >> dropped;
        // The last place of this power of two is one subnormal step, so adding it rounds.
        let anchor = rebias + ((dropped + 1) << F32_MANTISSA_BITS);
        let sum = f32::from_bits(magnitude) + f32::from_bits(anchor);
        let subnormal = sum.to_bits().wrapping_sub(anchor);
        let code = if magnitude < rebias + (1 << F32_MANTISSA_BITS) { subnormal } else { normal };

        let is_nan = magnitude > F32_INFINITY;
        (match self.specials {
            Specials::Ieee | Specials::FiniteOrNan if is_nan => sign | 0x7f,
            Specials::Ieee if code > 0x7c => sign | 0x7c,
            Specials::FiniteOrNan if code > 0x7e => sign | 0x7e,
            Specials::UnsignedZero if code > 0x7f => 0x80,
            Specials::UnsignedZero if code == 0 => 0,
            _ => sign | code,
        }) as u8
    }

    #[inline(always)]
    const fn decode(self, bits: u8) -> f32 {
        let sign = (bits as u32 & 0x80) << 24;
        let code = bits as u32 & 0x7f;
        let rebias = (F32_BIAS - self.bias) << F32_MANTISSA_BITS;
        let normal = (code << (F32_MANTISSA_BITS - self.mantissa_bits)) + rebias;
        let step = f32::from_bits(rebias - ((self.mantissa_bits - 1) << F32_MANTISSA_BITS));
        let subnormal = (code as i32 as f32 * step).to_bits();
        let magnitude = match self.specials {
            Specials::Ieee if code == 0x7c => F32_INFINITY,
            Specials::Ieee if code > 0x7c => f32::NAN.to_bits(),
            Specials::FiniteOrNan if code == 0x7f => f32::NAN.to_bits(),
            Specials::UnsignedZero if bits == 0x80 => f32::NAN.to_bits(),
            _ if code >> self.mantissa_bits == 0 => subnormal,
            _ => normal,
        };
        f32::from_bits(sign | magnitude)
    }
}

macro_rules! float8 {
    ($(#[$doc:meta])+ $name:ident, $mantissa_bits:literal, $bias:literal, $specials:ident) => {
        $(#[$doc])+
        #[derive(Clone, Copy, Default)]
        #[repr(transparent)]
        pub struct $name(u8);

        impl $name {
            const FORMAT: Format =
                Format { mantissa_bits: $mantissa_bits, bias: $bias, specials: Specials::$specials };

            /// The number with this bit pattern.
            #[inline]
            pub const fn from_bits(bits: u8) -> Self {
                Self(bits)
            }

            /// The bit pattern.
            #[inline]
            pub const fn to_bits(self) -> u8 {
                self.0
            }

            /// The nearest number; a tie goes to the even one.
            #[inline]
            pub const fn from_f32(value: f32) -> Self {
                Self(Self::FORMAT.encode(value))
            }

            /// The same number, exactly.
            #[inline]
            pub const fn to_f32(self) -> f32 {
                Self::FORMAT.decode(self.0)
            }
        }

        // SAFETY: it is a transparent `u8`, and every bit pattern is a value.
        unsafe impl bytemuck::Zeroable for $name {}
        // SAFETY: it is a transparent `u8`, so it has no padding and no invalid bits.
        unsafe impl bytemuck::Pod for $name {}

        impl From<$name> for f32 {
            fn from(value: $name) -> Self {
                value.to_f32()
            }
        }

        impl From<$name> for f64 {
            fn from(value: $name) -> Self {
                value.to_f32().into()
            }
        }

        impl PartialEq for $name {
            fn eq(&self, other: &Self) -> bool {
                self.to_f32() == other.to_f32()
            }
        }

        impl PartialOrd for $name {
            fn partial_cmp(&self, other: &Self) -> Option<std::cmp::Ordering> {
                self.to_f32().partial_cmp(&other.to_f32())
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Debug::fmt(&self.to_f32(), f)
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Display::fmt(&self.to_f32(), f)
            }
        }
    };
}

float8!(
    /// `torch.float8_e4m3fn`. It has no infinity, and saturates at ±448.
    F8E4M3Fn, 3, 7, FiniteOrNan
);
float8!(
    /// `torch.float8_e5m2`. It overflows to infinity beyond ±57344.
    F8E5M2, 2, 15, Ieee
);
float8!(
    /// `torch.float8_e4m3fnuz`. It has no negative zero, and overflows to NaN beyond ±240.
    F8E4M3Fnuz, 3, 8, UnsignedZero
);
float8!(
    /// `torch.float8_e5m2fnuz`. It has no negative zero, and overflows to NaN beyond ±57344.
    F8E5M2Fnuz, 2, 16, UnsignedZero
);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_number_survives_a_round_trip() {
        for format in [F8E4M3Fn::FORMAT, F8E5M2::FORMAT, F8E4M3Fnuz::FORMAT, F8E5M2Fnuz::FORMAT] {
            for bits in (0..=u8::MAX).filter(|&bits| !format.decode(bits).is_nan()) {
                assert_eq!(format.encode(format.decode(bits)), bits);
            }
            assert!(format.decode(format.encode(f32::NAN)).is_nan());
        }
    }

    #[test]
    fn each_format_overflows_in_its_own_way() {
        assert_eq!(F8E4M3Fn::from_f32(465.0).to_f32(), 448.0);
        assert_eq!(F8E4M3Fn::from_f32(f32::INFINITY).to_f32(), 448.0);
        assert_eq!(F8E5M2::from_f32(-1e6).to_f32(), f32::NEG_INFINITY);
        assert!(F8E4M3Fnuz::from_f32(248.0).to_f32().is_nan());
        assert_eq!(F8E5M2Fnuz::from_f32(-0.0).to_bits(), 0);
    }
}
