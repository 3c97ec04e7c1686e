// The workspace's kernels, compiled for the host with what CUDA C++ has built in.
#include <cmath>
#include <cstring>

#include "device.cuh"
#include "launch.h"

#define __device__
#define __global__
#define __forceinline__ inline
#define __noinline__
// Blocks run one at a time.
#define __shared__ static

template <class To, class From>
To bit_cast(From from) {
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

inline float __uint_as_float(u32 bits) { return bit_cast<float>(bits); }
inline u32 __float_as_uint(float value) { return bit_cast<u32>(value); }
inline double __longlong_as_double(i64 bits) { return bit_cast<double>(bits); }
inline i64 __double_as_longlong(double value) { return bit_cast<i64>(value); }
inline u32 __umulhi(u32 a, u32 b) { return u64(a) * b >> 32; }
inline u64 __umul64hi(u64 a, u64 b) { return static_cast<unsigned __int128>(a) * b >> 64; }

template <class T>
T load(u64 address) {
  return *reinterpret_cast<T*>(checked_access(address, sizeof(T), alignof(T)));
}

template <class T>
void store(u64 address, T value) {
  *reinterpret_cast<T*>(checked_access(address, sizeof(T), alignof(T))) = value;
}

// Like the instructions, these two lose a NaN's sign and payload.
inline u16 round_to_half(float value) {
  if (std::isnan(value)) return 0x7fff;
  u16 sign = std::signbit(value) ? 0x8000 : 0;
  float magnitude = std::fabs(value);
  if (magnitude >= 65520) return sign | 0x7c00;
  int exponent = magnitude < 0x1p-14f ? -14 : std::ilogb(magnitude);
  return sign | (((exponent + 14) << 10) + std::lrint(std::ldexp(magnitude, 10 - exponent)));
}

inline float half_value(u16 bits) {
  int exponent = bits >> 10 & 31, fraction = bits & 0x3ff;
  if (exponent == 31 && fraction != 0) return __uint_as_float(0x7fffffff);
  float magnitude = exponent == 31  ? INFINITY
                    : exponent == 0 ? std::ldexp(float(fraction), -24)
                                    : std::ldexp(float(fraction + 1024), exponent - 25);
  return bits >> 15 ? -magnitude : magnitude;
}

#define KERNEL(name, Parameters, ...)                          \
  static void name(void* const* parameters) {                  \
    __VA_ARGS__(*static_cast<const Parameters*>(*parameters)); \
  }                                                            \
  static bool name##_added = add_kernel(#name, {{sizeof(Parameters)}, name});

#include "segments.cu"
#include "strided.cu"
#include "transpose.cu"

// The example is written as users write kernels, with plain pointers. It gets the host's view of
// its tensor, once that has been checked from the first element to the last.
#include "scale.cu"

static void run_scale(void* const* parameters) {
  TensorInfo tensor = *static_cast<const TensorInfo*>(parameters[0]);
  size_t span = 1;
  for (u32 dim = 0; dim < tensor.rank; ++dim) {
    span += size_t(tensor.sizes[dim] - 1) * tensor.strides[dim];
  }
  char* first = checked_access(Address(tensor.data), span * sizeof(float), alignof(float));
  tensor.data = reinterpret_cast<float*>(first);
  scale(tensor, *static_cast<const float*>(parameters[1]));
}

static bool scale_added = add_kernel("scale", {{sizeof(TensorInfo), sizeof(float)}, run_scale});
