//! Launches of `kernels/segments.cu`: a whole pack, pad, unpad or concatenation at once.

use aten_geometry::plan::{Dim, IndexWidth, Segment, SegmentPlan};
use c10_core::{Error, ErrorKind, Result, ensure};

use super::kernel::{Conversion, Family, ITEMS_PER_BLOCK, check_blocks, launch};
use super::parameters::{Index, Loop, Piece, Segments};
use super::staging::Scratch;
use super::units::{self, Dims, WIDEST, alignment, group_size};
use super::{Buffer, check_cast, pattern};
use crate::Stream;

/// Runs a segment plan in one launch, with casts where dtypes differ. `value` is the bytes of the
/// element that fills; it is ignored if the plan has no fill.
///
/// # Safety
/// See the [module](super).
///
/// # Errors
/// The plan has another number of sources, a dtype differs and cannot be cast, `value` has another
/// length than an element, memory is short, or the driver fails.
pub unsafe fn copy_segments(
    plan: &SegmentPlan,
    dst: Buffer,
    sources: &[Buffer],
    value: &[u8],
    stream: &Stream,
) -> Result<()> {
    let (given, expected) = (sources.len(), plan.src_extents().len());
    ensure!(given == expected, InvalidArgument, "got {given} sources for a plan of {expected}");
    sources.iter().try_for_each(|src| check_cast(dst.dtype, src.dtype))?;
    let pattern = if plan.has_fill() { pattern(value, dst.dtype)? } else { [0; _] };
    if plan.numel() == 0 {
        return Ok(());
    }
    let job = Job { plan, dst, sources, pattern };
    let (item, moves) = (dst.item_size(), sources.iter().all(|src| src.dtype == dst.dtype));
    let unit = if moves { job.widest_unit() } else { item };
    let conversion = if moves { Conversion::moving(unit) } else { Conversion::Any };
    let count = (plan.numel() as u64).saturating_mul(item) / unit;
    let src_item = sources.iter().map(|src| src.dtype.item_size()).max().unwrap_or(1);
    let width = plan.index_width(dst.dtype.item_size(), src_item);
    // SAFETY: the caller vouches for the memory, and the unit suits all of it.
    unsafe {
        if width == IndexWidth::Bits32 && count <= i32::MAX as u64 {
            job.launch::<u32>(conversion, unit, count, stream)
        } else {
            job.launch::<u64>(conversion, unit, count, stream)
        }
    }
}

struct Job<'a> {
    plan: &'a SegmentPlan,
    dst: Buffer,
    sources: &'a [Buffer],
    pattern: [u8; 16],
}

impl Job<'_> {
    /// Each segment, with its source unless it is a fill, and its loops.
    fn segments(&self) -> impl Iterator<Item = (&Segment, Option<Buffer>, Dims)> {
        let mut start = 0;
        self.plan.segments().iter().enumerate().map(move |(index, segment)| {
            let src = self.sources.get(segment.source as usize).copied();
            let size = segment.end - std::mem::replace(&mut start, segment.end);
            let run = [Dim { size, dst_stride: 1, src_stride: src.is_some().into() }];
            let dims = if segment.first_dim == Segment::RUN { &run } else { self.plan.dims(index) };
            (segment, src, Dims::from_slice(dims))
        })
    }

    fn widest_unit(&self) -> u64 {
        alignment(self.segments().fold(0, |bits, (segment, src, dims)| {
            bits | self.dst.at(segment.dst_offset)
                | src.map_or(0, |src| src.at(segment.src_offset))
                | (group_size(&dims, src.is_some().into()) * self.dst.item_size())
        }))
    }

    /// # Safety
    /// The kernel may access all of the plan, which is `count` aligned units of `unit` bytes.
    unsafe fn launch<I: Index>(
        &self,
        conversion: Conversion,
        unit: u64,
        count: u64,
        stream: &Stream,
    ) -> Result<()> {
        let blocks = check_blocks(count.div_ceil(ITEMS_PER_BLOCK))?;
        let table = self.table::<I>(unit, count)?;
        // The parts go in order of alignment: the pattern, the pieces, the starts and the loops.
        let pieces = WIDEST as usize;
        let starts = pieces + size_of_val(&table.pieces[..]);
        let loops = starts + size_of_val(&table.starts[..]);
        let bytes = loops + size_of_val(&table.loops[..]);
        let scratch = Scratch::new(bytes, stream)?;
        let base = scratch.address();
        // SAFETY: the parts are aligned, and add up to `bytes`.
        scratch.upload(bytes, |to| unsafe {
            to.cast::<[u8; 16]>().write(self.pattern);
            for (at, piece) in table.pieces.iter().enumerate() {
                let src = if piece.src == PATTERN { base } else { piece.src };
                to.add(pieces).cast::<Piece>().add(at).write(Piece { src, ..*piece });
            }
            to.add(starts).cast::<I>().copy_from(table.starts.as_ptr(), table.starts.len());
            to.add(loops).cast::<Loop<I>>().copy_from(table.loops.as_ptr(), table.loops.len());
        })?;
        let parameters = Segments {
            starts: base + starts as u64,
            pieces: base + pieces as u64,
            loops: base + loops as u64,
            piece_count: table.pieces.len() as u64,
            count,
            dst_type: self.dst.dtype.into(),
        };
        // SAFETY: the caller vouches for the buffers, and the table is ordered on this stream.
        unsafe { launch::<I, _>((Family::Segments, conversion), blocks, &parameters, stream) }
    }

    fn table<I: Index>(&self, unit: u64, count: u64) -> Result<Table<I>> {
        let out_of_memory = |cause| {
            Error::new(ErrorKind::OutOfMemory, "no memory for the list of segments")
                .with_source(cause)
        };
        // All runs share two loops, which are long enough for any: one to fill, and one to copy.
        let run = |src_stride| Loop::new(&Dim { size: count as i64, dst_stride: 1, src_stride });
        let mut table = Table { starts: vec![], pieces: vec![], loops: vec![run(0), run(1)] };
        table.starts.try_reserve_exact(self.plan.segments().len()).map_err(out_of_memory)?;
        table.pieces.try_reserve_exact(self.plan.segments().len()).map_err(out_of_memory)?;
        let (mut start, mut latest) = (0, Dims::new());
        for (segment, src, dims) in self.segments() {
            let dims = units::recount(&dims, self.dst.item_size(), unit);
            table.starts.push(I::truncate(start));
            start += units::count(&dims);
            let rank = dims.len();
            let first_loop = match dims[..] {
                [] => 0,
                [Dim { dst_stride: 1, src_stride: step @ (0 | 1), .. }] => step as usize,
                _ => {
                    if dims != latest {
                        table.loops.try_reserve(rank).map_err(out_of_memory)?;
                        table.loops.extend(dims.iter().map(Loop::new));
                        latest = dims;
                    }
                    table.loops.len() - rank
                }
            };
            table.pieces.push(Piece {
                dst: self.dst.at(segment.dst_offset),
                src: src.map_or(PATTERN, |src| src.at(segment.src_offset)),
                first_loop: first_loop as u32,
                rank: rank as u32,
                src_type: src.unwrap_or(self.dst).dtype.into(),
            });
        }
        let limit = u32::MAX as usize;
        ensure!(table.loops.len() <= limit, Overflow, "a launch is limited to {limit} loops");
        Ok(table)
    }
}

/// The source of a fill, until the table has an address.
const PATTERN: u64 = 0;

struct Table<I> {
    starts: Vec<I>,
    pieces: Vec<Piece>,
    loops: Vec<Loop<I>>,
}
