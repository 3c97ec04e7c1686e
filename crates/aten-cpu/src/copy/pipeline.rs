//! Moving one tile: gather it, cast it, and write it out, through buffers on the stack.
//!
//! Each step is left out where it is not needed, and the last one writes to the destination.

use std::cell::Cell;
use std::mem::MaybeUninit;
use std::ptr;

use c10_core::ScalarType;
use smallvec::SmallVec;

use super::arch::LINE;
use super::axes::{self, Axes, Axis, Cursor, Widths};
use super::kernels::{self, Block, BlockFn, KernelSet, Stream, Tails};
use super::lookahead::{Lookahead, source_lines};
use super::pass::{Pass, split_block};

/// The most bytes in a tile, in the widest dtype that it passes through.
pub(super) const MAX_TILE_BYTES: usize = 16 << 10;
/// The 256ths of the next tile that the passes fetch if there is little to write. The more there
/// is, the more is left to the writer.
const EARLY_SHARE: usize = 170;
/// Shorter rows are gathered before they are cast, or the vector loop would hardly run.
const MIN_CAST_ROW: usize = 32;

/// The kernels that take one dtype to another.
#[derive(Clone, Copy)]
pub(super) struct Conversion {
    pub kernels: &'static dyn KernelSet,
    pub widths: Widths,
    /// Up to two casts, each with the width of its result.
    pub casts: [Option<(BlockFn, usize)>; 2],
}

impl Conversion {
    /// # Panics
    /// The dtypes differ and are not both castable.
    #[inline]
    pub fn new(kernels: &'static dyn KernelSet, to: ScalarType, from: ScalarType) -> Self {
        let cast = |to: ScalarType, from| Some((kernels.caster(to, from)?, to.item_size()));
        let casts = if to == from {
            [None, None]
        } else if let direct @ Some(_) = cast(to, from) {
            [direct, None]
        } else {
            let hub = kernels::hub(to, from);
            [cast(hub, from), cast(to, hub)]
                .map(|cast| Some(cast.expect("the dtypes are castable")))
        };
        Self { kernels, widths: Widths { dst: to.item_size(), src: from.item_size() }, casts }
    }

    /// Whether the dtypes differ.
    #[inline]
    pub fn casts(&self) -> bool {
        self.casts[0].is_some()
    }

    /// The bytes in the widest element on the way.
    pub fn widest(&self) -> usize {
        self.casts.iter().flatten().fold(self.widths.src, |widest, cast| widest.max(cast.1))
    }

    /// The one kernel that does the whole job on blocks of this shape, if there is one.
    #[inline]
    pub fn kernel(&self, inner: Axis, outer: Axis) -> Option<BlockFn> {
        match self.casts {
            [None, _] => Some(self.kernels.mover(self.widths.dst, inner, outer)),
            [Some((cast, _)), None] if inner == self.widths.run(inner.size) => Some(cast),
            _ => None,
        }
    }

    /// The one pass that does the whole job, if there is one.
    pub fn pass(&self, axes: &[Axis]) -> Option<Pass> {
        if !self.casts() {
            return Some(Pass::moves(self.kernels, axes, self.widths.dst));
        }
        let (inner, outer, _) = split_block(axes, self.widths);
        let cast = self.kernel(inner, outer)?;
        (inner.size >= MIN_CAST_ROW || outer.size == 1)
            .then(|| Pass::blocks(cast, axes, self.widths))
    }
}

/// Room for a tile before and after a step.
#[derive(Clone, Copy)]
pub(super) struct Buffers([*mut u8; 2]);

#[repr(C, align(64))]
struct Buffer {
    /// A streaming kernel reads up to a line before a row.
    margin: [u8; LINE],
    tile: MaybeUninit<[u8; MAX_TILE_BYTES]>,
}

impl Buffers {
    /// Lends buffers on the stack to `work`.
    #[inline(always)]
    pub fn with(work: impl FnOnce(Self)) {
        let mut buffers = MaybeUninit::<[Buffer; 2]>::uninit();
        work(Self([0, 1].map(|index| {
            // SAFETY: both places lie within the array.
            unsafe {
                let buffer = buffers.as_mut_ptr().cast::<Buffer>().add(index);
                (&raw mut (*buffer).margin).write([0; LINE]);
                (&raw mut (*buffer).tile).cast()
            }
        })))
    }
}

/// The steps for tiles of one shape.
pub(super) struct Pipeline {
    passes: SmallVec<[Pass; 2]>,
    writer: Option<Writer>,
    numel: usize,
    /// What the tile before fetches for this one.
    src_lines: Vec<usize>,
    /// The 256ths of the next tile to fetch during the passes. The writer fetches the rest.
    early_share: usize,
}

