//! Runs a small program of [`Function`]s over operands of any dtype and strides.
//!
//! A tile of each operand is loaded into the computing type, or used where it lies if it is dense
//! and of that type. The steps then run over those few kilobytes. So the code grows with functions
//! times computing types, and not also with dtypes and layouts.

use std::mem::MaybeUninit;
use std::ops::Range;

use aten_geometry::plan::{LoopPlan, MOST_OPERANDS};
use c10_core::{Complex64, Result, Scalar, ScalarType, bail, ensure};
use smallvec::SmallVec;

use crate::copy::raw::{Dst, Src};
use crate::function::Tile;
use crate::number::{Number, with_number};
use crate::streaming::{Streamer, WORTH_STREAMING};
use crate::threads::{for_each_range, threads_for};
use crate::vector::vectorized;
use crate::{Function, Lane};

/// The most tensors that a program reads.
pub const MOST_SOURCES: usize = MOST_OPERANDS - 1;
/// The most sources, numbers and steps that a program has together.
pub const MOST_REGISTERS: usize = 40;
/// The room for all tiles, in cache lines. It fits the first cache, with the operands beside it.
const SCRATCH_LINES: usize = 256;
const LONGEST_TILE: usize = 1024;
/// Rows shorter than this share a tile.
const LONG_ROW: usize = 48;

/// How a register gets its values.
#[derive(Clone, Copy, Debug)]
pub enum Step {
    /// From the next of the tensors.
    Source,
    /// It has this one everywhere.
    Number(Scalar),
    /// From as many of these earlier registers as the function takes.
    Apply(Function, [u8; 4]),
}

/// Whether `function` has a formula for the computing type `lane`.
pub fn is_defined(function: Function, lane: ScalarType) -> bool {
    match lane {
        ScalarType::Float => f32::tile(function).is_some(),
        ScalarType::Double => f64::tile(function).is_some(),
        ScalarType::Long => i64::tile(function).is_some(),
        ScalarType::ComplexDouble => Complex64::tile(function).is_some(),
        _ => false,
    }
}

/// Computes `program` in `lane`, and writes its last register. It runs no user code.
///
/// # Safety
/// As for [`raw`](crate::copy::raw), except that a source may be at the very positions of the
/// destination, and then has its `start`.
///
/// # Errors
/// A function is not [defined](is_defined), a dtype has no casts, or the program is not sound.
pub unsafe fn run(
    program: &[Step],
    lane: ScalarType,
    plan: &LoopPlan,
    dst: Dst,
    sources: &[Src],
) -> Result<()> {
    // SAFETY: each gets the buffers for which the caller vouches.
    unsafe {
        match lane {
            ScalarType::Float => run_in::<f32>(program, plan, dst, sources),
            ScalarType::Double => run_in::<f64>(program, plan, dst, sources),
            ScalarType::Long => run_in::<i64>(program, plan, dst, sources),
            _ => run_in::<Complex64>(program, plan, dst, sources),
        }
    }
}

type Load<T> = unsafe fn(*const u8, usize, &mut [MaybeUninit<T>]);
type Store<T> = unsafe fn(*mut u8, usize, &[T]);

enum Register<T> {
    /// With its number in the plan.
    Source(usize, Src, Load<T>),
    Number(T),
    Apply(Tile<T>, [u8; 4], usize),
}

struct Job<'a, T> {
    plan: &'a LoopPlan,
    registers: SmallVec<[Register<T>; 6]>,
    dst: Dst,
    store: Store<T>,
    /// Whether the last step can write straight to the destination.
    is_direct: bool,
    /// Whether it is better to stream its tile there.
    streams: bool,
}

