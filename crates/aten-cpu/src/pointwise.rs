//! Runs a [`Function`] over operands of any dtype and strides.
//!
//! A tile of each operand is loaded into the computing type, or used where it lies if it is dense and
//! of that type. The result is stored from a tile too, so a source may be the destination itself.

use std::ops::Range;

use aten_geometry::plan::{LoopPlan, MOST_OPERANDS};
use c10_core::{Complex64, Result, ScalarType, bail, ensure};

use crate::copy::raw::{Dst, Src};
use crate::function::Tile;
use crate::number::{Number, with_number};
use crate::threads::{for_each_range, threads_for};
use crate::{Function, Lane};

const TILE: usize = 512;
/// Rows shorter than this share a tile.
const LONG_ROW: usize = 128;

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

/// Computes `function` in `lane`. It runs no user code.
///
/// # Safety
/// As for [`raw`](crate::copy::raw), except that a source may be at the very positions of the destination.
///
/// # Errors
/// The function is not [defined](is_defined) or takes other operands, or a dtype has no casts.
pub unsafe fn run(
    function: Function,
    lane: ScalarType,
    plan: &LoopPlan,
    dst: Dst,
    sources: &[Src],
) -> Result<()> {
    ensure!(
        sources.len() == function.arity(),
        InvalidArgument,
        "{function:?} takes other operands"
    );
    // SAFETY: the caller's.
    unsafe {
        match lane {
            ScalarType::Float => run_in::<f32>(function, plan, dst, sources),
            ScalarType::Double => run_in::<f64>(function, plan, dst, sources),
            ScalarType::Long => run_in::<i64>(function, plan, dst, sources),
            _ => run_in::<Complex64>(function, plan, dst, sources),
        }
    }
}

type Load<T> = unsafe fn(*const u8, usize, &mut [T]);
type Store<T> = unsafe fn(*mut u8, usize, &[T]);

struct Job<'a, T> {
    plan: &'a LoopPlan,
    tile: Tile<T>,
    dst: (Dst, Store<T>),
    sources: smallvec::SmallVec<[(Src, Load<T>); MOST_OPERANDS]>,
}

unsafe fn run_in<T: Lane>(
    function: Function,
    plan: &LoopPlan,
    dst: Dst,
    sources: &[Src],
) -> Result<()> {
    let Some(tile) = T::tile(function) else { bail!(Dtype, "it is not defined for {}", T::DTYPE) };
    let ends = |dtype| with_number!(dtype, S => Ok((load::<S, T> as Load<T>, store::<T, S> as Store<T>)), _ => bail!(Dtype, "{dtype} has no arithmetic"));
    let sources =
        sources.iter().map(|src| Ok((*src, ends(src.dtype)?.0))).collect::<Result<_>>()?;
    let (job, count) =
        (Job { plan, tile, dst: (dst, ends(dst.dtype)?.1), sources }, plan.numel() as usize);
    let threads = threads_for(count);
    // SAFETY: the caller's, and the ranges share no position of the destination.
    for_each_range(
        threads,
        count,
        count.div_ceil(4 * threads).next_multiple_of(TILE),
        &|range| unsafe { job.run(range) },
    );
    Ok(())
}

impl<T: Lane> Job<'_, T> {
    unsafe fn run(&self, elements: Range<usize>) {
        let (inner, (dst, store)) = (self.plan.loops()[0], self.dst);
        let (row, stride) = (inner.size as usize, |operand: usize| inner.strides[operand] as usize);
        let is_constant =
            |operand: usize| self.plan.loops().iter().all(|it| it.strides[operand] == 0);
        let (mut tiles, mut out) = ([[T::ZERO; TILE]; MOST_OPERANDS - 1], [T::ZERO; TILE]);
        let mut runs = smallvec::SmallVec::<[_; 8]>::new();
        let mut start = elements.start;
        while start < elements.end {
            let (most, mut len) = (TILE.min(elements.end - start), 0);
            runs.clear();
            while len < most && (len == 0 || row < LONG_ROW) {
                let end = most.min(len + row - (start + len) % row);
                runs.push((len..end, self.plan.positions((start + len) as i64)));
                len = end;
            }
            let mut operands = [&[][..]; MOST_OPERANDS - 1];
            for (index, (&(src, load), tile)) in self.sources.iter().zip(&mut tiles).enumerate() {
                let at = |run: usize| {
                    src.start.wrapping_add(runs[run].1[index + 1] as usize * src.dtype.item_size())
                };
                let is_in_place = runs.len() == 1
                    && stride(index + 1) == 1
                    && src.dtype == T::DTYPE
                    && at(0).cast::<T>().is_aligned();
                // SAFETY: the plan's positions are valid, and this thread writes only after these end.
                unsafe {
                    if is_in_place {
                        operands[index] = std::slice::from_raw_parts(at(0).cast(), len);
                        continue;
                    } else if !is_constant(index + 1) {
                        for (run, (part, _)) in runs.iter().enumerate() {
                            load(at(run), stride(index + 1), &mut tile[part.clone()]);
                        }
                    } else if start == elements.start {
                        load(at(0), 0, &mut tile[..most]);
                    }
                }
                operands[index] = tile;
            }
            (self.tile)(&mut out[..len], &operands[..self.sources.len()]);
            for (part, positions) in &runs {
                // SAFETY: as above.
                unsafe {
                    store(
                        dst.start.add(positions[0] as usize * dst.dtype.item_size()),
                        stride(0),
                        &out[part.clone()],
                    )
                };
            }
            start += len;
        }
    }
}

unsafe fn load<S: Number, T: Number>(first: *const u8, stride: usize, tile: &mut [T]) {
    // SAFETY: the caller's.
    let read = |index: usize| unsafe { first.cast::<S>().add(index).read_unaligned() }.cast();
    match stride {
        0 => tile.fill(read(0)),
        1 => tile.iter_mut().enumerate().for_each(|(index, it)| *it = read(index)),
        _ => tile.iter_mut().enumerate().for_each(|(index, it)| *it = read(index * stride)),
    }
}

unsafe fn store<T: Number, S: Number>(first: *mut u8, stride: usize, tile: &[T]) {
    // SAFETY: the caller's.
    let write = |index: usize, value: T| unsafe {
        first.cast::<S>().add(index).write_unaligned(value.cast())
    };
    match stride {
        1 => tile.iter().enumerate().for_each(|(index, &it)| write(index, it)),
        _ => tile.iter().enumerate().for_each(|(index, &it)| write(index * stride, it)),
    }
}
