//! Loops over several operands of the same sizes, as a pointwise operator runs them.

use c10_core::{Result, Strided, ensure};
use smallvec::SmallVec;

/// The most operands of a [`LoopPlan`], its destination included.
pub const MOST_OPERANDS: usize = 6;

/// One loop of a [`LoopPlan`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Loop {
    /// How many steps it takes.
    pub size: i64,
    /// How far each operand moves in a step.
    pub strides: [i64; MOST_OPERANDS],
}

/// The fewest loops that visit the elements of some layouts together, in the order of the first's
/// memory.
#[derive(Clone, Debug)]
#[doc(alias = "TensorIterator")]
pub struct LoopPlan {
    loops: SmallVec<[Loop; 4]>,
    offsets: [i64; MOST_OPERANDS],
    numel: i64,
}

impl LoopPlan {
    /// The plan for a destination and its sources, which are broadcast to its sizes.
    ///
    /// # Errors
    /// There are too many sources, or one does not broadcast.
    pub fn new(dst: &Strided, sources: &[&Strided]) -> Result<Self> {
        ensure!(sources.len() < MOST_OPERANDS, InvalidArgument, "a plan has too many operands");
        let (sizes, mut offsets) = (dst.sizes(), [0; MOST_OPERANDS]);
        let mut loops: SmallVec<[_; 4]> =
            sizes.iter().map(|&size| Loop { size, strides: offsets }).collect();
        for (operand, layout) in [dst].iter().chain(sources).enumerate() {
            let own = layout.sizes().iter().zip(layout.strides());
            let fits = layout.rank() <= sizes.len()
                && own
                    .clone()
                    .rev()
                    .zip(sizes.iter().rev())
                    .all(|((own, _), size)| own == size || *own == 1);
            ensure!(fits, Shape, "sizes {:?} do not broadcast to {sizes:?}", layout.sizes());
            offsets[operand] = layout.offset();
            for ((&size, &stride), it) in own.rev().zip(loops.iter_mut().rev()) {
                it.strides[operand] = if size == 1 { 0 } else { stride };
            }
        }
        loops.retain(|it| it.size > 1 && dst.numel() > 0);
        loops.sort_by_key(|it| it.strides[0]);
        loops.dedup_by(|outer, inner| {
            let mut strides = outer.strides.iter().zip(inner.strides);
            let continues =
                strides.all(|(&outer, stride)| stride.checked_mul(inner.size) == Some(outer));
            inner.size *= if continues { outer.size } else { 1 };
            continues
        });
        if loops.is_empty() {
            loops.push(Loop { size: 1, strides: [0; MOST_OPERANDS] });
        }
        Ok(Self { loops, offsets, numel: dst.numel() })
    }

    /// The loops, innermost first. There is at least one.
    pub fn loops(&self) -> &[Loop] {
        &self.loops
    }

    /// How many elements it visits.
    pub fn numel(&self) -> i64 {
        self.numel
    }

    /// The rows of the innermost loop, from the one that has the element with this number.
    #[inline]
    pub fn rows_from(&self, number: i64) -> Rows<'_> {
        let mut rows =
            Rows { outer: &self.loops[1..], steps: SmallVec::new(), positions: self.offsets };
        let mut left = if number == 0 { 0 } else { number / self.loops[0].size };
        for it in rows.outer {
            let steps = if left == 0 { 0 } else { left % it.size };
            rows.steps.push(steps);
            rows.advance(it, steps);
            left = if left == 0 { 0 } else { left / it.size };
        }
        rows
    }
}

/// A place among the rows of a [`LoopPlan`].
#[derive(Clone, Debug)]
pub struct Rows<'a> {
    outer: &'a [Loop],
    steps: SmallVec<[i64; 4]>,
    positions: [i64; MOST_OPERANDS],
}

impl Rows<'_> {
    #[inline]
    fn advance(&mut self, along: &Loop, steps: i64) {
        self.positions
            .iter_mut()
            .zip(along.strides)
            .for_each(|(position, stride)| *position += steps * stride);
    }

    /// Each operand's position at the start of the row.
    #[inline]
    pub fn positions(&self) -> &[i64; MOST_OPERANDS] {
        &self.positions
    }

    /// How many rows, from this one on, are a step of the second loop apart.
    #[inline]
    pub fn evenly_spaced(&self) -> i64 {
        self.outer.first().map_or(1, |it| it.size - self.steps[0])
    }

    /// Moves on by `count` rows, which are [evenly spaced](Self::evenly_spaced).
    #[inline]
    pub fn step_by(&mut self, count: i64) {
        if let Some(it) = self.outer.first().filter(|_| count > 1) {
            self.steps[0] += count - 1;
            self.advance(it, count - 1);
        }
        self.step();
    }

    /// Moves to the next row. After the last comes the first.
    #[inline]
    fn step(&mut self) {
        for (level, it) in self.outer.iter().enumerate() {
            self.steps[level] += 1;
            if self.steps[level] < it.size {
                return self.advance(it, 1);
            }
            self.steps[level] = 0;
            self.advance(it, 1 - it.size);
        }
    }
}
