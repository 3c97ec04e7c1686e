//! Moving ragged data, as lists of segments that any back end can run.
//!
//! Every plan follows the offsets and strides on both sides, whatever they are, and allocates
//! nothing for each component. Besides the errors that it lists, each function fails if a position
//! overflows or memory is short.

use aten_geometry::plan::{SegmentPlan, SegmentPlanBuilder};
use aten_geometry::{MemoryFormat, layout};
use c10_core::{MAX_RANK, ensure};
use smallvec::SmallVec;

use crate::layout::Component;
use crate::matrix::room_for;
use crate::{NestedLayout, Result, Strided};

/// Where padding goes, in each dimension of a component.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[allow(clippy::exhaustive_enums, reason = "there are no other cases")]
pub enum PadSide {
    /// After the elements.
    #[default]
    Right,
    /// Before the elements, as decoder-only models want their prompts.
    Left,
}

/// Copies source number `i`, whose layout is the `i`th of `sources`, to component `i` of `dst`.
///
/// # Errors
/// The number of sources or their sizes are not those of `dst`.
pub fn pack<'a>(
    dst: &NestedLayout,
    sources: impl ExactSizeIterator<Item = &'a Strided>,
) -> Result<SegmentPlan> {
    let count = sources.len();
    ensure!(
        count == dst.count(),
        Shape,
        "{count} tensors cannot be packed into a nested tensor of sizes {dst}"
    );
    let mut plan = SegmentPlan::builder(count, count)?;
    for (index, (to, from)) in dst.rows_of_matrices().zip(sources).enumerate() {
        let (sizes, given) = (to.sizes, from.sizes());
        ensure!(
            sizes == given,
            Shape,
            "input {index} has sizes {given:?}, and its component of the destination {sizes:?}"
        );
        plan.copy(index, sizes, (to.strides, to.offset), (from.strides(), from.offset()))?;
    }
    Ok(plan.finish())
}

/// Copies each component of `src`, which is source 0, to the same component of `dst`.
///
/// # Errors
/// The sizes differ.
pub fn copy(dst: &NestedLayout, src: &NestedLayout) -> Result<SegmentPlan> {
    ensure!(dst.has_same_sizes(src), Shape, "the components of {src} and {dst} differ in sizes");
    if dst.is_contiguous() && src.is_contiguous() {
        let mut plan = SegmentPlan::builder(1, 1)?;
        plan.copy_run(0, dst.numel(), 0, 0)?;
        return Ok(plan.finish());
    }
    let mut plan = SegmentPlan::builder(1, dst.count())?;
    for (to, from) in dst.rows_of_matrices().zip(src.rows_of_matrices()) {
        plan.copy(0, to.sizes, (to.strides, to.offset), (from.strides, from.offset))?;
    }
    Ok(plan.finish())
}

/// The packed layout of all the components of `sources`, and the plan that copies them there.
///
/// # Errors
/// The components differ in rank.
pub fn cat(sources: &[&NestedLayout]) -> Result<(NestedLayout, SegmentPlan)> {
    let filled = || sources.iter().enumerate().filter(|(_, source)| source.count() > 0);
    let rank = filled().next().map_or(1, |(_, first)| first.rank());
    let count = sources.iter().fold(0usize, |sum, source| sum.saturating_add(source.count()));
    let mut sizes = room_for(count, rank - 1)?;
    for (index, source) in filled() {
        let own = source.rank();
        ensure!(
            own == rank,
            Shape,
            "input {index} has rank {own}, and those before it rank {rank}"
        );
        sizes.extend_from_slice(source.sizes());
    }
    let packed = NestedLayout::packed(count, rank - 1, sizes)?;
    let (mut plan, mut first) = (SegmentPlan::builder(sources.len(), sources.len())?, 0);
    for (index, source) in filled() {
        if source.is_contiguous() {
            plan.copy_run(index, source.numel(), packed.offsets()[first], 0)?;
        } else {
            for (place, from) in (first..).zip(source.rows_of_matrices()) {
                let to = packed.row(place);
                plan.copy(index, to.sizes, (to.strides, to.offset), (from.strides, from.offset))?;
            }
        }
        first += source.count();
    }
    Ok((packed, plan.finish()))
}

