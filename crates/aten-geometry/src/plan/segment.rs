//! The plan of many copies and fills into one destination: pack, pad, unpad, cat and stack.

use c10_core::{MAX_RANK, ensure, list};

use super::copy::{fill_dims, pair_dims};
use super::dim::{Loops, extent, too_large};
use super::{Dim, IndexWidth};
use crate::Result;

const FEW_LOOPS: usize = 256;

/// One copy or fill of a [`SegmentPlan`], laid out so that a device can read it as it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
#[allow(clippy::exhaustive_structs, reason = "devices read it as it is")]
pub struct Segment {
    /// The position of the first element in the destination.
    pub dst_offset: i64,
    /// The position of the first element in the source, or 0 for a fill.
    pub src_offset: i64,
    /// The number of elements in this segment and all before it. No segment is empty.
    pub end: i64,
    /// The number of the source, or [`FILL`](Self::FILL).
    pub source: u32,
    /// [`RUN`](Self::RUN), or where this segment's loops start in [`SegmentPlan::dim_table`].
    /// They go on, innermost first, until their sizes multiply to its number of elements.
    pub first_dim: u32,
}

impl Segment {
    /// The `source` of a segment that is filled with the plan's one value.
    pub const FILL: u32 = u32::MAX;
    /// The `first_dim` of a segment that is contiguous on both sides, and so needs no loops.
    pub const RUN: u32 = u32::MAX;
}

/// Copies from numbered sources, and fills with one value, into one destination.
///
/// A segment costs 32 bytes. Elements are numbered through all segments, so that work can be
/// split anywhere, however uneven the segments are.
///
/// ```
/// use aten_geometry::plan::SegmentPlan;
///
/// // Pad rows of 2 and 3 elements, which lie packed in source 0, to 3 each.
/// let mut plan = SegmentPlan::builder(1, 3)?;
/// plan.copy_run(0, 2, 0, 0)?;
/// plan.fill_run(1, 2)?;
/// plan.copy_run(0, 3, 3, 2)?;
/// let plan = plan.finish();
/// assert_eq!((plan.numel(), plan.dst_extent(), plan.src_extents()), (6, 6, &[5][..]));
/// # Ok::<(), aten_geometry::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SegmentPlan {
    segments: Vec<Segment>,
    dims: Vec<Dim>,
    src_extents: Vec<i64>,
    dst_extent: i64,
    numel: i64,
    has_fill: bool,
    has_distinct_writes: bool,
}

impl SegmentPlan {
    /// Starts a plan that reads `sources` sources, with room for `capacity` segments.
    ///
    /// # Errors
    /// There are 2³² − 1 sources or more, or memory is short.
    pub fn builder(sources: usize, capacity: usize) -> Result<SegmentPlanBuilder> {
        let limit = Segment::FILL as usize;
        ensure!(sources < limit, Overflow, "{sources} sources are not below the limit of {limit}");
        let plan = Self {
            segments: list::with_capacity(capacity)?,
            dims: Vec::new(),
            src_extents: list::filled(sources, 0)?,
            dst_extent: 0,
            numel: 0,
            has_fill: false,
            has_distinct_writes: true,
        };
        Ok(SegmentPlanBuilder { plan, loops: Loops::empty(), last_dims: 0, last_len: 0 })
    }

    /// The segments, in the order in which they were added.
    #[inline]
    pub fn segments(&self) -> &[Segment] {
        &self.segments
    }

    /// The loops of all segments that have some.
    #[inline]
    pub fn dim_table(&self) -> &[Dim] {
        &self.dims
    }

    /// The loops of the segment at `index`, innermost first. A run has none, and nor has an index
    /// that is out of range.
    #[inline]
    pub fn dims(&self, index: usize) -> &[Dim] {
        let Some(segment) = self.segments.get(index).filter(|s| s.first_dim != Segment::RUN) else {
            return &[];
        };
        let numel = segment.end - index.checked_sub(1).map_or(0, |i| self.segments[i].end);
        let dims = &self.dims[segment.first_dim as usize..];
        let (mut rank, mut product) = (0, 1);
        while product < numel {
            product *= dims[rank].size;
            rank += 1;
        }
        &dims[..rank]
    }

