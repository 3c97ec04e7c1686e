// The types that arithmetic is stored in, four elements at a time, and joins across threads.
#pragma once

#include "convert.cuh"

// Each has the `Bits` of an element, and the `Lane` that it computes in.
struct Single {
  typedef u32 Bits;
  typedef float Lane;
  static DEVICE Lane widen(Bits bits) { return __uint_as_float(bits); }
  static DEVICE Bits narrow(Lane value) { return __float_as_uint(value); }
};

struct Half {
  typedef u16 Bits;
  typedef float Lane;
  static DEVICE Lane widen(Bits bits) { return half_value(bits); }
  static DEVICE Bits narrow(Lane value) { return round_to_half(value); }
};

struct Brain {
  typedef u16 Bits;
  typedef float Lane;
  static DEVICE Lane widen(Bits bits) { return __uint_as_float(bf16_to_f32(bits)); }
  static DEVICE Bits narrow(Lane value) { return f32_to_bf16(__float_as_uint(value)); }
};

struct Double {
  typedef u64 Bits;
  typedef double Lane;
  static DEVICE Lane widen(Bits bits) { return __longlong_as_double(bits); }
  static DEVICE Bits narrow(Lane value) { return __double_as_longlong(value); }
};

struct Long {
  typedef u64 Bits;
  typedef i64 Lane;
  static DEVICE Lane widen(Bits bits) { return bits; }
  static DEVICE Bits narrow(Lane value) { return value; }
};

template <class Lane> struct Wide;
template <> struct Wide<float> : Single {};
template <> struct Wide<double> : Double {};
template <> struct Wide<i64> : Long {};

#define FOR_NARROW_LANES(name, Parameters, function) \
  KERNEL(name##_f32, Parameters, function<Single>)   \
  KERNEL(name##_f16, Parameters, function<Half>)     \
  KERNEL(name##_bf16, Parameters, function<Brain>)

#define FOR_FLOATS(name, Parameters, function) \
  FOR_NARROW_LANES(name, Parameters, function) \
  KERNEL(name##_f64, Parameters, function<Double>)

#define FOR_NUMBERS(name, Parameters, function) \
  FOR_FLOATS(name, Parameters, function)        \
  KERNEL(name##_i64, Parameters, function<Long>)

#define UNROLLED(index, count) _Pragma("unroll") for (u32 index = 0; index < count; ++index)

#define INFINITE __uint_as_float(F32_INFINITY)

template <class T>
DEVICE typename T::Lane read(u64 base, u64 at) {
  return T::widen(load<typename T::Bits>(base + at * sizeof(typename T::Bits)));
}

template <class T>
DEVICE void write(u64 base, u64 at, typename T::Lane value) {
  store(base + at * sizeof(typename T::Bits), T::narrow(value));
}

// Four neighbours, in one access if they are aligned.
template <class T>
struct Four {
  typedef typename T::Lane Lane;
  typedef Pack<typename T::Bits, 4> Packed;
  Lane at[4];

  // Those from `end` on are `absent`.
  DEVICE Four(u64 base, u64 first, u64 end, Lane absent) {
    u64 address = base + first * sizeof(typename T::Bits);
    if (first + 4 <= end && address % sizeof(Packed) == 0) {
      Packed packed = load<Packed>(address);
      UNROLLED(i, 4) at[i] = T::widen(packed.get(i));
    } else {
      UNROLLED(i, 4) at[i] = first + i < end ? read<T>(address, i) : absent;
    }
  }

  DEVICE void put(u64 base, u64 first, u64 end) const {
    u64 address = base + first * sizeof(typename T::Bits);
    if (first + 4 <= end && address % sizeof(Packed) == 0) {
      Packed packed = {};
      UNROLLED(i, 4) packed.put(i, T::narrow(at[i]));
      store(address, packed);
    } else {
      UNROLLED(i, 4) if (first + i < end) write<T>(address, i, at[i]);
    }
  }
};

// A NaN is larger and smaller than anything.
template <class Lane>
DEVICE Lane larger(Lane a, Lane b) { return a > b || a != a ? a : b; }

template <class Lane>
DEVICE Lane smaller(Lane a, Lane b) { return a < b || a != a ? a : b; }

// As `Join` in `src/compute/rows.rs`.
enum Join : u32 { SUM, PRODUCT, LARGEST, SMALLEST };

template <class Lane>
DEVICE Lane joined(Join join, Lane a, Lane b) {
  if (join >= LARGEST) return join == LARGEST ? larger(a, b) : smaller(a, b);
  return join == SUM ? a + b : a * b;
}

// Signed integers must not overflow, and these wrap.
template <>
DEVICE i64 joined(Join join, i64 a, i64 b) {
  if (join >= LARGEST) return join == LARGEST ? larger(a, b) : smaller(a, b);
  return join == SUM ? u64(a) + u64(b) : u64(a) * u64(b);
}

template <class Lane>
DEVICE Lane neutral(Join join) {
  return join == SUM ? 0 : join == PRODUCT ? 1 : join == LARGEST ? -INFINITE : INFINITE;
}

template <>
DEVICE i64 neutral(Join join) {
  return join == SUM ? 0 : join == PRODUCT ? 1 : join == LARGEST ? 1ull << 63 : ~0ull >> 1;
}

// The value of the thread in this warp whose number differs by the bits of `distance`.
template <class Lane>
DEVICE Lane partners(Lane value, u32 distance) { return __shfl_xor_sync(~0u, value, distance); }

// Gives each of `count` neighbouring threads, a power of two, the join of their values. The whole
// warp takes part, and for more than a warp the whole block, which `count` then is.
template <class Lane>
DEVICE Lane across(u32 count, Join join, Lane value) {
  UNROLLED(bit, 5) if (1 << bit < count) value = joined(join, value, partners(value, 1 << bit));
  if (count <= 32) return value;
  __shared__ Lane of_warps[THREADS / 32];
  __syncthreads();
  if (threadIdx.x % 32 == 0) of_warps[threadIdx.x / 32] = value;
  __syncthreads();
  value = of_warps[0];
  UNROLLED(warp, THREADS / 32 - 1) value = joined(join, value, of_warps[warp + 1]);
  return value;
}

DEVICE u64 thread_number() { return u64(blockIdx.x) * THREADS + threadIdx.x; }
