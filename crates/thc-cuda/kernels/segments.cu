// Many copies and fills in one launch. Items are numbered through all the pieces, so blocks get
// equal shares however uneven the pieces are.
#include "cast.cuh"
#include "convert.cuh"
#include "index.cuh"

// A fill is a piece whose source is a pattern in the table.
struct alignas(16) Piece {
  u64 dst, src;
  u32 first_loop, rank;
  ElementType src_type;
};

template <class Index>
struct Segments {
  // Three tables: the number of each piece's first item as an `Index`, the pieces, their loops.
  u64 starts, pieces, loops;
  u64 piece_count, count;
  ElementType dst_type;

  DEVICE Index start(Index piece) const { return load<Index>(starts + u64(piece) * sizeof(Index)); }

  // The piece that holds an item, which is known to be from `first` to `last`.
  DEVICE Index find(Index number, Index first, Index last) const {
#pragma unroll 1
    while (first < last) {
      Index middle = (first + last + 1) / 2;
      if (start(middle) <= number) first = middle;
      else last = middle - 1;
    }
    return first;
  }
};

template <class T>
struct MoveUnit {
  typedef T Value;

  static DEVICE Value read(const Piece& piece, u64 at, ElementType) {
    return load<T>(piece.src + at * sizeof(T));
  }
  static DEVICE u32 size(ElementType) { return sizeof(T); }
  static DEVICE void write(u64 address, Value value, ElementType) { store(address, value); }
};

struct CastUnit {
  typedef Bits Value;

  static DEVICE Value read(const Piece& piece, u64 at, ElementType to) {
    return cast(piece.src_type.read(piece.src, at), piece.src_type.dtype, to.dtype);
  }
  static DEVICE u32 size(ElementType to) { return to.size; }
  static DEVICE void write(u64 address, Value value, ElementType to) {
    to.write(address, 0, value);
  }
};

template <class Unit, class Index>
DEVICE void segments(const Segments<Index>& p) {
  Index count = p.count;
  if (item_number<Index>(0) >= count) return;
  // The whole block makes the same two searches, which leave few pieces for each item's own.
  Index block_start = Index(blockIdx.x) * ITEMS_PER_BLOCK;
  Index first = p.find(block_start, 0, p.piece_count - 1);
  Index limit = Index(p.piece_count) - first < ITEMS_PER_BLOCK ? Index(p.piece_count)
                                                              : first + ITEMS_PER_BLOCK;
  Index last = p.find(block_start + ITEMS_PER_BLOCK - 1, first, limit - 1);

  u64 address[ITEMS_PER_THREAD];
  typename Unit::Value value[ITEMS_PER_THREAD];
#pragma unroll
  for (u32 item = 0; item < ITEMS_PER_THREAD; ++item) {
    Index number = item_number<Index>(item);
    if (number >= count) continue;
    first = p.find(number, first, last);
    number -= p.start(first);
    Piece piece = load<Piece>(p.pieces + u64(first) * sizeof(Piece));
    Position<Index> position = {};
#pragma unroll 1
    for (u32 at = piece.first_loop; at < piece.first_loop + piece.rank; ++at) {
      load<Loop<Index>>(p.loops + u64(at) * sizeof(Loop<Index>)).advance(position, number);
    }
    address[item] = piece.dst + u64(position.dst) * Unit::size(p.dst_type);
    value[item] = Unit::read(piece, position.src, p.dst_type);
  }
#pragma unroll
  for (u32 item = 0; item < ITEMS_PER_THREAD; ++item) {
    if (item_number<Index>(item) < count) Unit::write(address[item], value[item], p.dst_type);
  }
}

KERNEL_PAIR(segments_move1, Segments, segments<MoveUnit<u8>>)
KERNEL_PAIR(segments_move2, Segments, segments<MoveUnit<u16>>)
KERNEL_PAIR(segments_move4, Segments, segments<MoveUnit<u32>>)
KERNEL_PAIR(segments_move8, Segments, segments<MoveUnit<u64>>)
KERNEL_PAIR(segments_move16, Segments, segments<MoveUnit<u128>>)
KERNEL_PAIR(segments_cast, Segments, segments<CastUnit>)
