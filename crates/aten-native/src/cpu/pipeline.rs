//! Moving one tile: gather it, cast it, and write it out, through buffers on the stack.
//!
//! Each step is left out where it is not needed, and the last one writes to the destination.

use std::cell::Cell;
use std::mem::MaybeUninit;

use c10_core::ScalarType;
use smallvec::SmallVec;

use super::arch::{LINE, prefetch};
use super::axes::{self, Axes, Axis, Cursor, Offsets, Widths};
use super::kernels::{self, Block, BlockFn, KernelSet, Lookahead, Stream};
use super::pass::{Pass, split_block};

/// The most bytes in a tile, in the widest dtype that it passes through.
pub(super) const MAX_TILE_BYTES: usize = 32 << 10;
/// Shorter rows are gathered before they are cast, or the vector loop would hardly run.
const MIN_CAST_ROW: usize = 32;

/// The kernels that take one dtype to another.
#[derive(Clone, Copy)]
pub(super) struct Conversion {
    pub kernels: &'static dyn KernelSet,
    pub widths: Widths,
    /// Up to two casts, each with the width of its result.
    casts: [Option<(BlockFn, usize)>; 2],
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
#[repr(align(64))]
pub(super) struct Buffers([[MaybeUninit<u8>; MAX_TILE_BYTES]; 2]);

impl Buffers {
    #[inline(always)]
    pub fn new() -> Self {
        Self([[MaybeUninit::uninit(); MAX_TILE_BYTES]; 2])
    }
}

/// The steps for tiles of one shape.
pub(super) struct Pipeline {
    passes: SmallVec<[Pass; 2]>,
    writer: Option<Writer>,
}

impl Pipeline {
    /// `tile` holds at most [`MAX_TILE_BYTES`]. It will `stream` only if it has contiguous rows
    /// in the destination.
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

        if !conversion.casts() && !stream {
            passes.push(Pass::moves(kernels, &between(None, None), widths.src));
            return Self { passes, writer: None };
        }
        let least = if conversion.casts() { MIN_CAST_ROW } else { usize::MAX };
        if !is_rows(between(src, None), Widths::same(widths.src), least) {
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
        if !stream && held.is_some() {
            passes.push(Pass::moves(kernels, &between(None, held), widths.dst));
        }
        let writer = stream.then(|| Writer::new(conversion, tile, between(None, held)));
        Self { passes, writer }
    }

    /// Moves the tile at `at`. If it streams, it also fetches the source of the `next`.
    ///
    /// # Safety
    /// The tile's elements are valid to read and to write, as for a kernel. If it streams, a
    /// fence follows.
    #[inline]
    pub unsafe fn run(&self, at: Cursor, next: (&Self, Cursor), buffers: &mut Buffers) {
        let mut src = at.src;
        let buffers = buffers.0.each_mut().map(|buffer| buffer.as_mut_ptr().cast::<u8>());
        for (index, pass) in self.passes.iter().enumerate() {
            let is_last = index + 1 == self.passes.len() && self.writer.is_none();
            let dst = if is_last { at.dst } else { buffers[index % 2] };
            // SAFETY: the tile fits a buffer, and a pass reads only what the one before wrote.
            unsafe { pass.run(Cursor { dst, src }) };
            src = dst;
        }
        if let Some(writer) = &self.writer {
            let lines = next.0.writer.as_ref().map_or(&[][..], |next| &next.src_lines);
            // SAFETY: as above.
            unsafe { writer.run(Cursor { dst: at.dst, src }, lines, next.1) };
        }
    }
}

/// The step that streams a tile to the destination.
struct Writer {
    kernel: unsafe fn(&Stream),
    axes: Axes,
    width: usize,
    dst_lines: usize,
    /// An offset in each line that the tile reads from the source.
    src_lines: Offsets,
}

impl Writer {
    fn new(conversion: &Conversion, tile: &[Axis], axes: Axes) -> Self {
        let widths = conversion.widths;
        let mut reads: Axes = tile.iter().copied().filter(|axis| axis.src > 0).collect();
        reads.sort_unstable_by_key(|axis| axis.src);
        // Axes that leave gaps of less than a line make up one run.
        let (mut run, mut joined) = (widths.src, 0);
        while let Some(axis) = reads.get(joined).filter(|axis| axis.src < run + LINE) {
            run += (axis.size - 1) * axis.src;
            joined += 1;
        }
        let starts = axes::offsets(reads[joined..].iter().map(|axis| (axis.size, axis.src)));
        let within_run = || (0..run - 1).step_by(LINE).chain([run - 1]);
        Self {
            kernel: conversion.kernels.streamer(),
            axes,
            width: widths.dst,
            dst_lines: (axes::numel(tile) * widths.dst).div_ceil(LINE),
            src_lines: starts
                .iter()
                .flat_map(|start| within_run().map(move |at| start + at))
                .collect(),
        }
    }

    unsafe fn run(&self, at: Cursor, next_lines: &[usize], next: Cursor) {
        let ahead = Lookahead {
            src: next.src,
            lines: Cell::new(next_lines),
            rate: next_lines.len().div_ceil(self.dst_lines),
            dst_step: next.dst.addr().wrapping_sub(at.dst.addr()),
        };
        let (inner, outer, rest) = split_block(&self.axes, Widths::same(self.width));
        axes::for_each(rest, at, &mut |at| {
            // SAFETY: the caller vouches for the tile.
            unsafe { (self.kernel)(&Stream { block: Block { at, inner, outer }, ahead: &ahead }) }
        });
        for &line in &next_lines[next_lines.len() - ahead.lines.get().len()..] {
            prefetch(next.src.wrapping_add(line));
        }
    }
}
