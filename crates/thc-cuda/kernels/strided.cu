// Copies, casts, fills and comparisons over nested loops. One may take its steps from a list.
#include "cast.cuh"
#include "convert.cuh"
#include "fault.cuh"
#include "index.cuh"

// Positions count in the operation's own units, which may be packs.
struct Operands {
  u64 dst, src;
  // A fill's value, repeated.
  Bits pattern;
  // The distance between an image's planes.
  u64 plane;
  // A word that a comparison makes nonzero if it finds a difference.
  u64 difference;
  ElementType dst_type, src_type;
};

template <class Index>
struct Strided {
  Operands operands;
  // An i64 for each step of the loop `indexed_loop`. One that is not below `bound` is skipped, or
  // with a place for a report is reported and taken as 0.
  u64 indices, bound, count;
  Fault fault;
  u32 rank, indexed_loop;
  u64 indices_pick_dst;
  Loops<Index> loops;
};

template <class Conversion>
struct Typed {
  typedef typename Conversion::Src Value;

  static DEVICE Value read(const Operands& o, u64 at) {
    return load<Value>(o.src + at * sizeof(Value));
  }
  static DEVICE void write(const Operands& o, u64 at, Value value) {
    store(o.dst + at * sizeof(typename Conversion::Dst), Conversion::apply(value));
  }
};

template <class Conversion>
struct Fours {
  typedef Pack<typename Conversion::Src, 4> Src;
  typedef Pack<typename Conversion::Dst, 4> Dst;

  static DEVICE Dst apply(Src values) {
    Dst converted = {};
#pragma unroll
    for (u32 i = 0; i < 4; ++i) converted.put(i, Conversion::apply(values.get(i)));
    return converted;
  }
};

// The source is the pattern. Only a misaligned element takes more than its first unit.
template <class T>
struct Fill : Typed<Move<T>> {
  static DEVICE T read(const Operands& o, u64 at) {
    u64 low = o.pattern.low, high = o.pattern.high;
    u32 byte = u32(at) * sizeof(T);
    if constexpr (sizeof(T) == 16) return {{u32(low), u32(low >> 32), u32(high), u32(high >> 32)}};
    else return (byte < 8 ? low : high) >> (byte % 8 * 8);
  }
};

struct AnyCast {
  typedef Bits Value;

  static DEVICE Value read(const Operands& o, u64 at) { return o.src_type.read(o.src, at); }
  static DEVICE void write(const Operands& o, u64 at, Value value) {
    o.dst_type.write(o.dst, at, cast(value, o.src_type.dtype, o.dst_type.dtype));
  }
};

// Compares with the destination, which has the same dtype, instead of writing to it.
struct Compare : AnyCast {
  static DEVICE void write(const Operands& o, u64 at, Value value) {
    if (equal(o.dst_type.read(o.dst, at), value, o.dst_type.dtype)) return;
    // Any byte of the word will do. With a fixed one, NVRTC 11.8 never finishes.
    store<u8>(o.difference + at % 4, 1);
  }
};

// Three packs of an image, between interleaved pixels and planes. A tile would be nearly empty.
template <class Conversion, bool TO_PLANES>
struct Rgb {
  typedef typename Conversion::Src Src;
  typedef typename Conversion::Dst Dst;
  static constexpr u32 N = 16 / sizeof(Dst);
  struct Value {
    Pack<Src, N> packs[3];
  };

  static DEVICE Value read(const Operands& o, u64 at) {
    Value value;
#pragma unroll
    for (u32 pack = 0; pack < 3; ++pack) {
      u64 position = at + pack * (TO_PLANES ? 1 : o.plane);
      value.packs[pack] = load<Pack<Src, N>>(o.src + position * N * sizeof(Src));
    }
    return value;
  }