#[derive(Clone, Copy)]
#[repr(align(64))]
struct Line(#[expect(dead_code, reason = "it is room")] [u8; 64]);

unsafe fn run_in<T: Lane>(
    program: &[Step],
    plan: &LoopPlan,
    dst: Dst,
    sources: &[Src],
) -> Result<()> {
    let ends = |dtype| with_number!(dtype, S => Ok((load::<S, T> as Load<T>, store::<T, S> as Store<T>)), _ => bail!(Dtype, "{dtype} has no arithmetic"));
    let is_sound = matches!(program.last(), Some(Step::Apply(..)))
        && program.len() <= MOST_REGISTERS
        && sources.len() <= MOST_SOURCES;
    ensure!(is_sound, InvalidArgument, "a pointwise program is too long, or has no last step");
    let is_direct = dst.dtype == T::DTYPE
        && plan.loops()[0].strides[0] == 1
        && dst.start.cast::<T>().is_aligned()
        && sources.iter().all(|src| src.start != dst.start.cast_const());
    let mut job = Job {
        plan,
        registers: SmallVec::new(),
        dst,
        store: ends(dst.dtype)?.1,
        is_direct,
        streams: false,
    };
    let (mut sources, mut cost) = (sources.iter().zip(1..), 0);
    for (index, step) in program.iter().enumerate() {
        job.registers.push(
            match (*step, matches!(step, Step::Source).then(|| sources.next()).flatten()) {
                (_, Some((&src, operand))) => Register::Source(operand, src, ends(src.dtype)?.0),
                (Step::Number(number), _) => Register::Number(crate::number::from_scalar(number)),
                (Step::Apply(function, operands), _)
                    if operands[..function.arity()].iter().all(|&it| usize::from(it) < index) =>
                {
                    let Some(tile) = T::tile(function) else {
                        bail!(Dtype, "it is not defined for {}", T::DTYPE)
                    };
                    cost += if function.is_costly() { 4 } else { 1 };
                    Register::Apply(tile, operands, function.arity())
                }
                _ => bail!(InvalidArgument, "a pointwise program reads what it does not have"),
            },
        );
    }
    let count = plan.numel() as usize;
    job.streams = is_direct
        && count.saturating_mul(size_of::<T>()) >= WORTH_STREAMING
        && plan.loops()[0].size >= 256;
    let threads = threads_for(count.saturating_mul(cost));
    let grain = if threads == 1 {
        count
    } else {
        count.div_ceil(4 * threads).next_multiple_of(LONGEST_TILE)
    };
    // SAFETY: the caller vouches for the plan's positions, and the ranges share none of the
    // destination's.
    for_each_range(threads, count, grain, &|range| unsafe { job.run(range) });
    Ok(())
}

impl<T: Lane> Job<'_, T> {
    unsafe fn run(&self, elements: Range<usize>) {
        let (inner, registers) = (self.plan.loops()[0], &self.registers[..]);
        let (row, stride) = (inner.size as usize, |operand: usize| inner.strides[operand] as usize);
        let is_constant =
            |operand: usize| self.plan.loops().iter().all(|it| it.strides[operand] == 0);

        let is_same_in_each_row =
            |operand: usize| self.plan.loops()[1..].iter().all(|it| it.strides[operand] == 0);
        // How many elements such operands have in their tiles already, from the start of a row.
        let mut repeated = 0;
        // How many elements the last round had, if it was within one row.
        let mut before = 0;
        let pitch =
            |operand: usize| self.plan.loops().get(1).map_or(0, |it| it.strides[operand]) as usize;
        // How many of a run's `len` elements are evenly spaced: all, or a row.
        let stretch = |operand: usize, len: usize| {
            if len <= row || pitch(operand) == row * stride(operand) { len } else { row }
        };

        let mut scratch = [MaybeUninit::<Line>::uninit(); SCRATCH_LINES];
        let room = LONGEST_TILE.min(
            SCRATCH_LINES / registers.len().next_power_of_two() * size_of::<Line>()
                / size_of::<T>(),
        );
        let scratch = scratch.as_mut_ptr().cast::<MaybeUninit<T>>();
        // SAFETY: each register has its own part of the scratch, and only one slice of it lives at
        // a time.
        let tile_of = |register: usize, part: Range<usize>| unsafe {
            std::slice::from_raw_parts_mut(scratch.add(register * room + part.start), part.len())
        };

        let (mut rows, mut column) = (
            self.plan.rows_from(elements.start as i64),
            if elements.start == 0 { 0 } else { elements.start % row },
        );
        let mut values = [std::ptr::null::<T>(); MOST_REGISTERS];
        let mut runs = SmallVec::<[_; 4]>::new();
        let (mut start, streamer) = (elements.start, self.streams.then(|| Streamer));
        while start < elements.end {
            let (most, mut len) = (room.min(elements.end - start), 0);
            runs.clear();
            // A run is a part of a row, or many short rows.
            while len < most && (len == 0 || row < LONG_ROW && len < most / 2) {
                let whole = if column == 0 && row < LONG_ROW { (most - len) / row } else { 0 };
                let whole = whole.min(rows.evenly_spaced() as usize);
                let end = most.min(len + whole.max(1) * row - column);
                runs.push((len..end, *rows.positions(), column));
                (column, len) = (column + end - len, end);
                if column >= row {
                    column = 0;
                    rows.step_by(whole as i64);
                }
            }
            let place = |run: usize, operand: usize, dtype: ScalarType| {
                (runs[run].1[operand] as usize + runs[run].2 * stride(operand)) * dtype.item_size()
            };
            let is_even = |operand: usize| runs.len() == 1 && stretch(operand, len) == len;
            let (is_first, is_direct) =
                (start == elements.start, self.is_direct && !self.streams && is_even(0));
            let has_whole_rows = runs.len() == 1 && runs[0].2 == 0 && len > row;
            let is_repeat = has_whole_rows && len <= repeated;
            repeated = if is_repeat {
                repeated
            } else if has_whole_rows {
                len
            } else {
                0
            };
            for (index, register) in registers.iter().enumerate() {
                let mut found = scratch.wrapping_add(index * room).cast::<T>().cast_const();
                // SAFETY: the plan's positions are valid. A step reads `len` values that earlier
                // ones have found or written, and the destination is written directly only if no
                // source is there.
                unsafe {
                    match *register {
                        Register::Number(number) if is_first => {
                            tile_of(index, 0..most).fill(MaybeUninit::new(number))
                        }
                        Register::Number(_) => {}
                        Register::Source(operand, src, load) => {
                            let at = |run: usize| src.start.add(place(run, operand, src.dtype));
                            if is_even(operand)
                                && stride(operand) == 1
                                && src.dtype == T::DTYPE
                                && at(0).cast::<T>().is_aligned()
                            {
                                found = at(0).cast();
                            } else if is_repeat && is_same_in_each_row(operand) {
                                // Its tile is as the last round left it.
                            } else if is_even(operand)
                                && stride(operand) == 0
                                && runs[0].2 > 0
                                && len <= before
                            {
                                // The last round was in this row too, and filled its tile with the one value.
                            } else if !is_constant(operand) {
                                for (run, (part, ..)) in runs.iter().enumerate() {
                                    let (tile, width) = (
                                        tile_of(index, part.clone()),
                                        stretch(operand, part.len()),
                                    );
                                    let pitch = pitch(operand) * src.dtype.item_size();
                                    load_rows(load, at(run), [pitch, stride(operand)], width, tile);
                                }
                            } else if is_first {
                                load(at(0), 0, tile_of(index, 0..most));
                            }
                        }
                        Register::Apply(tile, operands, arity) => {
                            let mut given: [&[T]; 4] = [&[]; 4];
                            for (given, operand) in given.iter_mut().zip(operands).take(arity) {
                                *given =
                                    std::slice::from_raw_parts(values[usize::from(operand)], len);
                            }
                            let out = match is_direct && index + 1 == registers.len() {
                                true => std::slice::from_raw_parts_mut(
                                    self.dst.start.add(place(0, 0, T::DTYPE)).cast(),
                                    len,
                                ),
                                false => tile_of(index, 0..len),
                            };
                            tile(out, &given[..arity]);
                        }
                    }
                }
                values[index] = found;
            }
            for (run, (part, ..)) in runs.iter().enumerate().filter(|_| !is_direct) {
                // SAFETY: the last step has written its tile, and these positions are this
                // thread's.
                unsafe {
                    let result = std::slice::from_raw_parts(
                        values[registers.len() - 1].add(part.start),
                        part.len(),
                    );
                    let first = self.dst.start.add(place(run, 0, self.dst.dtype));
                    match &streamer {
                        Some(streamer) => streamer.write(first.cast(), result),
                        None => {
                            let pitch = pitch(0) * self.dst.dtype.item_size();
                            for (row, values) in result.chunks(stretch(0, part.len())).enumerate() {
                                (self.store)(first.add(row * pitch), stride(0), values);
                            }
                        }
                    }
                }
            }
            (start, before) = (start + len, if row >= LONG_ROW { len } else { 0 });
        }
    }
}