impl Pipeline {
    /// `tile` holds at most [`MAX_TILE_BYTES`]. It can `stream` only if it has contiguous rows
    /// to write.
    pub fn new(conversion: &Conversion, tile: &[Axis], stream: bool) -> Self {
        let Conversion { kernels, widths, casts } = *conversion;
        assert!(axes::numel(tile) * conversion.widest() <= MAX_TILE_BYTES);
        // The tile's loops between buffers with these widths, or the real memory for `None`.
        let between = |dst: Option<usize>, src: Option<usize>| {
            let mut inner = 1;
            axes::merged(tile.iter().map(|axis| {
                let step = |width: Option<usize>, real| width.map_or(real, |width| width * inner);
                let steps = Axis { dst: step(dst, axis.dst), src: step(src, axis.src), ..*axis };
                inner *= axis.size;
                steps
            }))
        };
        let is_rows = |axes: Axes, widths: Widths, least: usize| {
            let (inner, outer, _) = split_block(&axes, widths);
            inner == widths.run(inner.size) && (inner.size >= least || outer.size == 1)
        };
        let (dst, src) = (Some(widths.dst), Some(widths.src));
        let stream = stream && is_rows(between(None, dst), Widths::same(widths.dst), 1);
        let mut passes = SmallVec::new();
        // The width of the elements in the buffer that holds the tile, once one does.
        let mut held = None;

        let least = if conversion.casts() { MIN_CAST_ROW } else { usize::MAX };
        let is_staged = conversion.casts() || stream || crowds_a_set(kernels, tile);
        if is_staged && !is_rows(between(src, None), Widths::same(widths.src), least) {
            passes.push(Pass::moves(kernels, &between(src, None), widths.src));
            held = src;
        }
        let casts_into_place =
            !stream && is_rows(between(None, dst), Widths::same(widths.dst), MIN_CAST_ROW);
        for (index, &(cast, width)) in casts.iter().flatten().enumerate() {
            let is_last = casts.get(index + 1).is_none_or(Option::is_none);
            let target = (!is_last || !casts_into_place).then_some(width);
            let widths = Widths { dst: width, src: held.unwrap_or(widths.src) };
            passes.push(Pass::blocks(cast, &between(target, held), widths));
            held = target;
        }
        if !stream && (held.is_some() || passes.is_empty()) {
            passes.push(Pass::moves(kernels, &between(None, held), widths.dst));
        }
        let writer = stream.then(|| Writer {
            kernel: kernels.streamer(),
            axes: between(None, held),
            width: widths.dst,
        });
        let early_share = if passes.is_empty() {
            0
        } else {
            EARLY_SHARE * widths.src / (widths.src + widths.dst)
        };
        let src_lines = if stream { source_lines(tile, widths.src) } else { Vec::new() };
        Self { passes, writer, numel: axes::numel(tile), src_lines, early_share }
    }

    /// Moves the tile at `at`, and fetches the source of the `next`.
    ///
    /// # Safety
    /// The tile's elements are valid to read and to write, as for a kernel. If it streams,
    /// `tails` are flushed later, and a fence follows.
    #[inline]
    pub unsafe fn run(
        &self,
        at: Cursor,
        (next, next_at): (&Self, Cursor),
        buffers: Buffers,
        tails: Option<&mut Tails>,
    ) {
        let (mut early, late) =
            next.src_lines.split_at(next.src_lines.len() * self.early_share / 256);

        let mut src = at.src;
        for (index, pass) in self.passes.iter().enumerate() {
            let is_last = index + 1 == self.passes.len() && self.writer.is_none();
            let dst = if is_last { at.dst } else { buffers.0[index % 2] };
            // The first pass waits for the second-level cache, and so takes the longest.
            let count =
                if index + 1 == self.passes.len() { early.len() } else { early.len() * 2 / 3 };
            let ahead = Lookahead::new(
                next_at.src,
                early.split_off(..count).unwrap_or_default(),
                self.numel,
            );
            // SAFETY: the tile fits a buffer, and a pass reads only what the one before wrote.
            unsafe { pass.run(Cursor { dst, src }, ahead) };
            src = dst;
        }
        let Some(Writer { kernel, ref axes, width }) = self.writer else { return };
        let ahead = &Cell::new(Lookahead::new(next_at.src, late, self.numel * width));
        let tails =
            tails.filter(|_| !self.passes.is_empty()).map_or(ptr::null_mut(), ptr::from_mut);
        let dst_step = next_at.dst.addr().wrapping_sub(at.dst.addr());
        let ((inner, outer, rest), mut first_row) = (split_block(axes, Widths::same(width)), 0);
        axes::for_each(rest, Cursor { src, ..at }, &mut |at| {
            let block = Block { at, inner, outer };
            // SAFETY: the block is a part of the tile, whose places are valid. A buffer holds its
            // rows back to back, after its margin.
            unsafe { kernel(&Stream { block, ahead, tails, first_row, dst_step }) };
            first_row += outer.size;
        });
    }
}

/// The step that streams a tile to the destination.
struct Writer {
    kernel: unsafe fn(&Stream),
    axes: Axes,
    width: usize,
}

/// Whether the copy transposes into rows that fall on only a few sets of the cache. Such rows
/// would evict each other half written, so they are put together in a buffer.
pub(super) fn crowds_a_set(kernels: &dyn KernelSet, axes: &[Axis]) -> bool {
    // The narrower the stores, the longer a line must stay.
    let period = LINE * kernels.vector_bytes();
    let crowds = |axis: &Axis| axis.size > 8 && axis.dst.is_multiple_of(period);
    axes.iter().skip(1).any(|axis| axis.src < axes[0].src && crowds(axis))
}
