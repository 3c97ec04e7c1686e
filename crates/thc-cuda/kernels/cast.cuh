// Elements whose dtype is known only at run time: every cast, by way of the widest type of a kind.
#pragma once

#include "dtype.cuh"
#include "floats.cuh"

// The bytes of one element, and then zeros.
struct Bits {
  u64 low, high;
};

struct ElementType {
  Dtype dtype;
  u32 size;

  DEVICE Bits read(u64 base, u64 index) const {
    u64 address = base + index * size;
    if (address & (size - 1)) return read_bytes(address, size);
    switch (size) {
      case 1: return {load<u8>(address), 0};
      case 2: return {load<u16>(address), 0};
      case 4: return {load<u32>(address), 0};
      case 8: return {load<u64>(address), 0};
      default: return {load<u64>(address), load<u64>(address + 8)};
    }
  }

  DEVICE void write(u64 base, u64 index, Bits bits) const {
    u64 address = base + index * size;
    if (address & (size - 1)) return write_bytes(address, size, bits);
    switch (size) {
      case 1: return store<u8>(address, bits.low);
      case 2: return store<u16>(address, bits.low);
      case 4: return store<u32>(address, bits.low);
      case 16: store<u64>(address + 8, bits.high);
    }
    store<u64>(address, bits.low);
  }

  // Foreign memory may be misaligned.
  static __device__ __noinline__ Bits read_bytes(u64 address, u32 size) {
    Bits bits = {0, 0};
#pragma unroll 1
    while (size--) {
      bits = {bits.low << 8 | load<u8>(address + size), bits.high << 8 | bits.low >> 56};
    }
    return bits;
  }

  static __device__ __noinline__ void write_bytes(u64 address, u32 size, Bits bits) {
#pragma unroll 1
    for (; size--; bits = {bits.low >> 8 | bits.high << 56, bits.high >> 8}) {
      store<u8>(address++, bits.low);
    }
  }
};

// A value held without loss. The parts of a float are its bits.
struct Number {
  enum Kind { SIGNED, UNSIGNED, SINGLE, DOUBLE } kind;
  u64 real, imaginary;

  DEVICE u32 to_f32(u64 part) const {
    if (kind == SINGLE) return part;
    if (kind == DOUBLE) return f64_to_f32(part);
    return __float_as_uint(kind == SIGNED ? float(i64(part)) : float(part));
  }

  DEVICE u64 to_f64(u64 part) const {
    if (kind == DOUBLE) return part;
    if (kind == SINGLE) return f32_to_f64(part);
    return __double_as_longlong(kind == SIGNED ? double(i64(part)) : double(part));
  }

  DEVICE bool is_zero() const {
    u64 sign = kind == SINGLE ? F32_SIGN : kind == DOUBLE ? F64_SIGN : 0;
    return ((real | imaginary) & ~sign) == 0;
  }

  // A float that does not fit gives what PyTorch gives on x86-64.
  DEVICE u64 to_integer(Dtype dtype) const {
    if (kind == SIGNED || kind == UNSIGNED) return real;
    constexpr double TWO_31 = 2147483648.0, TWO_63 = 9223372036854775808.0;
    double value = __longlong_as_double(to_f64(real));
    if (dtype == U64 && value >= TWO_63) return value >= 2 * TWO_63 ? 0 : u64(value);
    if (dtype == U64 || dtype == I64 || dtype == U32) {
      return value >= -TWO_63 && value < TWO_63 ? u64(i64(value)) : 1ull << 63;
    }
    return value > -TWO_31 - 1 && value < TWO_31 ? u32(int(value)) : 1u << 31;
  }
};

// A dtype that cannot be cast comes out as an unsigned integer.
DEVICE Number decode(Bits bits, Dtype dtype) {
  u64 low = bits.low;
  switch (dtype) {
    case BOOL: return {Number::UNSIGNED, low != 0, 0};
    case I8: return {Number::SIGNED, u64(i64((signed char)low)), 0};
    case I16: return {Number::SIGNED, u64(i64(short(low))), 0};
    case I32: return {Number::SIGNED, u64(i64(int(low))), 0};
    case I64: return {Number::SIGNED, low, 0};
    case F16: return {Number::SINGLE, f16_to_f32(low), 0};
    case BF16: return {Number::SINGLE, bf16_to_f32(low), 0};
    case F8E4M3FN: return {Number::SINGLE, E4M3Fn::to_f32(low), 0};
    case F8E5M2: return {Number::SINGLE, E5M2::to_f32(low), 0};
    case F8E4M3FNUZ: return {Number::SINGLE, E4M3Fnuz::to_f32(low), 0};
    case F8E5M2FNUZ: return {Number::SINGLE, E5M2Fnuz::to_f32(low), 0};
    case F32:
    case C64: return {Number::SINGLE, u32(low), low >> 32};
    case F64:
    case C128: return {Number::DOUBLE, low, bits.high};
    default: return {Number::UNSIGNED, low, 0};
  }
}

DEVICE Bits encode(Number number, Dtype dtype) {
  switch (dtype) {
    case BOOL: return {!number.is_zero(), 0};
    case U8: case I8: case I16: case I32: case I64: case U16: case U32: case U64:
      return {number.to_integer(dtype), 0};
    case F64: return {number.to_f64(number.real), 0};
    case C128: return {number.to_f64(number.real), number.to_f64(number.imaginary)};
    default: break;
  }
  u32 single = number.to_f32(number.real);
  switch (dtype) {
    case F16: return {f32_to_f16(single), 0};
    case BF16: return {f32_to_bf16(single), 0};
    case F8E4M3FN: return {E4M3Fn::from_f32(single), 0};
    case F8E5M2: return {E5M2::from_f32(single), 0};
    case F8E4M3FNUZ: return {E4M3Fnuz::from_f32(single), 0};
    case F8E5M2FNUZ: return {E5M2Fnuz::from_f32(single), 0};
    case C64: return {single | u64(number.to_f32(number.imaginary)) << 32, 0};
    default: return {single, 0};
  }
}

// Only as many bytes of the result as `to` has mean anything. One copy serves a whole module.
__device__ __noinline__ Bits cast(Bits bits, Dtype from, Dtype to) {
  return from == to ? bits : encode(decode(bits, from), to);
}

__device__ __noinline__ Number decoded(Bits bits, Dtype dtype) { return decode(bits, dtype); }

// Equality of values: the two zeros are equal, and a NaN differs from itself.
DEVICE bool equal(Bits a, Bits b, Dtype dtype) {
  Number x = decoded(a, dtype), y = decoded(b, dtype);
  if (x.kind == Number::SINGLE) {
    return __uint_as_float(x.real) == __uint_as_float(y.real) &&
           __uint_as_float(x.imaginary) == __uint_as_float(y.imaginary);
  }
  if (x.kind == Number::DOUBLE) {
    return __longlong_as_double(x.real) == __longlong_as_double(y.real) &&
           __longlong_as_double(x.imaginary) == __longlong_as_double(y.imaginary);
  }
  return x.real == y.real;
}
