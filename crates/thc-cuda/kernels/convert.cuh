// Conversions whose types are known at compile time, and packs of elements that move as one.
#pragma once

#include "floats.cuh"

// `N` elements that are loaded or stored by one instruction. They are kept as words, which the
// compiler turns into vector accesses reliably. Indices must be constants once loops are unrolled.
template <class T, u32 N>
struct alignas(sizeof(T) * N) Pack {
  static constexpr u32 BITS = sizeof(T) * 8;
  u32 words[BITS * N / 32];

  DEVICE T get(u32 i) const {
    if constexpr (BITS == 64) return words[2 * i] | u64(words[2 * i + 1]) << 32;
    else return words[i * BITS / 32] >> (i * BITS % 32);
  }

  // The element must still be zero.
  DEVICE void put(u32 i, T value) {
    words[i * BITS / 32] |= u32(value) << (i * BITS % 32);
    if constexpr (BITS == 64) words[2 * i + 1] = value >> 32;
  }
};

typedef Pack<u32, 4> u128;

template <class T>
struct Move {
  typedef T Src, Dst;
  static DEVICE Dst apply(Src value) { return value; }
};

template <class From, class To, To (*CONVERT)(From)>
struct Convert {
  typedef From Src;
  typedef To Dst;
  static DEVICE Dst apply(Src value) { return CONVERT(value); }
};

typedef Convert<u32, u16, f32_to_bf16> F32ToBf16;
typedef Convert<u32, u16, f32_to_f16> F32ToF16;
typedef Convert<u16, u32, bf16_to_f32> Bf16ToF32;
typedef Convert<u16, u32, f16_to_f32> F16ToF32;
typedef Convert<u8, u32, u8_to_f32> U8ToF32;