    /// The number of elements to write.
    #[inline]
    pub fn numel(&self) -> i64 {
        self.numel
    }

    /// One more than the last position written, or 0 if there is none.
    #[inline]
    pub fn dst_extent(&self) -> i64 {
        self.dst_extent
    }

    /// For each source, one more than the last position read, or 0 if there is none.
    #[inline]
    pub fn src_extents(&self) -> &[i64] {
        &self.src_extents
    }

    /// Whether any segment is a fill.
    #[inline]
    pub fn has_fill(&self) -> bool {
        self.has_fill
    }

    /// Whether a quick test proves that no position is written twice: each segment starts past
    /// the last position of those before it. Segments that interleave fail it, distinct or not.
    #[inline]
    pub fn has_distinct_writes(&self) -> bool {
        self.has_distinct_writes
    }

    /// The width that counts the elements, and the bytes from the start of any buffer.
    /// `src_item_size` is the largest of the sources'.
    pub fn index_width(&self, dst_item_size: usize, src_item_size: usize) -> IndexWidth {
        let src_extent = self.src_extents.iter().copied().max().unwrap_or(0);
        IndexWidth::of(self.numel, [(self.dst_extent, dst_item_size), (src_extent, src_item_size)])
    }
}

/// Collects the segments of a [`SegmentPlan`]. It drops empty ones, and joins adjacent runs.
#[derive(Clone, Debug)]
pub struct SegmentPlanBuilder {
    plan: SegmentPlan,
    /// The loops of the segment being added, kept here so that a high rank allocates once.
    loops: Loops,
    /// Where the latest loops start in the table.
    last_dims: usize,
    /// The number of elements in the latest segment.
    last_len: i64,
}

impl SegmentPlanBuilder {
    /// Adds a strided copy from source number `source`.
    ///
    /// # Errors
    /// The source is unknown, the slices differ in length, a number is negative, a position
    /// overflows, or memory is short.
    pub fn copy(
        &mut self,
        source: usize,
        sizes: &[i64],
        (dst_strides, dst_offset): (&[i64], i64),
        (src_strides, src_offset): (&[i64], i64),
    ) -> Result<()> {
        let source = self.check_source(source)?;
        check_dims(sizes, dst_strides)?;
        check_dims(sizes, src_strides)?;
        self.loops.assign(pair_dims(sizes, dst_strides, src_strides))?;
        self.push_loops(source, dst_offset, src_offset)
    }

    /// Adds a copy of `len` consecutive elements from source number `source`.
    ///
    /// # Errors
    /// As [`copy`](Self::copy).
    #[inline]
    pub fn copy_run(
        &mut self,
        source: usize,
        len: i64,
        dst_offset: i64,
        src_offset: i64,
    ) -> Result<()> {
        self.push_run(self.check_source(source)?, len, dst_offset, src_offset)
    }

    /// Adds a strided fill.
    ///
    /// # Errors
    /// As [`copy`](Self::copy).
    pub fn fill(&mut self, sizes: &[i64], (dst_strides, dst_offset): (&[i64], i64)) -> Result<()> {
        check_dims(sizes, dst_strides)?;
        self.loops.assign(fill_dims(sizes, dst_strides))?;
        self.push_loops(Segment::FILL, dst_offset, 0)
    }

    /// Adds a fill of `len` consecutive elements.
    ///
    /// # Errors
    /// As [`copy`](Self::copy).
    #[inline]
    pub fn fill_run(&mut self, len: i64, dst_offset: i64) -> Result<()> {
        self.push_run(Segment::FILL, len, dst_offset, 0)
    }

    /// The finished plan.
    pub fn finish(self) -> SegmentPlan {
        self.plan
    }

    #[inline]
    fn check_source(&self, source: usize) -> Result<u32> {
        let count = self.plan.src_extents.len();
        ensure!(source < count, OutOfRange, "source {source} is not among the plan's {count}");
        Ok(source as u32)
    }

