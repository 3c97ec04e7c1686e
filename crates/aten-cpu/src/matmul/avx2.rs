//! The loop in which a model spends most of its time under AVX2, in assembly.
//!
//! A step has only twelve multiplications, so each instruction that moves a pointer counts, most of
//! all on a core that two threads share. The compiler does not unroll the loop, and when it is made
//! to, it spills sums: they leave just four registers free.

use std::arch::asm;
use std::arch::x86_64::__m256;

use super::tile::Steps;

/// The steps in a turn of the loop.
const UNROLLED: usize = 4;

/// Adds the left factor's element at `$bytes` in each row, times the two registers at `$right`.
#[rustfmt::skip]
macro_rules! step {
    ($bytes:literal, $right:literal, $ahead:literal) => {
        step!($bytes, $right, $ahead, for "0" "1" "2" "3" "4" "5")
    };
    ($bytes:literal, $right:literal, $ahead:literal, for $($row:literal)+) => {concat!(
        "vmovups {low}, [", $right, "]\n",
        "vmovups {high}, [", $right, " + 32]\n",
        "prefetcht1 [", $ahead, "]\n",
        $(
            "vbroadcastss {factor}, dword ptr [{end", $row, "} + {back} + ", $bytes, "]\n",
            "vfmadd231ps {low", $row, "}, {factor}, {low}\n",
            "vfmadd231ps {high", $row, "}, {factor}, {high}\n",
        )+
    )};
}

/// [`Register::add_steps`](super::registers::Register::add_steps), for all whole turns.
///
/// # Safety
/// The CPU has AVX2 and FMA, and the factors have the elements that `steps` names.
#[inline]
#[target_feature(enable = "avx2,fma")]
pub(super) unsafe fn add_steps(sums: &mut [__m256], steps: Steps<'_, f32>) -> usize {
    let count = steps.count / UNROLLED * UNROLLED;
    if count == 0 {
        return 0;
    }
    // SAFETY: `back` rises from `count` elements before each `end` to 0, so the loop reads the
    // first `count` elements of each left row, and as many rows on the right. It writes no memory.
    unsafe {
        asm!(
            "2:",
            step!("0", "{right}", "{ahead}"),
            step!("4", "{right} + {stride}", "{ahead} + {pace}"),
            "lea {right}, [{right} + 2 * {stride}]",
            "lea {ahead}, [{ahead} + 2 * {pace}]",
            step!("8", "{right}", "{ahead}"),
            step!("12", "{right} + {stride}", "{ahead} + {pace}"),
            "lea {right}, [{right} + 2 * {stride}]",
            "lea {ahead}, [{ahead} + 2 * {pace}]",
            "add {back}, 16",
            "jnz 2b",
            back = inout(reg) (count * size_of::<f32>()).wrapping_neg() => _,
            end0 = in(reg) steps.left[0].add(count),
            end1 = in(reg) steps.left[1].add(count),
            end2 = in(reg) steps.left[2].add(count),
            end3 = in(reg) steps.left[3].add(count),
            end4 = in(reg) steps.left[4].add(count),
            end5 = in(reg) steps.left[5].add(count),
            right = inout(reg) steps.right => _,
            stride = in(reg) steps.right_stride * size_of::<f32>(),
            ahead = inout(reg) steps.ahead => _,
            pace = in(reg) steps.pace,
            low0 = inout(ymm_reg) sums[0], high0 = inout(ymm_reg) sums[1],
            low1 = inout(ymm_reg) sums[2], high1 = inout(ymm_reg) sums[3],
            low2 = inout(ymm_reg) sums[4], high2 = inout(ymm_reg) sums[5],
            low3 = inout(ymm_reg) sums[6], high3 = inout(ymm_reg) sums[7],
            low4 = inout(ymm_reg) sums[8], high4 = inout(ymm_reg) sums[9],
            low5 = inout(ymm_reg) sums[10], high5 = inout(ymm_reg) sums[11],
            low = out(ymm_reg) _, high = out(ymm_reg) _, factor = out(ymm_reg) _,
            options(nostack, readonly),
        );
    }
    count
}
