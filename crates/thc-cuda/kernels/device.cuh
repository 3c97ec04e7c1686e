// Integer types and a few primitives. All global memory is reached through `load` and `store`.
#pragma once

// NVRTC has no <stdint.h>.
typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;
typedef long long i64;

// The launch code in `src/launch/kernel.rs` has the same two numbers.
constexpr u32 THREADS = 256;
constexpr u32 ITEMS_PER_THREAD = 4;

#define DEVICE __device__ __forceinline__

// Without the second bound, the assembler spills a register here and there to fit one block more.
#define KERNEL(name, Parameters, ...)                                                 \
  extern "C" __global__ void __launch_bounds__(THREADS, 2) name(const Parameters p) { \
    __VA_ARGS__(p);                                                                   \
  }

template <class T>
DEVICE T load(u64 address) {
  return *static_cast<const T*>(__cvta_global_to_generic(address));
}

template <class T>
DEVICE void store(u64 address, T value) {
  *static_cast<T*>(__cvta_global_to_generic(address)) = value;
}

// What these two make of a NaN is not used.
DEVICE u16 round_to_half(float value) {
  u16 bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
}

DEVICE float half_value(u16 bits) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
}

// A kernel with 32-bit indices, and its twin with 64-bit ones.
#define KERNEL_PAIR(name, Parameters, ...)        \
  KERNEL(name##_32, Parameters<u32>, __VA_ARGS__) \
  KERNEL(name##_64, Parameters<u64>, __VA_ARGS__)
