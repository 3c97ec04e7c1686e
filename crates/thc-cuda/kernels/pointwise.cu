// Interprets a pointwise program. A thread computes 16 bytes of neighbours in a row, and keeps the
// program's registers in its column of shared memory. All threads take the same branches.
#include "dtype.cuh"
#include "formulas.cuh"
#include "index.cuh"

// `src/compute/pointwise.rs` mirrors these and the structs.
constexpr u32 OPERANDS = 6, OUTER_LOOPS = 8, STEPS = 48, NUMBERS = 40, FIRST_NUMBER = 64;
// With this bit, a step widens a register of the dtype in its other bits.
constexpr u32 WIDENS = 0x8000;

struct Step {
  u16 code;
  u8 result, arity;
  // A byte for each: a register, or from `FIRST_NUMBER` on a number.
  u32 operands;
};

template <class Index>
struct Level {
  Divider<Index> size;
  Index strides[OPERANDS];
};

template <class Index>
struct Pointwise {
  // The destination comes first. Source `k` arrives in register `k`, as it is stored.
  u64 firsts[OPERANDS], numbers[NUMBERS], count, row;
  u32 item_sizes[OPERANDS], sources, rank, length;
  Dtype result;
  Step steps[STEPS];
  // The size of the first counts threads, and its strides elements.
  Level<Index> levels[1 + OUTER_LOOPS];
};

extern __shared__ u128 registers[];

template <class T>
struct Values {
  static constexpr u32 N = 16 / sizeof(T);
  T at[N];

  template <class Bits, class Convert>
  static DEVICE Values of(u128 raw, Convert convert) {
    Pack<Bits, 16 / sizeof(Bits)> stored = {{raw.words[0], raw.words[1], raw.words[2], raw.words[3]}};
    Values values;
    UNROLLED(i, N) values.at[i] = convert(stored.get(i));
    return values;
  }

  template <class Bits, class Convert>
  DEVICE u128 to(Convert convert) const {
    Pack<Bits, 16 / sizeof(Bits)> stored = {};
    UNROLLED(i, N) stored.put(i, convert(at[i]));
    return {{stored.words[0], stored.words[1], stored.words[2], stored.words[3]}};
  }

  static DEVICE Values of(u128 raw) {
    typedef typename Wide<T>::Bits Bits;
    return of<Bits>(raw, [](Bits bits) { return Wide<T>::widen(bits); });
  }

  DEVICE u128 raw() const {
    return to<typename Wide<T>::Bits>([](T value) { return Wide<T>::narrow(value); });
  }

  static DEVICE Values widened(u128 raw, u32 dtype) {
    switch (dtype) {
      case BOOL: return of<u8>(raw, [](u8 bits) { return T(bits != 0); });
      case U8: return of<u8>(raw, [](u8 bits) { return T(bits); });
      case F16: return of<u16>(raw, [](u16 bits) { return T(Half::widen(bits)); });
      case BF16: return of<u16>(raw, [](u16 bits) { return T(Brain::widen(bits)); });
      case F32: return of<u32>(raw, [](u32 bits) { return T(Single::widen(bits)); });
      default: return of<u32>(raw, [](u32 bits) { return T(int(bits)); });
    }
  }

  DEVICE u128 narrowed(Dtype dtype) const {
    if (dtype == BOOL) return to<u8>([](T value) { return value != 0; });
    if constexpr (sizeof(T) == 4) {
      if (dtype == F16) return to<u16>([](T value) { return Half::narrow(value); });
      if (dtype == BF16) return to<u16>([](T value) { return Brain::narrow(value); });
    } else if constexpr (T(0.5) == 0) {
      if (dtype == I32) return to<u32>([](T value) { return u32(value); });
    }
    return raw();
  }
};

// `valid` of `N` elements, in one access if they are all there, dense and aligned.
template <class Bits, u32 N>
struct Run {
  static constexpr u32 BYTES = sizeof(Bits) * N;
  u64 address, stride;
  u32 valid;

  DEVICE bool is_whole() const { return valid == N && stride == 1 && address % BYTES == 0; }

  DEVICE u128 fetch() const {
    if (is_whole()) {
      if constexpr (BYTES == 16) return load<u128>(address);
      if constexpr (BYTES == 8) {
        Pack<u32, 2> pair = load<Pack<u32, 2>>(address);
        return {{pair.words[0], pair.words[1]}};
      }
      return {{BYTES == 4 ? load<u32>(address) : load<u16>(address)}};
    }
    Pack<Bits, 16 / sizeof(Bits)> all = {};
    UNROLLED(i, N) if (i < valid) all.put(i, load<Bits>(address + i * stride * sizeof(Bits)));
    return {{all.words[0], all.words[1], all.words[2], all.words[3]}};
  }

  DEVICE void put(u128 raw) const {
    if (is_whole()) {
      if constexpr (BYTES == 16) store(address, raw);
      else if constexpr (BYTES == 8) store(address, Pack<u32, 2>{{raw.words[0], raw.words[1]}});
      else if constexpr (BYTES == 4) store(address, raw.words[0]);
      else store<u16>(address, raw.words[0]);
      return;
    }
    Pack<Bits, 16 / sizeof(Bits)> all = {{raw.words[0], raw.words[1], raw.words[2], raw.words[3]}};
    UNROLLED(i, N) if (i < valid) store(address + i * stride * sizeof(Bits), all.get(i));
  }
};