/// Fills every component of `dst`, and nothing between them.
///
/// # Errors
/// Memory is short.
pub fn fill(dst: &NestedLayout) -> Result<SegmentPlan> {
    let mut plan = SegmentPlan::builder(0, if dst.is_contiguous() { 1 } else { dst.count() })?;
    if dst.is_contiguous() {
        plan.fill_run(dst.numel(), 0)?;
    } else {
        dst.rows_of_matrices().try_for_each(|to| plan.fill(to.sizes, (to.strides, to.offset)))?;
    }
    Ok(plan.finish())
}

/// Copies component `i` of `src`, which is source 0, into a corner of `dst[i]`, and fills the rest
/// of `dst`. Each element of `dst` is written once.
///
/// # Errors
/// `dst` has another rank, or is smaller than [`NestedLayout::padded_sizes`] in some dimension.
#[doc(alias = "to_padded_tensor")]
pub fn pad(dst: &Strided, src: &NestedLayout, side: PadSide) -> Result<SegmentPlan> {
    let frame = Frame::new(dst, src, src.rank(), side)?;
    let mut plan = SegmentPlan::builder(1, 2 * src.count() + 1)?;
    if let Some(width) = frame.row_width(src)? {
        // Both the elements and the padding of each component are one run.
        let room = frame.sizes[0] * width;
        for (index, (length, &from)) in src.lengths().zip(src.offsets()).enumerate() {
            let (start, used) = (frame.start(index), length * width);
            if side == PadSide::Left {
                plan.fill_run(room - used, start)?;
                plan.copy_run(0, used, start + (room - used), from)?;
            } else {
                plan.copy_run(0, used, start, from)?;
                plan.fill_run(room - used, start + used)?;
            }
        }
    } else {
        for (index, component) in src.rows_of_matrices().enumerate() {
            frame.place(&mut plan, index, component)?;
        }
    }
    frame.finish(plan, src.count())
}

/// Marks what [`pad`] copies: those entries of `dst` get the one element of source 0, and the
/// others are filled. `dst` stands for the leading dimensions of the padded tensor, usually two.
///
/// # Errors
/// `dst` is a scalar, has more dimensions than `src`, or is too small in one.
pub fn mask(dst: &Strided, src: &NestedLayout, side: PadSide) -> Result<SegmentPlan> {
    let frame = Frame::new(dst, src, dst.rank().clamp(1, src.rank()), side)?;
    let rank = frame.sizes.len();
    let mut plan = SegmentPlan::builder(1, 2 * src.count() + 1)?;
    for (index, Component { sizes, .. }) in src.rows_of_matrices().enumerate() {
        let marks = Component { sizes: &sizes[..rank], strides: &[0; MAX_RANK][..rank], offset: 0 };
        frame.place(&mut plan, index, marks)?;
    }
    frame.finish(plan, src.count())
}

/// Undoes [`pad`]: copies a corner of `src[i]`, in source 0, to component `i` of `dst`.
///
/// # Errors
/// `src` has another rank or number of components, or is too small for some component.
#[doc(alias = "_nested_from_padded")]
pub fn unpad(dst: &NestedLayout, src: &Strided, side: PadSide) -> Result<SegmentPlan> {
    let frame = Frame::new(src, dst, dst.rank(), side)?;
    let padded = src.sizes();
    ensure!(
        padded[0] == dst.count() as i64,
        Shape,
        "sizes {padded:?} have more entries than {dst}"
    );
    let mut plan = SegmentPlan::builder(1, dst.count())?;
    if dst.numel() == 0 {
        return Ok(plan.finish());
    }
    let width = frame.row_width(dst)?;
    for (index, to) in dst.rows_of_matrices().enumerate().filter(|(_, to)| !to.sizes.contains(&0)) {
        let from = frame.corner(index, to.sizes);
        match width {
            Some(width) => plan.copy_run(0, to.sizes[0] * width, to.offset, from)?,
            None => plan.copy(0, to.sizes, (to.strides, to.offset), (frame.strides, from))?,
        }
    }
    Ok(plan.finish())
}

