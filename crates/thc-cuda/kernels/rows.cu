// Softmax, the norms, reductions and running totals. `src/compute/rows.rs` mirrors the structs.
#include "lanes.cuh"

enum Kind : u32 { PLAIN_SOFTMAX, SAFE_SOFTMAX, LOG_SOFTMAX, CENTRED_NORM, RMS_NORM, MOMENTS };

// A team of threads, a warp or the block, takes each row. It reads a row up to three times, and
// finds it in the cache after the first.
struct Rows {
  u64 dst, src, weight, bias, count, width;
  double epsilon;
  // The team has two to this power.
  u32 team_bits;
  // A `Kind`, or for `extreme` a `Join`.
  u32 kind;
};

template <class T>
struct Row {
  typedef typename T::Lane Lane;
  u32 team, member;
  // Beyond the last row it is empty, since its threads still meet the others.
  u64 number, width, src;

  DEVICE Row(const Rows& p) : team(1 << p.team_bits), member(threadIdx.x & (team - 1)) {
    number = thread_number() >> p.team_bits;
    width = number < p.count ? p.width : 0;
    src = start(p.src);
  }

  DEVICE u64 start(u64 base) const { return base + number * width * sizeof(typename T::Bits); }

  template <class Visit>
  DEVICE void each_four(Visit visit) const {
#pragma unroll 1
    for (u64 at = member * 4; at < width; at += team * 4) visit(at, Four<T>(src, at, width, 0));
  }

  template <class Term>
  DEVICE Lane total(Join join, Term term) const {
    Lane known = neutral<Lane>(join);
    each_four([&](u64 at, Four<T> four) {
      Lane part = neutral<Lane>(join);
      UNROLLED(i, 4) if (at + i < width) part = joined(join, part, term(four.at[i]));
      known = joined(join, known, part);
    });
    return across(team, join, known);
  }
};

template <class T>
DEVICE void softmax(const Rows& p) {
  typedef typename T::Lane Lane;
  Row<T> row(p);
  Lane largest = row.total(LARGEST, [](Lane it) { return it; });
  Lane sum = row.total(SUM, [&](Lane it) { return exp(it - largest); });
  Lane share = 1 / sum, logarithm = p.kind == LOG_SOFTMAX ? log(sum) : 0;
  bool is_hidden = p.kind == SAFE_SOFTMAX && largest == -INFINITE;
  row.each_four([&](u64 at, Four<T> four) {
    UNROLLED(i, 4) {
      Lane below = four.at[i] - largest;
      four.at[i] = p.kind == LOG_SOFTMAX ? below - logarithm : is_hidden ? 0 : exp(below) * share;
    }
    four.put(row.start(p.dst), at, row.width);
  });
}

// `MOMENTS` gives two lanes for each row: its mean, and the sum of the squared distances from that.
template <class T>
DEVICE void normalize(const Rows& p) {
  typedef typename T::Lane Lane;
  Row<T> row(p);
  Lane mean = p.kind == RMS_NORM ? 0 : row.total(SUM, [](Lane it) { return it; }) / p.width;
  Lane squares = row.total(SUM, [&](Lane it) { return (it - mean) * (it - mean); });
  if (p.kind == MOMENTS) {
    if (row.member < 2 && row.width > 0) {
      write<Wide<Lane>>(p.dst, 2 * row.number + row.member, row.member == 0 ? mean : squares);
    }
    return;
  }
  Lane scale = 1 / sqrt(squares / p.width + Lane(p.epsilon));
  row.each_four([&](u64 at, Four<T> four) {
    Four<T> weight(p.weight, at, p.weight ? p.width : 0, 1), bias(p.bias, at, p.bias ? p.width : 0, 0);
    UNROLLED(i, 4) four.at[i] = (four.at[i] - mean) * scale * weight.at[i] + bias.at[i];
    four.put(row.start(p.dst), at, row.width);
  });
}

// The index of each row's first NaN, or else of its first largest or smallest.
template <class T>
DEVICE void extreme(const Rows& p) {
  typedef typename T::Lane Lane;
  Row<T> row(p);
  Lane best = row.total(Join(p.kind), [](Lane it) { return it; });
  i64 first = neutral<i64>(SMALLEST);
  row.each_four([&](u64 at, Four<T> four) {
    UNROLLED(i, 4) {
      bool is_best = four.at[i] == best || four.at[i] != four.at[i];
      if (is_best && at + i < row.width) first = min(first, i64(at + i));
    }
  });
  first = across(row.team, SMALLEST, first);
  if (row.member == 0 && row.width > 0) write<Long>(p.dst, row.number, first);
}

