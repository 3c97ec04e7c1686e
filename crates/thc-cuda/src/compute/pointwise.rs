//! Launches of `kernels/pointwise.cu`.

use std::collections::HashMap;

use aten_geometry::plan::{LoopPlan, MOST_OPERANDS};
use c10_core::{Result, ScalarType, ensure};
use once_cell::sync::Lazy;
use smallvec::SmallVec;

use crate::Stream;
use crate::launch::{Buffer, Divider, Index, Module, THREADS, check_blocks, launch_named};

const LEVELS: usize = 9;
const STEPS: usize = 48;
const NUMBERS: usize = 40;
const FIRST_NUMBER: u8 = 64;
const WIDENS: u16 = 0x8000;
/// They fill the 48 KiB of shared memory that every GPU gives a block.
const REGISTERS: u32 = 12;
const REGISTER_BYTES: u32 = 16;

/// For floats and for integers, each function's code and whether it is rare.
static FUNCTIONS: Lazy<[HashMap<&str, (u16, bool)>; 2]> = Lazy::new(|| {
    let files = [
        include_str!("../../kernels/real_functions.inc"),
        include_str!("../../kernels/integer_functions.inc"),
    ];
    files.map(|file| {
        let row = |(line, code): (&'static str, u16)| {
            let (kind, rest) =
                line.split_once('(').filter(|it| matches!(it.0, "COMMON" | "RARE"))?;
            Some((rest.split_once(',')?.0, (code, kind == "RARE")))
        };
        file.lines().zip(1..).filter_map(row).collect()
    })
});

/// How a value of a program comes about.
#[derive(Clone, Copy, Debug)]
pub enum Step<'a> {
    /// From the next source, which has this dtype.
    Source(ScalarType),
    /// From these bits of a lane.
    Number(u64),
    /// From a function, by its name, of the values of these earlier steps.
    Apply(&'a str, &'a [u8]),
}

#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
struct Instruction {
    code: u16,
    result: u8,
    arity: u8,
    operands: [u8; 4],
}

#[derive(Clone, Copy, Default)]
#[repr(C)]
struct Level<I> {
    size: Divider<I>,
    strides: [I; MOST_OPERANDS],
}

#[derive(Clone, Copy)]
#[repr(C)]
struct Parameters<I> {
    firsts: [u64; MOST_OPERANDS],
    numbers: [u64; NUMBERS],
    count: u64,
    row: u64,
    item_sizes: [u32; MOST_OPERANDS],
    sources: u32,
    rank: u32,
    length: u32,
    result: u32,
    steps: [Instruction; STEPS],
    levels: [Level<I>; LEVELS],
}

/// A program as the kernel runs it.
#[derive(Debug)]
pub struct Pointwise {
    lane: ScalarType,
    instructions: SmallVec<[Instruction; 8]>,
    numbers: SmallVec<[u64; 4]>,
    registers: u32,
    has_rare: bool,
}

impl Pointwise {
    /// The most dimensions of a size above 1 that a result is sure to be allowed.
    pub const MOST_DIMS: usize = LEVELS;

    /// Whether a program in `lane` can read `dtype`. Any other source needs a cast first.
    pub fn reads(lane: ScalarType, dtype: ScalarType) -> bool {
        use ScalarType::*;
        dtype == lane
            || matches!(
                (lane, dtype),
                (_, Bool | Byte | Int) | (Float | Double, Half | BFloat16 | Float)
            )
    }

    /// Whether it can write `dtype`.
    pub fn writes(lane: ScalarType, dtype: ScalarType) -> bool {
        use ScalarType::*;
        dtype == lane || matches!((lane, dtype), (_, Bool) | (Float, Half | BFloat16) | (Long, Int))
    }