    #[inline(always)]
    fn push_run(&mut self, source: u32, len: i64, dst_offset: i64, src_offset: i64) -> Result<()> {
        check_run(len, dst_offset, src_offset)?;
        if len == 0 {
            return Ok(());
        }
        let end = self.plan.numel.checked_add(len).ok_or_else(too_large)?;
        let segment = Segment { dst_offset, src_offset, end, source, first_dim: Segment::RUN };
        let (dst_extent, src_extent) = (extent(dst_offset, len)?, extent(src_offset, len)?);
        match self.plan.segments.last_mut() {
            Some(last)
                if (last.source, last.first_dim) == (source, Segment::RUN)
                    && last.dst_offset + self.last_len == dst_offset
                    && (source == Segment::FILL
                        || last.src_offset + self.last_len == src_offset) =>
            {
                last.end = end;
                self.last_len += len;
            }
            _ => {
                list::push(&mut self.plan.segments, segment)?;
                self.last_len = len;
            }
        }
        self.record(&segment, dst_extent, src_extent);
        Ok(())
    }

    fn push_loops(&mut self, source: u32, dst_offset: i64, src_offset: i64) -> Result<()> {
        let Loops { ref dims, numel, dst_span, src_span } = self.loops;
        let unit = (1, i64::from(source != Segment::FILL));
        if dims.len() <= 1 && dims.iter().all(|dim| (dim.dst_stride, dim.src_stride) == unit) {
            return self.push_run(source, numel, dst_offset, src_offset);
        }
        check_run(numel, dst_offset, src_offset)?;
        let end = self.plan.numel.checked_add(numel).ok_or_else(too_large)?;
        let (dst_extent, src_extent) =
            (extent(dst_offset, dst_span)?, extent(src_offset, src_span)?);
        list::reserve(&mut self.plan.segments, 1)?;
        let table = &mut self.plan.dims;
        if table[self.last_dims..] != dims[..] {
            let limit = Segment::RUN as usize;
            ensure!(table.len() < limit, Overflow, "a plan is limited to {limit} loops");
            // Once the loops prove to vary, one step makes room for those of all further segments.
            let is_full = table.len() > FEW_LOOPS && table.capacity() - table.len() < dims.len();
            let to_come = self.plan.segments.capacity() - self.plan.segments.len();
            list::reserve(table, dims.len() * if is_full { to_come } else { 1 })?;
            self.last_dims = table.len();
            table.extend_from_slice(dims);
        }
        let first_dim = self.last_dims as u32;
        let segment = Segment { dst_offset, src_offset, end, source, first_dim };
        self.plan.segments.push(segment);
        self.plan.has_distinct_writes &= self.loops.has_distinct_writes();
        self.record(&segment, dst_extent, src_extent);
        Ok(())
    }

    #[inline(always)]
    fn record(&mut self, segment: &Segment, dst_extent: i64, src_extent: i64) {
        let plan = &mut self.plan;
        plan.numel = segment.end;
        plan.has_distinct_writes &= segment.dst_offset >= plan.dst_extent;
        plan.dst_extent = plan.dst_extent.max(dst_extent);
        match plan.src_extents.get_mut(segment.source as usize) {
            Some(known) => *known = src_extent.max(*known),
            None => plan.has_fill = true,
        }
    }
}

#[inline]
fn check_run(len: i64, dst_offset: i64, src_offset: i64) -> Result<()> {
    ensure!(
        (len | dst_offset | src_offset) >= 0,
        InvalidArgument,
        "a segment has length {len} and offsets {dst_offset} and {src_offset}; none may be negative"
    );
    Ok(())
}

#[inline]
fn check_dims(sizes: &[i64], strides: &[i64]) -> Result<()> {
    let rank = sizes.len();
    ensure!(rank <= MAX_RANK, Shape, "rank {rank} is above the limit of {MAX_RANK}");
    ensure!(
        rank == strides.len() && sizes.iter().zip(strides).all(|(size, stride)| size | stride >= 0),
        Shape,
        "sizes {sizes:?} and strides {strides:?} must be of one length, and not negative"
    );
    Ok(())
}
