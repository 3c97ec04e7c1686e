//! One thread's part of a product, in blocks that stay in its caches.

use std::mem::MaybeUninit;
use std::ops::Range;

use aten_geometry::plan::CopyPlan;
use c10_core::Strided;

use super::factors::{Elements, Matrix, Product, Right};
use super::tile::{ROWS, Tile};
use crate::copy::raw::{self, Dst, Src};
use crate::number::Number;
use crate::reduction::dots;
use crate::vector::vectorized;
use crate::{Function, Lane};

/// The most columns of a block. With its depth, it takes a quarter of a megabyte.
pub(super) const STRIP: usize = 128;
const DEPTH: usize = 512;
/// With so few rows, the right factor is not worth packing.
const FEW_ROWS: usize = ROWS;

/// Memory for packed panels, which starts on a cache line.
#[derive(Default)]
pub(crate) struct Scratch(Vec<Line>);

#[derive(Clone, Copy)]
#[repr(align(64))]
struct Line(#[expect(dead_code, reason = "it is room")] [u8; 64]);

thread_local! {
    /// A thread keeps the little that blocks need, since new memory would have to be cleared.
    static KEPT: std::cell::Cell<Scratch> = std::cell::Cell::default();
}

impl Scratch {
    pub fn with_kept<R>(work: impl FnOnce(&mut Self) -> R) -> R {
        let mut scratch = KEPT.try_with(std::cell::Cell::take).unwrap_or_default();
        let result = work(&mut scratch);
        _ = KEPT.try_with(|kept| kept.set(scratch));
        result
    }

    /// `count` elements with any values.
    pub fn room<T: Lane>(&mut self, count: usize) -> &mut [T] {
        let lines = count.saturating_mul(size_of::<T>()).div_ceil(size_of::<Line>());
        self.0.resize(self.0.len().max(lines), Line([0; 64]));
        // SAFETY: the lines are initialised and aligned, have room, and any bytes are a `T`.
        unsafe { std::slice::from_raw_parts_mut(self.0.as_mut_ptr().cast(), count) }
    }

    /// `matrix` as [`Right::Packed`] has it.
    pub fn packed<T: Lane>(&mut self, matrix: Matrix<'_, T>) -> &[T] {
        let ([depth, columns], panel) = (matrix.sizes, T::kernels().panel);
        let (whole, rest) = (columns / panel, columns % panel);
        let room =
            self.room::<T>(columns.div_ceil(panel).saturating_mul(panel).saturating_mul(depth));
        // What lies beside the last columns is multiplied too, and a subnormal number there would
        // be slow.
        room[whole * panel * depth..].fill(T::ZERO);
        let [down, across] = matrix.strides;
        for (first, count, width) in
            [(0, whole, panel), (whole, 1, rest)].into_iter().filter(|it| it.1 * it.2 * depth > 0)
        {
            let layout = |strides: [usize; 3]| {
                Strided::new(
                    &[count, depth, width].map(|it| it as i64),
                    &strides.map(|it| it as i64),
                    (first * strides[0]) as i64,
                )
            };
            let plan = layout([depth * panel, panel, 1])
                .and_then(|to| CopyPlan::new(&to, &layout([panel * across, down, across])?));
            let (dst, src) = (
                Dst::new(room.as_mut_ptr().cast(), T::DTYPE),
                Src::new(matrix.data.as_ptr().cast(), T::DTYPE),
            );
            // SAFETY: the layouts are parts of the room and of the matrix, which are apart.
            unsafe { raw::copy_on_this_thread(&plan.expect("both lie in slices"), dst, src) };
        }
        room
    }

    /// Rows `depth` of some panels of narrow elements.
    fn widened<T: Lane, S: Number>(
        &mut self,
        elements: &[S],
        full_depth: usize,
        panels: Range<usize>,
        depth: Range<usize>,
    ) -> &[T] {
        let width = T::kernels().panel;
        let room = self.room::<T>(panels.len() * depth.len() * width);
        for (panel, room) in panels.zip(room.chunks_exact_mut((depth.len() * width).max(1))) {
            let narrow = &elements[(panel * full_depth + depth.start) * width..][..room.len()];
            vectorized!({
                room.iter_mut().zip(narrow).for_each(
                    #[inline(always)]
                    |(wide, it)| *wide = it.cast(),
                )
            },);
        }
        room
    }
}

/// Where the right factor's part of a block is.
#[derive(Clone, Copy)]
struct Panels {
    /// Which of a set's kernels reads it.
    kind: usize,
    first: *const u8,
    /// In bytes.
    between: usize,
    /// In elements.
    stride: usize,
    /// How many bytes further on the next block's panels are.
    next: usize,
    /// The bytes in a row of one of those, or 0 if they need no fetching.
    row_bytes: usize,
}

/// Writes `rows` and `columns` of `product`. The columns start at a panel's edge.
///
/// # Safety
/// `out` is the place of the product's first element. The caller alone has those rows, which are
/// `stride` apart, in those columns.
///
/// # Panics
/// An operand does not have them, or the factors differ in depth.
pub(crate) unsafe fn write<T: Lane>(
    product: &Product<'_, T>,
    (rows, columns): (Range<usize>, Range<usize>),
    (out, stride): (*mut T, usize),
    scratch: &mut Scratch,
) {
    let (Product { left, right, bias, addend, activation }, kernels) = (product, T::kernels());
    let covers = |it: &Matrix<'_, T>| {
        rows.end <= it.sizes[0] && columns.end <= it.sizes[1] && it.strides[1] <= 1
    };
    assert!(rows.end <= left.rows && columns.start % kernels.panel == 0);
    assert!(bias.iter().all(covers) && addend.iter().all(|it| covers(it) && it.has_dense_rows()));
    match *right {
        Right::Plain(it) => assert!(it.sizes[0] == left.depth() && columns.end <= it.sizes[1]),
        Right::Packed(it, depth) => assert!(
            left.depth() <= depth
                && columns.end.next_multiple_of(kernels.panel).saturating_mul(depth) <= it.raw().2
        ),
    }
    let activation = activation.filter(|&it| it != Function::Relu).and_then(T::tile);
    if let (Right::Plain(right), [0], None, None) =
        (right, left.offsets, addend, product.activation)
        && left.rows <= FEW_ROWS
        && right.strides[0] == 1
        && right.sizes[0] > 1
    {
        // SAFETY: the caller has these elements.
        return unsafe { write_dots(product, right.transposed(), (rows, columns), (out, stride)) };
    }

    // A block of the depth is some whole runs, or a part of one.
    let (runs, parts) = ((DEPTH / left.run.max(1)).max(1), left.run.div_ceil(DEPTH).max(1));
    let (runs, part) =
        (left.offsets.len().div_ceil(left.offsets.len().div_ceil(runs)), left.run.div_ceil(parts));
    // Few rows use each weight so little that they go through the panels just as those lie in memory.
    let is_bound_by_memory = matches!(right, Right::Packed(..)) && left.rows <= 4 * ROWS;
    let step = if is_bound_by_memory { kernels.panel } else { STRIP };
    for strip in columns.clone().step_by(step).map(|start| start..columns.end.min(start + step)) {
        let mut done = 0;
        for (offsets, skip) in left
            .offsets
            .chunks(runs)
            .flat_map(|offsets| (0..parts).map(move |it| (offsets, it * part)))
        {
            let run = part.min(left.run - skip);
            let depth = done..done + offsets.len() * run;
            let (is_first, is_last) = (done == 0, depth.end == left.depth());
            let panels = panels_of(right, left.rows, depth.clone(), strip.clone(), scratch);
            let multiply = kernels.multiply[panels.kind].expect("only `f32` has narrow factors");
            done = depth.end;

            // Rows are shared evenly, since a tile of one or two would wait for its own sums.
            let count = rows.len().div_ceil(ROWS);
            let (least, longer) = (rows.len() / count.max(1), rows.len() % count.max(1));
            // A few tiles fetch the next block between them, so that memory is busy while they
            // compute. Asking for one line many times would stall.
            let pace = if is_bound_by_memory {
                panels.row_bytes.div_ceil(count.max(1)).min(64)
            } else {
                64
            };
            for index in 0..count {
                let (row, height) = (
                    rows.start + index * least + index.min(longer),
                    least + usize::from(index < longer),
                );
                let starts = std::array::from_fn(|it| {
                    left.data.as_ptr().wrapping_add(left.start(row + it.min(height - 1)) + skip)
                });
                for (number, column) in strip.clone().step_by(kernels.panel).enumerate() {
                    let at = |it: Matrix<'_, T>| {
                        (
                            it.data
                                .as_ptr()
                                .wrapping_add(row * it.strides[0] + column * it.strides[1]),
                            it.strides,
                        )
                    };
                    let (out, right) = (
                        out.wrapping_add(row * stride + column),
                        panels.first.wrapping_add(number * panels.between),
                    );
                    let absent = (std::ptr::null(), [0; 2]);
                    let (start, start_strides) = if is_first {
                        bias.map_or(absent, at)
                    } else {
                        (out.cast_const(), [stride, 1])
                    };
                    let (addend, [addend_stride, _]) =
                        addend.filter(|_| is_last).map_or(absent, at);
                    // Each panel has other tiles for that.
                    let turn = (index + number * count.div_ceil(STRIP / kernels.panel)) % count;
                    let is_scout = turn * pace < panels.row_bytes;
                    let tile = Tile {
                        left: starts,
                        offsets,
                        run,
                        right,
                        right_stride: panels.stride,
                        columns: kernels.panel.min(strip.end - column),
                        start,
                        start_strides,
                        addend,
                        addend_stride,
                        rectifies: is_last && product.activation == Some(Function::Relu),
                        out,
                        out_stride: stride,
                        ahead: right.wrapping_add(if is_scout {
                            panels.next + turn * depth.len() * pace
                        } else {
                            512
                        }),
                        pace: if is_scout { pace } else { 64 },
                    };
                    // SAFETY: the assertions above cover what the tile reads, and the caller what
                    // it writes.
                    unsafe { multiply(&tile, height) };
                }
                let Some(activate) = activation.filter(|_| is_last) else { continue };
                for out in
                    (row..row + height).map(|row| out.wrapping_add(row * stride + strip.start))
                {
                    let mut results = [MaybeUninit::uninit(); STRIP];
                    // SAFETY: the tiles have just written these elements, and `activate` fills its
                    // slice.
                    unsafe {
                        activate(
                            &mut results[..strip.len()],
                            &[std::slice::from_raw_parts(out, strip.len())],
                        );
                        out.copy_from_nonoverlapping(results.as_ptr().cast(), strip.len());
                    }
                }
            }
        }
    }
}