/// A padded layout, as a series of equal slots. If it has elements, their positions fit an `i64`.
struct Frame<'a> {
    padded: &'a Strided,
    /// Those of one slot.
    sizes: &'a [i64],
    strides: &'a [i64],
    step: i64,
    side: PadSide,
}

impl<'a> Frame<'a> {
    /// Checks that `padded` has `rank` dimensions, which hold the leading ones of `nested`.
    fn new(padded: &'a Strided, nested: &NestedLayout, rank: usize, side: PadSide) -> Result<Self> {
        let (sizes, strides) = (padded.sizes(), padded.strides());
        ensure!(
            sizes.len() == rank && sizes.iter().zip(&*nested.padded_sizes()).all(|(a, b)| a >= b),
            Shape,
            "padded sizes {sizes:?} do not hold a nested tensor of sizes {nested}; they need \
             rank {rank}, and at least {:?}",
            &nested.padded_sizes()[..rank]
        );
        padded.storage_length()?;
        Ok(Self { padded, sizes: &sizes[1..], strides: &strides[1..], step: strides[0], side })
    }

    /// The number of elements in a row, if whole rows are contiguous on both sides.
    fn row_width(&self, nested: &NestedLayout) -> Result<Option<i64>> {
        if self.sizes.is_empty()
            || self.padded.numel() == 0
            || !layout::is_contiguous(self.sizes, self.strides, MemoryFormat::Contiguous)?
        {
            return Ok(None);
        }
        for (dim, &size) in (2..).zip(&self.sizes[1..]) {
            if nested.opt_size(dim)? != Some(size) {
                return Ok(None);
            }
        }
        let is_row_major = nested.is_contiguous()
            || nested.rows_of_matrices().all(|component| component.strides == self.strides);
        Ok(is_row_major.then(|| self.sizes[1..].iter().product()))
    }

    #[inline]
    fn start(&self, index: usize) -> i64 {
        self.padded.offset() + index as i64 * self.step
    }

    /// Where a component that is not empty starts.
    #[inline]
    fn corner(&self, index: usize, sizes: &[i64]) -> i64 {
        let margins = self.sizes.iter().zip(sizes).zip(self.strides);
        match self.side {
            PadSide::Right => self.start(index),
            PadSide::Left => margins
                .fold(self.start(index), |at, ((room, size), step)| at + (room - size) * step),
        }
    }

    /// Writes all of slot `index`. Segments are added in rising order of their first positions.
    fn place(&self, plan: &mut SegmentPlanBuilder, index: usize, from: Component) -> Result<()> {
        if self.padded.numel() == 0 {
            return Ok(());
        }
        if from.sizes.contains(&0) {
            return plan.fill(self.sizes, (self.strides, self.start(index)));
        }
        // The margin of a dimension spans the component in those before it, and the slot in those
        // after it.
        let rank = self.sizes.len();
        let mut margin = SmallVec::<[i64; 16]>::from_slice(self.sizes);
        let mut corner = self.start(index);
        if self.side == PadSide::Left {
            for dim in 0..rank {
                margin[dim] = self.sizes[dim] - from.sizes[dim];
                plan.fill(&margin, (self.strides, corner))?;
                corner += margin[dim] * self.strides[dim];
                margin[dim] = from.sizes[dim];
            }
        }
        plan.copy(0, from.sizes, (self.strides, corner), (from.strides, from.offset))?;
        if self.side == PadSide::Right {
            margin.copy_from_slice(from.sizes);
            for dim in (0..rank).rev().filter(|&dim| from.sizes[dim] < self.sizes[dim]) {
                margin[dim] = self.sizes[dim] - from.sizes[dim];
                plan.fill(&margin, (self.strides, corner + from.sizes[dim] * self.strides[dim]))?;
                margin[dim] = self.sizes[dim];
            }
        }
        Ok(())
    }

    /// Fills the slots from number `used` on.
    fn finish(&self, mut plan: SegmentPlanBuilder, used: usize) -> Result<SegmentPlan> {
        let spare = self.padded.sizes()[0] - used as i64;
        if spare > 0 && self.padded.numel() > 0 {
            let sizes = [&[spare], self.sizes].concat();
            plan.fill(&sizes, (self.padded.strides(), self.start(used)))?;
        }
        Ok(plan.finish())
    }
}
