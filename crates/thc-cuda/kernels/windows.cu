// Pooling, resizing, and convolutions whose groups are too small for products. A thread makes one
// result. `src/compute/windows.rs` mirrors the structs.
#include "index.cuh"
#include "lanes.cuh"

struct Slide {
  Divider<u32> output;
  u32 input, kernel, stride, padding, dilation;

  template <class Visit>
  DEVICE void each_tap(i64 start, Visit visit) const {
    // A kernel may be far larger than the input.
    u32 tap = start < 0 ? (u32(-start) + dilation - 1) / dilation : 0;
    i64 place = start + i64(tap) * dilation;
#pragma unroll 1
    for (; tap < kernel && place < input; ++tap, place += dilation) visit(tap, u32(place));
  }
};

// Dense `[outer, depth, height, width, channels]` data.
struct Windows {
  u64 dst, src;
  // For pooling, where the places go instead. For a convolution, `[taps, inputs, channels]`.
  u64 other;
  u64 bias;
  u32 count;
  // A group's channels before a convolution, and after it.
  u32 inputs;
  Divider<u32> outputs, channels;
  Slide slides[3];

  // Gives `visit` the number of each tap that is inside the input, and its place in the plane.
  // `number` goes from that of a position to that of the plane.
  template <class Visit>
  DEVICE void each_tap(u32& number, Visit visit) const {
    i64 starts[3];
    UNROLLED(back, 3) {
      const Slide& slide = slides[2 - back];
      starts[2 - back] = i64(slide.output.split(number)) * slide.stride - slide.padding;
    }
    slides[0].each_tap(starts[0], [&](u32 a, u32 z) {
      slides[1].each_tap(starts[1], [&](u32 b, u32 y) {
        slides[2].each_tap(starts[2], [&](u32 c, u32 x) {
          visit((a * slides[1].kernel + b) * slides[2].kernel + c, (z * slides[1].input + y) * slides[2].input + x);
        });
      });
    });
  }

  DEVICE u32 plane() const { return slides[0].input * slides[1].input * slides[2].input; }
};

// The place is that of the last NaN, or else of the first largest, or else -1.
template <class T>
DEVICE void largest(const Windows& p) {
  typedef typename T::Lane Lane;
  u32 at = thread_number(), number = at;
  if (at >= p.count) return;
  u32 channel = p.channels.split(number);
  Lane best = neutral<Lane>(LARGEST);
  int found = -1;
  p.each_tap(number, [&](u32, u32 place) {
    Lane value = read<T>(p.src, (number * p.plane() + place) * p.channels.divisor + channel);
    if (found < 0 || value > best || value != value) best = value, found = place;
  });
  if (p.dst) write<T>(p.dst, at, best);
  if (p.other) write<Long>(p.other, at, found);
}

template <class T>
DEVICE void convolve(const Windows& p) {
  u32 at = thread_number(), number = at;
  if (at >= p.count) return;
  u32 channels = p.channels.divisor, channel = p.channels.split(number), group = channel, groups = channels;
  p.outputs.split(group), p.outputs.split(groups);
  typename T::Lane sum = p.bias ? read<T>(p.bias, channel) : 0;
  p.each_tap(number, [&](u32 tap, u32 place) {
    u32 first = ((number * p.plane() + place) * groups + group) * p.inputs;
#pragma unroll 1
    for (u32 input = 0; input < p.inputs; ++input) {
      sum += read<T>(p.src, first + input) * read<T>(p.other, (tap * p.inputs + input) * channels + channel);
    }
  });
  write<T>(p.dst, at, sum);
}

// Dense `[outer, size, inner]` data, whose middle becomes `outputs` long.
struct Weighted {
  // `edges` has where each output's taps start, and `taps` a place and a lane's bits for each.
  u64 dst, src, edges, taps;
  u32 count, size;
  Divider<u32> inner, outputs;
};

template <class T>
DEVICE void weighted(const Weighted& p) {
  typedef typename T::Lane Lane;
  u32 at = thread_number(), outer = at;
  if (at >= p.count) return;
  u32 column = p.inner.split(outer), index = p.outputs.split(outer);
  Lane sum = 0;
  for (u64 tap = read<Long>(p.edges, index), end = read<Long>(p.edges, index + 1); tap < end; ++tap) {
    u32 place = read<Long>(p.taps, 2 * tap);
    Lane weight = Wide<Lane>::widen(read<Long>(p.taps, 2 * tap + 1));
    sum += weight * read<T>(p.src, (outer * p.size + place) * p.inner.divisor + column);
  }
  write<Wide<Lane>>(p.dst, at, sum);
}

FOR_NUMBERS(largest, Windows, largest)
FOR_FLOATS(convolve, Windows, convolve)
FOR_FLOATS(weighted, Weighted, weighted)