fn panels_of<T: Lane>(
    right: &Right<'_, T>,
    rows: usize,
    depth: Range<usize>,
    strip: Range<usize>,
    scratch: &mut Scratch,
) -> Panels {
    let kernels = T::kernels();
    let (width, size, count) = (kernels.panel, size_of::<T>(), depth.len());
    let in_scratch = |packed: &[T]| Panels {
        kind: 0,
        first: packed.as_ptr().cast(),
        between: count * width * size,
        stride: width,
        next: 0,
        row_bytes: 0,
    };
    let numbers = strip.start / width..strip.end.div_ceil(width);
    match *right {
        Right::Plain(matrix) => {
            let block = matrix.rows(depth).columns(strip.clone());
            let is_near = rows <= FEW_ROWS || block.strides[0] <= width;
            match block.strides[1] == 1 && strip.len().is_multiple_of(kernels.lanes) && is_near {
                true => Panels {
                    kind: 0,
                    first: block.data.as_ptr().cast(),
                    between: width * size,
                    stride: block.strides[0],
                    next: 0,
                    row_bytes: 0,
                },
                false => in_scratch(scratch.packed(block)),
            }
        }
        Right::Packed(Elements::BFloat16(narrow), full) if rows > 4 * ROWS => {
            in_scratch(scratch.widened(narrow, full, numbers, depth))
        }
        Right::Packed(Elements::Half(narrow), full) if rows > 4 * ROWS => {
            in_scratch(scratch.widened(narrow, full, numbers, depth))
        }
        Right::Packed(elements, full) => {
            let (kind, first, _, size) = elements.raw();
            let (between, above) = (full * width * size, depth.start * width * size);
            let next = if depth.end < full {
                count * width * size
            } else {
                numbers.len() * between - above
            };
            Panels {
                kind,
                first: first.wrapping_add(numbers.start * between + above),
                between,
                stride: width,
                next,
                row_bytes: width * size,
            }
        }
    }
}

/// For few rows, and a right factor whose columns are the dense rows of `turned`.
///
/// # Safety
/// As [`write`].
unsafe fn write_dots<T: Lane>(
    product: &Product<'_, T>,
    turned: Matrix<'_, T>,
    (rows, columns): (Range<usize>, Range<usize>),
    (out, stride): (*mut T, usize),
) {
    let left = &product.left;
    vectorized!({
        for first in columns.clone().step_by(4) {
            let others = [0, 1, 2, 3].map(
                #[inline(always)]
                |it| turned.row((first + it).min(columns.end - 1)),
            );
            for row in rows.clone() {
                let sums = dots(&left.data[left.start(row)..][..left.run], others);
                for (column, sum) in (first..columns.end).zip(sums) {
                    let bias = product.bias.map_or(T::ZERO, |it| {
                        it.data[row * it.strides[0] + column * it.strides[1]]
                    });
                    // SAFETY: the element is among the caller's.
                    unsafe { out.add(row * stride + column).write(sum.plus(bias)) };
                }
            }
        }
    },);
}
