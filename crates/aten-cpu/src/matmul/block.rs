//! One thread's part of a product, in blocks that stay in its caches.

use std::ops::Range;

use c10_core::Element;

use super::dots::{COLUMNS, Dots};
use super::factors::{Elements, Matrix, Product, Right, with_right};
use super::scratch::Scratch;
use super::tile::{Ahead, ROWS, STREAMS, Tile};
use crate::copy::arch::LINE;
use crate::number::Number;
use crate::{Activation, Lane};

/// The most columns of a block. With its depth, it takes a quarter of a megabyte.
pub(super) const STRIP: usize = 128;
const DEPTH: usize = 512;
/// With so few rows, the right factor is not worth packing.
const FEW_ROWS: usize = ROWS;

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
    part: (Range<usize>, Range<usize>),
    out: (*mut T, usize),
    scratch: &mut Scratch,
) {
    // SAFETY: the caller has that part of `out`.
    unsafe { write_before(product, None, part, out, scratch) }
}

/// [`write`], which at its end fetches the packed factor that is `following`, and not what lies
/// after its own.
///
/// # Safety
/// As [`write`].
pub(crate) unsafe fn write_before<T: Lane>(
    product: &Product<'_, T>,
    following: Option<Elements<'_, T>>,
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
    with_right!(
        *right,
        |it, _| assert!(it.sizes[0] == left.depth() && columns.end <= it.sizes[1]),
        |it, depth| assert!(
            left.depth() <= depth
                && columns.end.next_multiple_of(kernels.panel).saturating_mul(depth) <= it.raw().2
        )
    );
    let bounds = activation.and_then(Activation::bounds);
    let activation = activation.filter(|_| bounds.is_none());
    if product.is_by_dots() {
        // SAFETY: the caller has these elements.
        return unsafe {
            with_right!(
                *right,
                |it, kind| write_dots(
                    product,
                    (it.transposed(), kind),
                    (rows, columns),
                    (out, stride)
                ),
                |_, _| ()
            )
        };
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
            let mut panels = panels_of(right, left.rows, depth.clone(), strip.clone(), scratch);
            if let Some(following) = following.filter(|_| is_last && strip.end == columns.end) {
                panels.next = following.raw().1.addr().wrapping_sub(panels.first.addr());
            }
            let multiply =
                kernels.multiply[panels.kind].expect("only `f32` has narrow factors").tile;
            done = depth.end;

            // Rows are shared evenly, since a tile of one or two would wait for its own sums.
            let count = rows.len().div_ceil(ROWS);
            let (least, longer) = (rows.len() / count.max(1), rows.len() % count.max(1));
            // Divisions are slow beside a shallow tile, so none is left for each.
            let across = strip.len().div_ceil(kernels.panel);
            let turns_apart = count.div_ceil(STRIP / kernels.panel);
            let ahead = panels.ahead::<T>(kernels.lanes, count, depth.len(), is_bound_by_memory);
            for index in 0..count {
                let mut turn = index;
                let (row, height) = (
                    rows.start + index * least + index.min(longer),
                    least + usize::from(index < longer),
                );
                let starts = std::array::from_fn(|it| {
                    left.data.as_ptr().wrapping_add(left.start(row + it.min(height - 1)) + skip)
                });
                for number in 0..across {
                    let column = strip.start + number * kernels.panel;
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
                        bounds: bounds.filter(|_| is_last),
                        out,
                        out_stride: stride,
                        ahead: ahead(right, turn),
                    };
                    // Each panel has other tiles that fetch.
                    turn += turns_apart;
                    turn -= if turn < count { 0 } else { count };
                    // SAFETY: the assertions above cover what the tile reads, and the caller what
                    // it writes.
                    unsafe { multiply(&tile, height) };
                }
                let Some(activation) = activation.filter(|_| is_last) else { continue };
                let (lines, len) = if strip.len() == stride {
                    (1, height * stride)
                } else {
                    (height, strip.len())
                };
                for out in
                    (row..row + lines).map(|row| out.wrapping_add(row * stride + strip.start))
                {
                    // SAFETY: the tiles have just written these elements, which are the caller's.
                    activation.apply(unsafe { std::slice::from_raw_parts_mut(out, len) });
                }
            }
        }
    }
}