/// Fills `tile` with rows of `width`, which are `pitch` bytes apart.
///
/// # Safety
/// `load` suits each row.
unsafe fn load_rows<T: Copy>(
    load: Load<T>,
    first: *const u8,
    [pitch, stride]: [usize; 2],
    width: usize,
    tile: &mut [MaybeUninit<T>],
) {
    let distinct = if pitch == 0 { width } else { tile.len() };
    for (row, values) in tile[..distinct].chunks_mut(width).enumerate() {
        // SAFETY: the caller has this row.
        unsafe { load(first.add(row * pitch), stride, values) };
    }
    // The same row again and again, as a value for each channel is.
    let mut filled = distinct;
    while filled < tile.len() {
        let count = filled.min(tile.len() - filled);
        tile.copy_within(..count, filled);
        filled += count;
    }
}

/// Casts `count` neighbours. Only casts between `f32` and the narrower types are worth their code
/// three times.
#[inline(always)]
unsafe fn cast_run<A: Number, B: Number>(from: *const A, to: *mut B, count: usize) {
    vectorized!(if size_of::<A>() <= 4 && size_of::<B>() <= 4 => {
        // Locals, which a write through a pointer is known not to change.
        let (from, to, count) = (from, to, count);
        for index in 0..count {
            // SAFETY: the caller has both runs.
            unsafe { to.add(index).write_unaligned(from.add(index).read_unaligned().cast()) };
        }
    });
}

unsafe fn load<S: Number, T: Number>(first: *const u8, stride: usize, tile: &mut [MaybeUninit<T>]) {
    let first = first.cast::<S>();
    // SAFETY: the caller has an element at each of the tile's positions.
    unsafe {
        match stride {
            0 => {
                let value = MaybeUninit::new(first.read_unaligned().cast());
                vectorized!(if size_of::<T>() == 4 => { tile.iter_mut().for_each(|it| *it = value) })
            }
            1 => cast_run(first, tile.as_mut_ptr().cast::<T>(), tile.len()),
            _ => tile.iter_mut().enumerate().for_each(|(index, it)| {
                _ = it.write(first.add(index * stride).read_unaligned().cast())
            }),
        }
    }
}

unsafe fn store<T: Number, S: Number>(first: *mut u8, stride: usize, tile: &[T]) {
    let first = first.cast::<S>();
    // SAFETY: the caller may write an element at each of the tile's positions.
    unsafe {
        match stride {
            1 => cast_run(tile.as_ptr(), first, tile.len()),
            _ => tile
                .iter()
                .enumerate()
                .for_each(|(index, it)| first.add(index * stride).write_unaligned(it.cast())),
        }
    }
}
