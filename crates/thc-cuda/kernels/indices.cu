// Making, checking and following lists of indices. `src/compute/indices.rs` mirrors the structs.
#include "fault.cuh"
#include "lanes.cuh"

// What a bad index becomes. No position is this large, so whatever follows it is refused too.
constexpr i64 NOWHERE = 1ll << 40;

struct Steps {
  u64 dst, count, start, step;
};

DEVICE void count_integers(const Steps& p) {
  u64 at = thread_number();
  if (at < p.count) write<Long>(p.dst, at, p.start + p.step * at);
}

DEVICE void count_floats(const Steps& p) {
  u64 at = thread_number();
  double passed = __dmul_rn(Double::widen(p.step), double(at));
  if (at < p.count) write<Double>(p.dst, at, __dadd_rn(Double::widen(p.start), passed));
}

struct Indices {
  Fault fault;
  u64 dst, src, count, bound;
  // For `check`, what a negative index gets added. For `settle`, a bit for each phase to run.
  u64 option;
  // A word that says whether any index is bad, and then one for each place below `bound`.
  u64 owners;
};

DEVICE void check(const Indices& p) {
  u64 at = thread_number();
  if (at >= p.count) return;
  i64 given = read<Long>(p.src, at), index = given < 0 ? given + p.option : given;
  if (u64(index) >= p.bound) p.fault.raise(given, p.bound), index = NOWHERE;
  write<Long>(p.dst, at, index);
}

// The indices of a scatter, with -1 for each that a later one repeats, and for all if one is bad.
// A single block runs all three phases in one launch.
DEVICE void settle(const Indices& p) {
  u64 at = thread_number();
  bool is_wanted = at < p.count;
  u64 index = is_wanted ? read<Long>(p.src, at) : 0, owner = p.owners + 4 + 4 * index;
  bool is_sound = is_wanted && index < p.bound;
  if (p.option & 1) {
    if (at == 0) store<u32>(p.owners, 0);
    if (is_sound) store<u32>(owner, 0);
  }
  __syncthreads();
  if (p.option & 2) {
    if (is_sound) atomicMax(static_cast<u32*>(__cvta_global_to_generic(owner)), u32(at));
    else if (is_wanted) p.fault.raise(index, p.bound), store<u32>(p.owners, 1);
  }
  __syncthreads();
  if (p.option & 4 && is_wanted) {
    bool wins = load<u32>(p.owners) == 0 && load<u32>(owner) == u32(at);
    write<Long>(p.dst, at, wins ? i64(index) : -1);
  }
}

struct Joining {
  u64 dst, src, targets, count, width, bound, join;
};

// Joins each row into the one that its target names, in any order. A bad target is passed over.
template <class T>
DEVICE void join_rows(const Joining& p) {
  typedef typename T::Bits Bits;
  u64 at = thread_number();
  if (at >= p.count) return;
  u64 target = read<Long>(p.targets, at / p.width);
  if (target >= p.bound) return;
  u64 address = p.dst + (target * p.width + at % p.width) * sizeof(Bits);
  Bits *place = static_cast<Bits*>(__cvta_global_to_generic(address)), seen = *place, known;
  typename T::Lane value = read<T>(p.src, at);
  if constexpr (sizeof(Bits) == 4) {
    if (p.join == SUM) return void(atomicAdd(reinterpret_cast<float*>(place), value));
  }
  do {
    known = seen;
    seen = atomicCAS(place, known, T::narrow(joined(Join(p.join), T::widen(known), value)));
  } while (seen != known);
}

struct Handover {
  u64 to, from;
};

// Moves a report, so that the next replay of a graph starts with none.
DEVICE void hand_over(const Handover& p) {
  if (threadIdx.x != 0 || load<u64>(p.from) == 0) return;
  UNROLLED(word, 3) store(p.to + 8 * word, load<u64>(p.from + 8 * word));
  store<u64>(p.from, 0);
}

KERNEL(count_i64, Steps, count_integers)
KERNEL(count_f64, Steps, count_floats)
KERNEL(check_i64, Indices, check)
KERNEL(settle_i64, Indices, settle)
KERNEL(join_f32, Joining, join_rows<Single>)
KERNEL(join_f64, Joining, join_rows<Double>)
KERNEL(join_i64, Joining, join_rows<Long>)
KERNEL(hand_over_i64, Handover, hand_over)