    /// `None` if the kernels lack the lane or a function, or the program is too large for them.
    pub fn new(steps: &[Step<'_>], lane: ScalarType) -> Option<Self> {
        let functions = match lane {
            ScalarType::Float | ScalarType::Double => &FUNCTIONS[0],
            ScalarType::Long => &FUNCTIONS[1],
            _ => return None,
        };
        let sources = steps.iter().filter(|it| matches!(it, Step::Source(_))).count();
        let is_sound = sources < MOST_OPERANDS
            && steps.len() <= NUMBERS
            && matches!(steps.last()?, Step::Apply(..));
        let mut program = is_sound.then(|| Self {
            lane,
            instructions: SmallVec::new(),
            numbers: SmallVec::new(),
            registers: sources as u32,
            has_rare: false,
        })?;
        let is_read_after = |value: u8, at: usize| {
            steps[at + 1..]
                .iter()
                .any(|it| matches!(it, Step::Apply(_, operands) if operands.contains(&value)))
        };
        // A bit for each register whose value is still needed.
        let (mut places, mut taken, mut next_source) =
            (SmallVec::<[u8; 8]>::new(), (1u64 << sources) - 1, 0);
        for (at, step) in steps.iter().enumerate() {
            let place = match *step {
                Step::Source(dtype) => {
                    Self::reads(lane, dtype).then_some(())?;
                    let widen = Instruction {
                        code: WIDENS | dtype as u16,
                        result: next_source,
                        ..Default::default()
                    };
                    program.instructions.extend((dtype != lane).then_some(widen));
                    next_source += 1;
                    widen.result
                }
                Step::Number(bits) => {
                    program.numbers.push(bits);
                    FIRST_NUMBER + program.numbers.len() as u8 - 1
                }
                Step::Apply(name, values) => {
                    let (&(code, is_rare), mut operands) = (functions.get(name)?, [0; 4]);
                    for (operand, &value) in operands.iter_mut().zip(values) {
                        *operand = *places.get(usize::from(value))?;
                        if *operand < FIRST_NUMBER && !is_read_after(value, at) {
                            taken &= !(1 << *operand);
                        }
                    }
                    let result = taken.trailing_ones();
                    (taken, program.registers) =
                        (taken | 1 << result, program.registers.max(result + 1));
                    program.has_rare |= is_rare;
                    program.instructions.push(Instruction {
                        code,
                        result: result as u8,
                        arity: values.len() as u8,
                        operands,
                    });
                    result as u8
                }
            };
            places.push(place);
        }
        (program.registers <= REGISTERS).then_some(program)
    }

    /// `operands` are the destination and the sources, whole, as the plan's positions count. A
    /// source may be at the very positions of the destination.
    pub unsafe fn launch(
        &self,
        plan: &LoopPlan,
        operands: &[Buffer],
        stream: &Stream,
    ) -> Result<()> {
        let (loops, result) = (plan.loops(), operands[0].dtype());
        ensure!(
            loops.len() <= LEVELS && Self::writes(self.lane, result),
            Unsupported,
            "no kernel suits the result"
        );
        let reach = |operand: usize| {
            loops.iter().map(|it| (it.size - 1) * it.strides[operand]).sum::<i64>()
        };
        let is_narrow =
            (0..operands.len()).map(reach).chain([plan.numel()]).all(|it| it < i32::MAX.into());
        // SAFETY: the caller vouches for the plan's positions, which fit the indices.
        unsafe {
            if is_narrow {
                self.launch_in::<u32>(plan, operands, stream)
            } else {
                self.launch_in::<u64>(plan, operands, stream)
            }
        }
    }

    unsafe fn launch_in<I: Index>(
        &self,
        plan: &LoopPlan,
        operands: &[Buffer],
        stream: &Stream,
    ) -> Result<()> {
        let (loops, offsets) = (plan.loops(), *plan.rows_from(0).positions());
        let row = loops[0].size as u64;
        let across = row.div_ceil(u64::from(REGISTER_BYTES) / self.lane.item_size() as u64);
        let count = plan.numel() as u64 / row * across;
        let level = |at: usize| match loops.get(at) {
            Some(it) => Level {
                size: Divider::new(if at == 0 { across } else { it.size as u64 }),
                strides: it.strides.map(|it| I::truncate(it as u64)),
            },
            None => Level::default(),
        };
        let parameters = Parameters::<I> {
            firsts: std::array::from_fn(|at| {
                operands.get(at).map_or(0, |it| it.skip(offsets[at]).address())
            }),
            numbers: std::array::from_fn(|at| self.numbers.get(at).copied().unwrap_or(0)),
            count,
            row,
            item_sizes: std::array::from_fn(|at| {
                operands.get(at).map_or(0, |it| it.dtype().item_size() as u32)
            }),
            sources: operands.len() as u32 - 1,
            rank: loops.len() as u32,
            length: self.instructions.len() as u32,
            result: operands[0].dtype() as u32,
            steps: std::array::from_fn(|at| self.instructions.get(at).copied().unwrap_or_default()),
            levels: std::array::from_fn(level),
        };
        let family = if self.has_rare || self.lane != ScalarType::Float { "any" } else { "common" };
        let kernel = (Module::Pointwise, [family, super::suffix(self.lane)?, I::NAME]);
        let grid = (
            check_blocks(count.div_ceil(THREADS.into()))?,
            self.registers * REGISTER_BYTES * THREADS,
        );
        // SAFETY: the caller vouches for the positions, and each register has its shared memory.
        unsafe { launch_named(kernel, grid, parameters, stream) }
    }
}
