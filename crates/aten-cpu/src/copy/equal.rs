//! Comparing two operands by value.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use aten_geometry::plan::CopyPlan;
use c10_core::{ScalarType, bf16, f16};

use super::axes::{self, Widths};
use super::copier::Copier;
use super::kernels::{Block, with_word};
use super::pass::split_block;
use super::{Dst, Src};
use crate::number::with_number;

/// How many elements are compared between two looks at whether a difference was found.
const BATCH: usize = 1 << 14;

impl Copier {
    /// # Safety
    /// As [`raw::equal`](super::raw::equal).
    pub unsafe fn equal(&self, plan: &CopyPlan, a: Src, b: Src) -> bool {
        if plan.numel() == 0 {
            return true;
        }
        let widths = Widths::same(a.dtype.item_size());
        let (axes, compare) = (widths.axes(plan.dims()), comparison(a.dtype));
        let at =
            &Dst::new(a.start.cast_mut(), a.dtype).pair(plan.dst_offset(), b, plan.src_offset());
        let equal = AtomicBool::new(true);
        self.share(plan.numel() as usize, 2 * widths.dst, &|range| {
            for start in range.clone().step_by(BATCH).take_while(|_| equal.load(Relaxed)) {
                axes::for_each_box(
                    &axes,
                    *at,
                    start..range.end.min(start + BATCH),
                    &mut |axes, at| {
                        let (inner, outer, rest) = split_block(axes, widths);
                        axes::for_each(rest, at, &mut |at| {
                            // SAFETY: the caller vouches for these elements, which are only read.
                            if !unsafe { compare(&Block { at, inner, outer }) } {
                                equal.store(false, Relaxed);
                            }
                        });
                    },
                );
            }
        });
        equal.into_inner()
    }
}

fn comparison(dtype: ScalarType) -> unsafe fn(&Block) -> bool {
    match dtype {
        ScalarType::ComplexHalf => all_equal::<[f16; 2]>,
        ScalarType::BComplex32 => all_equal::<[bf16; 2]>,
        ScalarType::Float8_e8m0fnu => all_equal::<Exponent>,
        _ => with_number!(
            dtype,
            [
                Bool, Half, BFloat16, Float, Double, ComplexFloat, ComplexDouble, Float8_e4m3fn,
                Float8_e5m2, Float8_e4m3fnuz, Float8_e5m2fnuz
            ],
            T => all_equal::<T>,
            _ => with_word!(dtype.item_size(), T => all_equal::<T>)
        ),
    }
}

/// A `float8_e8m0fnu`, whose last code is NaN.
#[repr(transparent)]
struct Exponent(u8);

impl PartialEq for Exponent {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0 && self.0 != u8::MAX
    }
}

/// # Safety
/// Both sides of the block are valid to read, and any bits are a `T`.
unsafe fn all_equal<T: PartialEq>(block: &Block) -> bool {
    let (inner, run) = (block.inner, Widths::same(size_of::<T>()).run(block.inner.size));
    // With no early exit within a row, and constant steps, the loop vectorises.
    let compare = |row: axes::Cursor, axis| {
        (0..inner.size).map(|index| row.step(axis, index)).fold(true, |equal, at| {
            // SAFETY: `at` is in the block, both sides of which are valid to read as a `T`.
            equal
                & unsafe {
                    at.dst.cast::<T>().read_unaligned() == at.src.cast::<T>().read_unaligned()
                }
        })
    };
    block.rows().all(|row| if inner == run { compare(row, run) } else { compare(row, inner) })
}