  static DEVICE void write(const Operands& o, u64 at, Value value) {
#pragma unroll
    for (u32 pack = 0; pack < 3; ++pack) {
      Pack<Dst, N> gathered = {};
#pragma unroll
      for (u32 i = 0; i < N; ++i) {
        u32 interleaved = TO_PLANES ? i * 3 + pack : pack * N + i;
        Src element = TO_PLANES ? value.packs[interleaved / N].get(interleaved % N)
                                : value.packs[interleaved % 3].get(interleaved / 3);
        gathered.put(i, Conversion::apply(element));
      }
      store(o.dst + (at + pack * (TO_PLANES ? o.plane : 1)) * 16, gathered);
    }
  }
};

// A thread issues all of its loads before its first store, to keep the memory system busy.
template <class Operation, class Index>
DEVICE void strided(const Strided<Index>& p) {
  Index number[ITEMS_PER_THREAD];
  Position<Index> position[ITEMS_PER_THREAD] = {};
  bool wanted[ITEMS_PER_THREAD];
#pragma unroll
  for (u32 item = 0; item < ITEMS_PER_THREAD; ++item) {
    number[item] = item_number<Index>(item);
    wanted[item] = number[item] < Index(p.count);
  }
  if (!wanted[0]) return;

#pragma unroll 1
  for (u32 at = 0; at < p.rank; ++at) {
    const Loop<Index> loop = p.loops.at[at];
    if (at != p.indexed_loop) {
#pragma unroll
      for (u32 item = 0; item < ITEMS_PER_THREAD; ++item) {
        loop.advance(position[item], number[item]);
      }
      continue;
    }
#pragma unroll
    for (u32 item = 0; item < ITEMS_PER_THREAD; ++item) {
      Index step = loop.size.split(number[item]);
      u64 index = load<u64>(p.indices + u64(step) * 8);
      if (index >= p.bound && p.fault.report != 0) p.fault.raise(index, p.bound), index = 0;
      wanted[item] &= index < p.bound;
      bool scatter = p.indices_pick_dst;
      loop.step(position[item], scatter ? Index(index) : step, scatter ? step : Index(index));
    }
  }

  typename Operation::Value value[ITEMS_PER_THREAD];
#pragma unroll
  for (u32 item = 0; item < ITEMS_PER_THREAD; ++item) {
    if (wanted[item]) value[item] = Operation::read(p.operands, position[item].src);
  }
#pragma unroll
  for (u32 item = 0; item < ITEMS_PER_THREAD; ++item) {
    if (wanted[item]) Operation::write(p.operands, position[item].dst, value[item]);
  }
}

#define STRIDED(name, ...) KERNEL_PAIR(name, Strided, strided<__VA_ARGS__>)

STRIDED(strided_move1, Typed<Move<u8>>)
STRIDED(strided_move2, Typed<Move<u16>>)
STRIDED(strided_move4, Typed<Move<u32>>)
STRIDED(strided_move8, Typed<Move<u64>>)
STRIDED(strided_move16, Typed<Move<u128>>)
STRIDED(strided_cast, AnyCast)
STRIDED(equal_cast, Compare)

STRIDED(fours_f32_bf16, Typed<Fours<F32ToBf16>>)
STRIDED(fours_f32_f16, Typed<Fours<F32ToF16>>)
STRIDED(fours_bf16_f32, Typed<Fours<Bf16ToF32>>)
STRIDED(fours_f16_f32, Typed<Fours<F16ToF32>>)
STRIDED(fours_u8_f32, Typed<Fours<U8ToF32>>)

STRIDED(fill_move1, Fill<u8>)
STRIDED(fill_move2, Fill<u16>)
STRIDED(fill_move4, Fill<u32>)
STRIDED(fill_move8, Fill<u64>)
STRIDED(fill_move16, Fill<u128>)

STRIDED(planes_move1, Rgb<Move<u8>, true>)
STRIDED(planes_move2, Rgb<Move<u16>, true>)
STRIDED(planes_move4, Rgb<Move<u32>, true>)
STRIDED(planes_u8_f32, Rgb<U8ToF32, true>)
STRIDED(pixels_move1, Rgb<Move<u8>, false>)
STRIDED(pixels_move2, Rgb<Move<u16>, false>)
STRIDED(pixels_move4, Rgb<Move<u32>, false>)
STRIDED(pixels_u8_f32, Rgb<U8ToF32, false>)
