// Conversions between floating-point formats, on bits. Each gives what the CPU kernels give, for
// a NaN too, which a GPU's own instructions do not.
#pragma once

#include "device.cuh"

constexpr u32 F32_SIGN = 0x80000000, F32_INFINITY = 0x7f800000, F32_NAN = 0x7fc00000;
constexpr u64 F64_SIGN = 1ull << 63, F64_INFINITY = 0x7ffull << 52, F64_NAN = 0xfffull << 51;

DEVICE bool is_nan(u32 bits) { return (bits & ~F32_SIGN) > F32_INFINITY; }

DEVICE u16 f32_to_bf16(u32 bits) {
  return is_nan(bits) ? 0xffff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

DEVICE u32 bf16_to_f32(u16 bits) { return u32(bits) << 16; }

DEVICE u16 f32_to_f16(u32 bits) {
  u16 nan = (bits >> 16 & 0x8000) | 0x7e00 | (bits >> 13 & 0x3ff);
  u16 rounded = round_to_half(__uint_as_float(bits));
  return is_nan(bits) ? nan : rounded;
}

DEVICE u32 f16_to_f32(u16 bits) {
  u32 nan = u32(bits & 0x8000) << 16 | F32_NAN | u32(bits & 0x3ff) << 13;
  u32 exact = __float_as_uint(half_value(bits));
  return (bits & 0x7fff) > 0x7c00 ? nan : exact;
}

// Spelled out, because the compiler stores the results of its own conversion one at a time.
DEVICE u32 u8_to_f32(u8 value) {
  u32 bits;
  asm("cvt.rn.f32.u32 %0, %1;" : "=r"(bits) : "r"(u32(value)));
  return bits;
}

DEVICE u32 f64_to_f32(u64 bits) {
  if ((bits & ~F64_SIGN) > F64_INFINITY) {
    return (u32(bits >> 32) & F32_SIGN) | F32_NAN | (u32(bits >> 29) & 0x7fffff);
  }
  return __float_as_uint(float(__longlong_as_double(bits)));
}

DEVICE u64 f32_to_f64(u32 bits) {
  if (is_nan(bits)) return u64(bits & F32_SIGN) << 32 | F64_NAN | u64(bits & 0x7fffff) << 29;
  return __double_as_longlong(double(__uint_as_float(bits)));
}

// Which codes of an 8-bit float are not finite numbers.
enum Specials { IEEE, FINITE_OR_NAN, UNSIGNED_ZERO };

template <u32 MANTISSA_BITS, u32 BIAS, Specials SPECIALS>
struct Float8 {
  static constexpr u32 DROPPED = 23 - MANTISSA_BITS;
  static constexpr u32 REBIAS = (127 - BIAS) << 23;

  static DEVICE u8 from_f32(u32 bits) {
    u32 sign = bits >> 24 & 0x80, magnitude = bits & ~F32_SIGN;
    if (is_nan(bits)) return SPECIALS == UNSIGNED_ZERO ? 0x80 : sign | 0x7f;
    u32 half_to_even = (1 << (DROPPED - 1)) - 1 + (magnitude >> DROPPED & 1);
    u32 code = (magnitude - REBIAS + half_to_even) >> DROPPED;
    if (magnitude < REBIAS + (1 << 23)) {
      // The last place of this power of two is one subnormal step, so adding it rounds.
      u32 anchor = REBIAS + ((DROPPED + 1) << 23);
      code = __float_as_uint(__uint_as_float(magnitude) + __uint_as_float(anchor)) - anchor;
    }
    if (SPECIALS == UNSIGNED_ZERO) return code > 0x7f ? 0x80 : code == 0 ? 0 : sign | code;
    u32 largest = SPECIALS == IEEE ? 0x7c : 0x7e;
    return sign | (code < largest ? code : largest);
  }

  static DEVICE u32 to_f32(u8 bits) {
    u32 sign = u32(bits & 0x80) << 24, code = bits & 0x7f;
    bool nan = SPECIALS == IEEE ? code > 0x7c : SPECIALS == FINITE_OR_NAN ? code == 0x7f
                                                                          : bits == 0x80;
    if (nan) return sign | F32_NAN;
    if (SPECIALS == IEEE && code == 0x7c) return sign | F32_INFINITY;
    if (code >> MANTISSA_BITS != 0) return sign | ((code << DROPPED) + REBIAS);
    float step = __uint_as_float(REBIAS - ((MANTISSA_BITS - 1) << 23));
    return sign | __float_as_uint(float(code) * step);
  }
};

typedef Float8<3, 7, FINITE_OR_NAN> E4M3Fn;
typedef Float8<2, 15, IEEE> E5M2;
typedef Float8<3, 8, UNSIGNED_ZERO> E4M3Fnuz;
typedef Float8<2, 16, UNSIGNED_ZERO> E5M2Fnuz;