// A `Run` of elements of `size` bytes.
template <u32 N>
struct AnyRun {
  u64 address, stride;
  u32 valid, size;

  template <class Bits>
  DEVICE Run<Bits, N> of() const { return {address, stride, valid}; }

  DEVICE u128 fetch() const {
    if constexpr (N == 2) if (size == 8) return of<u64>().fetch();
    return size == 4 ? of<u32>().fetch() : size == 2 ? of<u16>().fetch() : of<u8>().fetch();
  }

  DEVICE void put(u128 raw) const {
    if constexpr (N == 2) if (size == 8) return of<u64>().put(raw);
    size == 4 ? of<u32>().put(raw) : size == 2 ? of<u16>().put(raw) : of<u8>().put(raw);
  }
};

#define COMMON(name, ...)
#define RARE(name, ...) case __LINE__: return __VA_ARGS__;

template <class T>
__device__ __noinline__ T rare(u32 code, T a, T b, T c, T d) {
  if constexpr (T(0.5) == 0) {
    switch (code) {
#include "integer_functions.inc"
    }
  } else {
    switch (code) {
#include "real_functions.inc"
    }
  }
  return 0;
}

#undef COMMON
#undef RARE
#define RARE(name, ...)
#define COMMON(name, ...)                                          \
  case __LINE__:                                                   \
    UNROLLED(i, Values<T>::N) {                                    \
      [[maybe_unused]] T a = x[0].at[i], b = x[1].at[i], c = x[2].at[i]; \
      result.at[i] = T(__VA_ARGS__);                               \
    }                                                              \
    return result;

template <class T, bool HAS_RARE>
DEVICE Values<T> applied(u32 code, const Values<T> (&x)[4]) {
  Values<T> result = {};
  if constexpr (T(0.5) == 0) {
    switch (code) {
#include "integer_functions.inc"
    }
  } else {
    switch (code) {
#include "real_functions.inc"
    }
  }
  if constexpr (HAS_RARE) {
    UNROLLED(i, Values<T>::N) {
      result.at[i] = rare(code, x[0].at[i], x[1].at[i], x[2].at[i], x[3].at[i]);
    }
  }
  return result;
}

template <class T, bool HAS_RARE, class Index>
DEVICE void pointwise(const Pointwise<Index>& p) {
  constexpr u32 N = Values<T>::N;
  Index number = Index(blockIdx.x) * THREADS + threadIdx.x, positions[OPERANDS];
  if (number >= Index(p.count)) return;
  Index column = p.levels[0].size.split(number) * N;
  u32 valid = min(Index(N), Index(p.row) - column);
  UNROLLED(k, OPERANDS) positions[k] = column * p.levels[0].strides[k];
#pragma unroll 1
  for (u32 level = 1; level < p.rank; ++level) {
    Index steps = p.levels[level].size.split(number);
    UNROLLED(k, OPERANDS) positions[k] += steps * p.levels[level].strides[k];
  }
  auto operand = [&](u32 k) {
    u64 address = p.firsts[k] + u64(positions[k]) * p.item_sizes[k];
    return AnyRun<N>{address, p.levels[0].strides[k], valid, p.item_sizes[k]};
  };
  auto own = [](u32 which) -> u128& { return registers[which * THREADS + threadIdx.x]; };

  // All loads are issued before one is used, to keep the memory system busy.
  u128 raw[OPERANDS - 1] = {};
  UNROLLED(k, OPERANDS - 1) if (k < p.sources) raw[k] = operand(k + 1).fetch();
  UNROLLED(k, OPERANDS - 1) if (k < p.sources) own(k) = raw[k];

  Values<T> result = {};
#pragma unroll 1
  for (u32 at = 0; at < p.length; ++at) {
    const Step step = p.steps[at];
    if (step.code & WIDENS) {
      result = Values<T>::widened(own(step.result), step.code & ~WIDENS);
    } else {
      Values<T> operands[4] = {};
      UNROLLED(k, 4) {
        u32 which = step.operands >> 8 * k & 0xff;
        if (k >= step.arity) continue;
        if (which < FIRST_NUMBER) operands[k] = Values<T>::of(own(which));
        else UNROLLED(i, N) operands[k].at[i] = Wide<T>::widen(p.numbers[which - FIRST_NUMBER]);
      }
      result = applied<T, HAS_RARE>(step.code, operands);
    }
    own(step.result) = result.raw();
  }
  operand(0).put(result.narrowed(p.result));
}

KERNEL_PAIR(common_f32, Pointwise, pointwise<float, false>)
KERNEL_PAIR(any_f32, Pointwise, pointwise<float, true>)
KERNEL_PAIR(any_f64, Pointwise, pointwise<double, true>)
KERNEL_PAIR(any_i64, Pointwise, pointwise<i64, true>)