impl Panels {
    /// The `count` tiles of a panel fetch the next block's between them, so that memory is busy
    /// while they compute. This gives the part of a tile, from its panel and its turn.
    #[inline(always)]
    fn ahead<T: Lane>(
        self,
        lanes: usize,
        count: usize,
        depth: usize,
        is_bound_by_memory: bool,
    ) -> impl Fn(*const u8, usize) -> Ahead {
        let has_streams = is_bound_by_memory && lanes * size_of::<T>() >= LINE;
        let (row_bytes, gap) = match self.row_bytes / STREAMS {
            part if has_streams => (part, part * depth),
            _ => (self.row_bytes, 0),
        };
        // Asking for one line many times would stall.
        let pace =
            if is_bound_by_memory { row_bytes.div_ceil(count.max(1)).min(LINE) } else { LINE };
        move |panel, turn| {
            if turn * pace < row_bytes {
                let first = panel.wrapping_add(self.next).wrapping_add(turn * depth * pace);
                Ahead { first, pace, gap }
            } else {
                Ahead { first: panel.wrapping_add(512), pace: LINE, gap: 0 }
            }
        }
    }

    fn in_scratch<T: Lane>(packed: &[T], depth: usize) -> Self {
        let stride = T::kernels().panel;
        let between = depth * stride * size_of::<T>();
        Self { kind: 0, first: packed.as_ptr().cast(), between, stride, next: 0, row_bytes: 0 }
    }

    /// Those of `block`, which kernel number `kind` can read in place.
    fn of_block<T: Lane, S: Element + Number>(
        (block, kind): (Matrix<'_, S>, usize),
        rows: usize,
        scratch: &mut Scratch,
    ) -> Self {
        let (kernels, [stride, across]) = (T::kernels(), block.strides);
        let is_near = rows <= FEW_ROWS || stride <= kernels.panel;
        if !(across == 1 && block.sizes[1].is_multiple_of(kernels.lanes) && is_near) {
            let panels = Self::in_scratch(scratch.packed::<T, S>(block), block.sizes[0]);
            if across != 1 || stride != block.sizes[1] || size_of::<S>() != size_of::<T>() {
                return panels;
            }
            // After a dense block lies the next to be packed, of this factor or of its batch.
            let end = block.data.as_ptr().wrapping_add(block.sizes[0] * stride);
            let next = end.addr().wrapping_sub(panels.first.addr());
            return Self { next, row_bytes: kernels.panel * size_of::<T>(), ..panels };
        }
        let between = kernels.panel * size_of::<S>();
        Self { kind, first: block.data.as_ptr().cast(), between, stride, next: 0, row_bytes: 0 }
    }
}

fn panels_of<T: Lane>(
    right: &Right<'_, T>,
    rows: usize,
    depth: Range<usize>,
    strip: Range<usize>,
    scratch: &mut Scratch,
) -> Panels {
    let (width, count) = (T::kernels().panel, depth.len());
    let in_scratch = |packed: &[T]| Panels::in_scratch(packed, count);
    let numbers = strip.start / width..strip.end.div_ceil(width);
    let (elements, full) = with_right!(
        *right,
        |it, kind| return Panels::of_block::<T, _>(
            (it.rows(depth).columns(strip), kind),
            rows,
            scratch
        ),
        |elements, full| (elements, full)
    );
    match elements {
        Elements::BFloat16(narrow) if rows > 4 * ROWS => {
            in_scratch(scratch.widened(narrow, full, numbers, depth))
        }
        Elements::Half(narrow) if rows > 4 * ROWS => {
            in_scratch(scratch.widened(narrow, full, numbers, depth))
        }
        _ => {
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
unsafe fn write_dots<T: Lane, S>(
    product: &Product<'_, T>,
    (turned, kind): (Matrix<'_, S>, usize),
    (rows, columns): (Range<usize>, Range<usize>),
    (out, stride): (*mut T, usize),
) {
    let (left, next) = (&product.left, turned.strides[0] * size_of::<S>());
    let multiply = T::kernels().multiply[kind].expect("only `f32` has narrow factors").dots;
    // Those of one call are far apart, so that each goes on with a long run of memory.
    let apart = columns.len().div_ceil(COLUMNS);
    for first in columns.clone().take(apart) {
        let others = std::array::from_fn(|it| {
            turned.row((first + it * apart).min(columns.end - 1)).as_ptr().cast()
        });
        for row in rows.clone() {
            let dots =
                Dots { left: &left.data[left.start(row)..][..left.run], columns: others, next };
            // SAFETY: `write` has checked that the factors have one depth, and `kind` is for `S`.
            for (column, sum) in (first..columns.end).step_by(apart).zip(unsafe { multiply(&dots) })
            {
                let bias = product
                    .bias
                    .map_or(T::ZERO, |it| it.data[row * it.strides[0] + column * it.strides[1]]);
                // SAFETY: the element is among the caller's.
                unsafe { out.add(row * stride + column).write(sum.plus(bias)) };
            }
        }
    }
}
