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
    ($bytes:literal, $right:literal, $ahead:literal, $($end:ident $low:ident $high:ident)+) => {concat!(
        "vmovups {low}, [", $right, "]\n",
        "vmovups {high}, [", $right, " + 32]\n",
        "prefetcht1 [", $ahead, "]\n",
        $(
            "vbroadcastss {factor}, dword ptr [{", stringify!($end), "} + {back} + ", $bytes, "]\n",
            "vfmadd231ps {", stringify!($low), "}, {factor}, {low}\n",
            "vfmadd231ps {", stringify!($high), "}, {factor}, {high}\n",
        )+
    )};
}

/// [`Register::add_steps`](super::registers::Register::add_steps), for all whole turns of a tile
/// with four rows or more. A lower one waits for memory.
///
/// # Safety
/// The CPU has AVX2 and FMA, and the factors have the elements that `steps` names.
#[inline]
#[target_feature(enable = "avx2,fma")]
pub(super) unsafe fn add_steps<const HEIGHT: usize>(
    sums: &mut [__m256],
    steps: Steps<'_, f32>,
) -> usize {
    let count = steps.count / UNROLLED * UNROLLED;
    macro_rules! turns {
        ($($row:literal: $end:ident $low:ident $high:ident),+) => {
            asm!(
                "2:",
                step!("0", "{right}", "{ahead}", $($end $low $high)+),
                step!("4", "{right} + {stride}", "{ahead} + {pace}", $($end $low $high)+),
                "lea {right}, [{right} + 2 * {stride}]",
                "lea {ahead}, [{ahead} + 2 * {pace}]",
                step!("8", "{right}", "{ahead}", $($end $low $high)+),
                step!("12", "{right} + {stride}", "{ahead} + {pace}", $($end $low $high)+),
                "lea {right}, [{right} + 2 * {stride}]",
                "lea {ahead}, [{ahead} + 2 * {pace}]",
                "add {back}, 16",
                "jnz 2b",
                back = inout(reg) (count * size_of::<f32>()).wrapping_neg() => _,
                right = inout(reg) steps.right => _,
                stride = in(reg) steps.right_stride * size_of::<f32>(),
                ahead = inout(reg) steps.ahead => _,
                pace = in(reg) steps.pace,
                $(
                    $end = in(reg) steps.left[$row].add(count),
                    $low = inout(ymm_reg) sums[2 * $row],
                    $high = inout(ymm_reg) sums[2 * $row + 1],
                )+
                low = out(ymm_reg) _,
                high = out(ymm_reg) _,
                factor = out(ymm_reg) _,
                options(nostack, readonly),
            )
        };
    }
    // SAFETY: `back` rises from `count` elements before each row's end to 0, so the loop reads the
    // first `count` elements of each left row, and as many rows on the right. It writes no memory.
    unsafe {
        match HEIGHT {
            _ if count == 0 => {}
            4 => turns!(0: a a0 a1, 1: b b0 b1, 2: c c0 c1, 3: d d0 d1),
            5 => turns!(0: a a0 a1, 1: b b0 b1, 2: c c0 c1, 3: d d0 d1, 4: e e0 e1),
            6 => turns!(0: a a0 a1, 1: b b0 b1, 2: c c0 c1, 3: d d0 d1, 4: e e0 e1, 5: f f0 f1),
            _ => return 0,
        }
    }
    count
}
