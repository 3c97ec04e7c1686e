// Batches of matrix transposes, through a tile in shared memory, so that both sides coalesce.
//
// A row of the matrix is contiguous in the source, and a column in the destination. Either may be
// made of several loops, so that a permutation of many short dimensions still fills its tiles.
#include "convert.cuh"
#include "index.cuh"

template <class Index>
struct Transpose {
  u64 dst, src, columns, rows;
  // The loops that number the columns come first, then those of the rows, then the batch.
  u32 first_row_loop, first_batch_loop, rank;
  // Bit 0 if the source can be read in packs, bit 1 if the destination can be written in packs.
  u32 packed;
  Divider<Index> tiles_across, tiles_down;
  Loops<Index> loops;
};

// The tile's side and the packs' lengths, which `src/launch/transpose.rs` has too.
template <class Conversion>
struct Tile {
  typedef typename Conversion::Src Src;
  typedef typename Conversion::Dst Dst;
  static constexpr u32 SIDE = sizeof(Dst) == 8 ? 32 : 64;
  static constexpr u32 SRC_PACK = 16 / sizeof(Src), DST_PACK = 16 / sizeof(Dst);

  // One word more than a row, so that a column is spread over the banks.
  Dst elements[SIDE][SIDE + (sizeof(Dst) < 4 ? 4 / sizeof(Dst) : 1)];
  u64 row_address[SIDE], column_address[SIDE];

  template <class Unit, u32 N>
  DEVICE void read(u32 rows, u32 columns) {
    constexpr u32 ACROSS = SIDE / N, DOWN = THREADS / ACROSS, PASSES = SIDE / DOWN;
    u32 column = threadIdx.x % ACROSS * N, first_row = threadIdx.x / ACROSS;
    if (column >= columns) return;
    // Loading the last row again costs less than a branch between the loads.
    Unit units[PASSES];
#pragma unroll
    for (u32 pass = 0; pass < PASSES; ++pass) {
      u32 row = first_row + pass * DOWN;
      units[pass] = load<Unit>(row_address[row < rows ? row : rows - 1] + column * sizeof(Src));
    }
#pragma unroll
    for (u32 pass = 0; pass < PASSES; ++pass) {
      Dst* to = &elements[first_row + pass * DOWN][column];
      if constexpr (N == 1) {
        *to = Conversion::apply(units[pass]);
      } else {
#pragma unroll
        for (u32 i = 0; i < N; ++i) to[i] = Conversion::apply(units[pass].get(i));
      }
    }
  }

  template <class Unit, u32 N>
  DEVICE void write(u32 rows, u32 columns) const {
    constexpr u32 DOWN = SIDE / N, ACROSS = THREADS / DOWN;
    u32 row = threadIdx.x % DOWN * N;
    if (row >= rows) return;
#pragma unroll 1
    for (u32 column = threadIdx.x / DOWN; column < columns; column += ACROSS) {
      Unit unit = {};
      if constexpr (N == 1) {
        unit = elements[row][column];
      } else {
#pragma unroll
        for (u32 i = 0; i < N; ++i) unit.put(i, elements[row + i][column]);
      }
      store(column_address[column] + row * sizeof(Dst), unit);
    }
  }
};

template <class Conversion, class Index>
DEVICE void transpose(const Transpose<Index>& p) {
  typedef Tile<Conversion> T;
  typedef typename T::Src Src;
  typedef typename T::Dst Dst;
  __shared__ T tile;

  Index batch = blockIdx.x;
  Index left = p.tiles_across.split(batch) * T::SIDE;
  Index top = p.tiles_down.split(batch) * T::SIDE;
  u32 columns = Index(p.columns) - left < T::SIDE ? Index(p.columns) - left : T::SIDE;
  u32 rows = Index(p.rows) - top < T::SIDE ? Index(p.rows) - top : T::SIDE;

  // One thread finds where each row starts, and one where each column does.
  if (threadIdx.x < 2 * T::SIDE) {
    u32 line = threadIdx.x % T::SIDE;
    Position<Index> start = {top, left};
    p.loops.advance(start, batch, p.first_batch_loop, p.rank);
    if (threadIdx.x < T::SIDE) {
      p.loops.advance(start, top + line, p.first_row_loop, p.first_batch_loop);
      tile.row_address[line] = p.src + u64(start.src) * sizeof(Src);
    } else {
      p.loops.advance(start, left + line, 0, p.first_row_loop);
      tile.column_address[line] = p.dst + u64(start.dst) * sizeof(Dst);
    }
  }
  __syncthreads();
  if (p.packed & 1) tile.template read<Pack<Src, T::SRC_PACK>, T::SRC_PACK>(rows, columns);
  else tile.template read<Src, 1>(rows, columns);
  __syncthreads();
  if (p.packed & 2) tile.template write<Pack<Dst, T::DST_PACK>, T::DST_PACK>(rows, columns);
  else tile.template write<Dst, 1>(rows, columns);
}

KERNEL_PAIR(transpose_move1, Transpose, transpose<Move<u8>>)
KERNEL_PAIR(transpose_move2, Transpose, transpose<Move<u16>>)
KERNEL_PAIR(transpose_move4, Transpose, transpose<Move<u32>>)
KERNEL_PAIR(transpose_move8, Transpose, transpose<Move<u64>>)
KERNEL_PAIR(transpose_f32_bf16, Transpose, transpose<F32ToBf16>)
KERNEL_PAIR(transpose_f32_f16, Transpose, transpose<F32ToF16>)
KERNEL_PAIR(transpose_bf16_f32, Transpose, transpose<Bf16ToF32>)
KERNEL_PAIR(transpose_f16_f32, Transpose, transpose<F16ToF32>)
KERNEL_PAIR(transpose_u8_f32, Transpose, transpose<U8ToF32>)
