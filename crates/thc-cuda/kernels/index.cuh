// From an item's number to its two positions. `src/launch/parameters.rs` mirrors the structs.
#pragma once

#include "device.cuh"

DEVICE u32 high_product(u32 a, u32 b) { return __umulhi(a, b); }
DEVICE u64 high_product(u64 a, u64 b) { return __umul64hi(a, b); }

// Division by a constant, as a multiplication. The dividend's top bit must be clear.
template <class Index>
struct Divider {
  Index divisor, multiplier, shift;

  // Divides `number` in place, and gives the remainder.
  DEVICE Index split(Index& number) const {
    Index quotient = (high_product(number, multiplier) + number) >> u32(shift);
    Index remainder = number - quotient * divisor;
    number = quotient;
    return remainder;
  }
};

template <class Index>
struct Position {
  Index dst, src;
};

template <class Index>
struct Loop {
  Divider<Index> size;
  Position<Index> stride;

  DEVICE void step(Position<Index>& position, Index dst_steps, Index src_steps) const {
    position.dst += dst_steps * stride.dst;
    position.src += src_steps * stride.src;
  }

  // Moves `position` by this loop's share of `number`, and leaves the rest for the outer loops.
  DEVICE void advance(Position<Index>& position, Index& number) const {
    Index steps = size.split(number);
    step(position, steps, steps);
  }
};

// Loops, innermost first. Nearly all take two steps or more, so the index's bits bound the count.
template <class Index>
struct Loops {
  Loop<Index> at[sizeof(Index) * 8];

  DEVICE void advance(Position<Index>& position, Index number, u32 first, u32 end) const {
#pragma unroll 1
    for (u32 loop = first; loop < end; ++loop) at[loop].advance(position, number);
  }
};

constexpr u32 ITEMS_PER_BLOCK = THREADS * ITEMS_PER_THREAD;

// Neighbouring threads take neighbouring items, so that their accesses coalesce.
template <class Index>
DEVICE Index item_number(u32 item) {
  return Index(blockIdx.x) * ITEMS_PER_BLOCK + item * THREADS + threadIdx.x;
}
