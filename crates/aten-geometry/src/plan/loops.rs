//! Loops over several operands of the same sizes, as a pointwise operator runs them.

use c10_core::{Result, Strided, ensure};

/// The most operands of a [`LoopPlan`], its destination included.
pub const MOST_OPERANDS: usize = 5;

/// One loop of a [`LoopPlan`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Loop {
    /// How many steps it takes.
    pub size: i64,
    /// How far each operand moves in a step.
    pub strides: [i64; MOST_OPERANDS],
}

/// The fewest loops that visit the elements of some layouts together, in the order of the first's memory.
#[derive(Clone, Debug)]
#[doc(alias = "TensorIterator")]
pub struct LoopPlan {
    loops: Vec<Loop>,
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
        let mut loops: Vec<_> = sizes.iter().map(|&size| Loop { size, strides: offsets }).collect();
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

    /// Each operand's position at the element with this number, which is below [`numel`](Self::numel).
    #[inline]
    pub fn positions(&self, mut number: i64) -> [i64; MOST_OPERANDS] {
        let mut positions = self.offsets;
        for Loop { size, strides } in &self.loops {
            let steps = number % size;
            positions
                .iter_mut()
                .zip(strides)
                .for_each(|(position, stride)| *position += steps * stride);
            number /= size;
        }
        positions
    }
}
