//! Compiles a plain loop once for each instruction set, and runs the one that the copy kernels use.
//!
//! A multiplication is fused with an addition only where the loop says so, so every set gives the
//! same bits.

/// Runs `work`, which must be marked `#[inline(always)]`, as must whatever it calls in its loops.
#[inline(always)]
pub(crate) fn vectorized<R>(work: impl FnOnce() -> R) -> R {
    #[cfg(target_arch = "x86_64")]
    {
        #[target_feature(enable = "avx2,fma")]
        fn avx2<R>(work: impl FnOnce() -> R) -> R {
            work()
        }
        #[target_feature(enable = "avx512f,avx512bw,avx512vl")]
        fn avx512<R>(work: impl FnOnce() -> R) -> R {
            work()
        }
        match crate::copy::capability() {
            // SAFETY: a set is chosen only if the CPU has it.
            "avx512" => return unsafe { avx512(work) },
            // SAFETY: this set is chosen only if the CPU has both features.
            "avx2" => return unsafe { avx2(work) },
            _ => {}
        }
    }
    work()
}

/// Folds `values` in many independent strands, which the compiler keeps in vector registers.
#[inline(always)]
pub(crate) fn fold<T: Copy>(
    values: &[T],
    start: T,
    step: impl Fn(T, T) -> T,
    join: impl Fn(T, T) -> T,
) -> T {
    const STRANDS: usize = 32;
    let (groups, rest) = values.as_chunks::<STRANDS>();
    let mut strands = [start; STRANDS];
    for group in groups {
        for index in 0..STRANDS {
            strands[index] = step(strands[index], group[index]);
        }
    }
    for half in [16, 8, 4, 2, 1] {
        for index in 0..half {
            strands[index] = join(strands[index], strands[index + half]);
        }
    }
    let mut result = strands[0];
    for &value in rest {
        result = step(result, value);
    }
    result
}
