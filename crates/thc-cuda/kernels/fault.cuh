// How a kernel reports a bad index: in pinned host memory, which is otherwise never touched.
// `src/checks.rs` mirrors both structs.
#pragma once

#include "device.cuh"

struct Report {
  // Zero while nothing is wrong.
  u64 reason;
  i64 index, bound;
};

struct Fault {
  u64 report, reason;

  DEVICE void raise(i64 index, i64 bound) const { write(report, reason, index, bound); }

  // An earlier kernel's report stays, since it is the cause. Inlined, NVRTC 11.8 never finishes.
  static __device__ __noinline__ void write(u64 report, u64 reason, i64 index, i64 bound) {
    if (load<u64>(report) != 0) return;
    store(report + 8, index);
    store(report + 16, bound);
    store(report, reason);
  }
};