// Dense `[outer, size, inner]` data. It is cut along `size` into sections of `length`, and the result
// is `[outer, sections, inner]` lanes.
struct Lines {
  u64 dst, src, outer, size, inner, sections, length;
  u32 team_bits;
  Join join;
};

template <class T>
DEVICE void reduce_rows(const Lines& p) {
  typedef typename T::Lane Lane;
  Row<T> part({0, p.src, 0, 0, p.outer * p.sections, p.length, 0, p.team_bits, 0});
  u64 row = p.sections == 1 ? part.number : u32(part.number) / u32(p.sections);
  u64 first = (part.number - row * p.sections) * p.length;
  part.src = p.src + (row * p.size + first) * sizeof(typename T::Bits);
  part.width = min(part.width, p.size - first);
  Lane total = part.total(p.join, [](Lane it) { return it; });
  if (part.member == 0 && row < p.outer) write<Wide<Lane>>(p.dst, part.number, total);
}

// A team spans neighbouring columns, four for each thread. The block's teams share a section's rows.
template <class T>
DEVICE void reduce_columns(const Lines& p) {
  typedef typename T::Lane Lane;
  __shared__ Lane parts[4][THREADS];
  u32 team = 1 << p.team_bits, teams = THREADS >> p.team_bits;
  u32 strips = (p.inner + 4 * team - 1) >> (p.team_bits + 2), number = blockIdx.x / strips;
  u64 column = 4 * (u64(blockIdx.x % strips) * team + (threadIdx.x & (team - 1)));
  u64 outer = number / u32(p.sections), first = number % u32(p.sections) * p.length;
  u64 end = min(p.size, first + p.length);
  Four<Wide<Lane>> total(0, 0, 0, neutral<Lane>(p.join));
#pragma unroll 4
  for (u64 row = first + (threadIdx.x >> p.team_bits); row < end; row += teams) {
    u64 start = p.src + (outer * p.size + row) * p.inner * sizeof(typename T::Bits);
    Four<T> four(start, column, p.inner, 0);
    UNROLLED(i, 4) total.at[i] = joined(p.join, total.at[i], four.at[i]);
  }
#pragma unroll 1
  for (u32 half = THREADS / 2; half >= team; half /= 2) {
    if (threadIdx.x >= half && threadIdx.x < 2 * half) UNROLLED(i, 4) parts[i][threadIdx.x] = total.at[i];
    __syncthreads();
    if (threadIdx.x < half) {
      UNROLLED(i, 4) total.at[i] = joined(p.join, total.at[i], parts[i][threadIdx.x + half]);
    }
  }
  if (threadIdx.x < team) total.put(p.dst + number * p.inner * sizeof(Lane), column, p.inner);
}

// A team, of one thread or of the block, takes each line. A thread has `length` elements of it.
template <class T>
DEVICE void scan(const Lines& p) {
  typedef typename T::Lane Lane;
  __shared__ Lane totals[THREADS];
  u64 line = thread_number() >> p.team_bits, member = threadIdx.x & ((1 << p.team_bits) - 1);
  u64 start = line / p.inner * p.size * p.inner + line % p.inner;
  u64 first = member * p.length, end = line < p.outer * p.inner ? min(p.size, first + p.length) : 0;
  Lane known = neutral<Lane>(p.join);
  if (p.team_bits > 0) {
    for (u64 at = first; at < end; ++at) known = joined(p.join, known, read<T>(p.src, start + at * p.inner));
    totals[threadIdx.x] = known;
    __syncthreads();
    known = neutral<Lane>(p.join);
    for (u32 before = 0; before < member && first < end; ++before) {
      known = joined(p.join, known, totals[before]);
    }
  }
  for (u64 at = first; at < end; ++at) {
    known = joined(p.join, known, read<T>(p.src, start + at * p.inner));
    write<T>(p.dst, start + at * p.inner, known);
  }
}

FOR_FLOATS(softmax, Rows, softmax)
FOR_FLOATS(normalize, Rows, normalize)
FOR_NUMBERS(extreme, Rows, extreme)
FOR_NUMBERS(reduce_rows, Lines, reduce_rows)
FOR_NUMBERS(reduce_columns, Lines, reduce_columns)
KERNEL(scan_f64, Lines, scan<Double>)
KERNEL(scan_i64, Lines, scan<Long>)
