// Attention in tiles of 64 queries by 64 keys, with a running softmax, so that no score reaches
// global memory. A thread has 4 by 4 of a tile. `src/compute/attention.rs` mirrors the structs.
#include "lanes.cuh"

constexpr u32 TILE = 64, CHUNK = 32;
// Rows of shared memory start in different banks, and stay aligned.
constexpr u32 PITCH = TILE + 4;
enum : u32 { QUERIES, KEYS, VALUES, RESULTS, BIASES, PARTS };

// The heads of one entry of a batch. Offsets and strides count elements.
struct Sequence {
  u64 queries, keys, offsets[PARTS], head_strides[PARTS], row_strides[PARTS];
};

struct Attention {
  // A ragged batch has a `Sequence` for each entry here. A dense one has `dense`, and strides.
  u64 table, firsts[PARTS], strides[PARTS];
  Sequence dense;
  u32 heads, query_tiles, width_tiles, depth, width;
  // How many heads of queries have one of keys, and one of values.
  u32 key_sharers, value_sharers, is_causal;
  double scale;
};

// A thread makes 4 results in each of `BANDS` bands of 64 columns.
template <class T, u32 BANDS>
DEVICE void attend(const Attention& p) {
  __shared__ alignas(16) float staged[2 * CHUNK * PITCH], weights[TILE * PITCH];
  static_assert(CHUNK * TILE * BANDS <= 2 * CHUNK * PITCH, "values take the place of both");
  u32 number = blockIdx.x, first_column = number % p.width_tiles * TILE * BANDS;
  number /= p.width_tiles;
  // The last tiles have the most to do under a causal mask, so they start first.
  u32 first_query = (p.query_tiles - 1 - number % p.query_tiles) * TILE;
  number /= p.query_tiles;
  u32 head = number % p.heads, entry = number / p.heads;
  const Sequence own = p.table ? load<Sequence>(p.table + u64(entry) * sizeof(Sequence)) : p.dense;
  u32 queries = own.queries, keys = own.keys;
  if (first_query >= queries) return;
  // In registers, these would crowd out the sums.
  __shared__ u64 starts[PARTS], row_strides[PARTS];
  UNROLLED(part, PARTS) {
    u32 which = part == KEYS ? head / p.key_sharers : part == VALUES ? head / p.value_sharers : head;
    u64 offset = own.offsets[part] + entry * p.strides[part] + which * own.head_strides[part];
    u64 start = p.firsts[part] + offset * (part == BIASES ? 4 : sizeof(typename T::Bits));
    if (threadIdx.x == 0) starts[part] = start, row_strides[part] = own.row_strides[part];
  }
  __syncthreads();
  auto four = [](const float* first, float (&values)[4]) {
    float4 all = *reinterpret_cast<const float4*>(first);
    values[0] = all.x, values[1] = all.y, values[2] = all.z, values[3] = all.w;
  };

  u32 down = threadIdx.x / 16 * 4, across_tile = threadIdx.x % 16 * 4;
  bool has_queries = first_query + down < queries;
  float peaks[4], sums[4] = {}, results[4][BANDS][4] = {};
  UNROLLED(i, 4) peaks[i] = -INFINITE;
  u32 seen = p.is_causal ? min(keys, first_query + TILE) : keys;
#pragma unroll 1
  for (u32 first_key = 0; first_key < seen; first_key += TILE) {
    float scores[4][4] = {};
#pragma unroll 1
    for (u32 first = 0; first < p.depth; first += CHUNK) {
      __syncthreads();
      u32 feature = threadIdx.x % CHUNK;
#pragma unroll 4
      for (u32 row = threadIdx.x / CHUNK; row < TILE; row += THREADS / CHUNK) {
        UNROLLED(part, 2) {
          u32 at = (part == QUERIES ? first_query : first_key) + row;
          bool is_there = at < (part == QUERIES ? queries : seen) && first + feature < p.depth;
          staged[(part * CHUNK + feature) * PITCH + row] =
              is_there ? read<T>(starts[part], at * row_strides[part] + first + feature) : 0;
        }
      }
      __syncthreads();
      u32 count = has_queries && first_key + across_tile < seen ? min(CHUNK, p.depth - first) : 0;
#pragma unroll 8
      for (u32 at = 0; at < count; ++at) {
        float query[4], key[4];
        four(&staged[at * PITCH + down], query), four(&staged[(CHUNK + at) * PITCH + across_tile], key);
        UNROLLED(i, 4) UNROLLED(j, 4) scores[i][j] += query[i] * key[j];
      }
    }

    UNROLLED(i, 4) {
      u32 query = first_query + down + i;
      float peak = peaks[i];
      UNROLLED(j, 4) {
        u32 key = first_key + across_tile + j;
        bool is_seen = query < queries && key < keys && !(p.is_causal && key > query);
        float bias = is_seen && p.firsts[BIASES] ? read<Single>(starts[BIASES], query * row_strides[BIASES] + key) : 0;
        scores[i][j] = is_seen ? scores[i][j] * float(p.scale) + bias : -INFINITE;
        peak = fmax(peak, scores[i][j]);
      }
      // A NaN is passed over here, and reaches the result through the sum.
      UNROLLED(bit, 4) peak = fmax(peak, partners(peak, 1 << bit));
      float base = peak == -INFINITE ? 0 : peak, decay = exp(peaks[i] - base);
      peaks[i] = peak, sums[i] *= decay;
      UNROLLED(band, BANDS) UNROLLED(j, 4) results[i][band][j] *= decay;
      UNROLLED(j, 4) sums[i] += scores[i][j] = exp(scores[i][j] - base);
    }
    UNROLLED(j, 4) {
      float4 column = {scores[0][j], scores[1][j], scores[2][j], scores[3][j]};
      *reinterpret_cast<float4*>(&weights[(across_tile + j) * PITCH + down]) = column;
    }

#pragma unroll 1
    for (u32 first = 0; first < min(TILE, seen - first_key); first += CHUNK) {
      u32 count = min(CHUNK, seen - first_key - first);
      __syncthreads();
#pragma unroll 4
      for (u32 at = threadIdx.x; at < count * TILE * BANDS; at += THREADS) {
        u32 key = first_key + first + at / (TILE * BANDS), column = first_column + at % (TILE * BANDS);
        staged[at] = column < p.width ? read<T>(starts[VALUES], key * row_strides[VALUES] + column) : 0;
      }
      __syncthreads();
      count = has_queries && first_column + across_tile < p.width ? count : 0;
#pragma unroll 4
      for (u32 at = 0; at < count; ++at) {
        float weight[4], value[4];
        four(&weights[(first + at) * PITCH + down], weight);
        UNROLLED(band, BANDS) {
          four(&staged[(at * BANDS + band) * TILE + across_tile], value);
          UNROLLED(i, 4) UNROLLED(j, 4) results[i][band][j] += weight[i] * value[j];
        }
      }
    }
  }

  UNROLLED(i, 4) {
    // A query that sees no key gets zeros.
    float sum = across(16, SUM, sums[i]), share = sum == 0 ? 0 : 1 / sum;
    u32 query = first_query + down + i;
    u64 row = starts[RESULTS] + query * row_strides[RESULTS] * sizeof(typename T::Bits);
    UNROLLED(band, BANDS) {
      Four<T> out(0, 0, 0, 0);
      UNROLLED(j, 4) out.at[j] = results[i][band][j] * share;
      out.put(row, first_column + band * TILE + across_tile, query < queries ? p.width : 0);
    }
  }
}

template <class T>
DEVICE void attend_narrow(const Attention& p) { attend<T, 1>(p); }

template <class T>
DEVICE void attend_wide(const Attention& p) { attend<T, 2>(p); }

FOR_NARROW_LANES(attend_64, Attention, attend_narrow)
FOR_NARROW_LANES(attend_128, Attention, attend_wide)
