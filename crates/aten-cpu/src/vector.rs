//! Compiles a plain loop once for each instruction set, and runs the one that the copy kernels use.
//!
//! A multiplication is fused with an addition only where the loop says so, so every set gives the
//! same bits.

#[cfg(target_arch = "x86_64")]
#[derive(Clone, Copy)]
pub(crate) enum InstructionSet {
    Default,
    Avx2,
    Avx512,
}

/// [`capability`](crate::copy::capability), in a form that is quick to ask for.
#[cfg(target_arch = "x86_64")]
#[inline]
pub(crate) fn instruction_set() -> InstructionSet {
    use std::sync::atomic::{AtomicU8, Ordering::Relaxed};
    static KNOWN: AtomicU8 = AtomicU8::new(0);
    #[cold]
    fn learn() -> InstructionSet {
        KNOWN.store(
            ["avx2", "avx512"]
                .iter()
                .position(|&it| it == crate::copy::capability())
                .map_or(1, |it| it as u8 + 2),
            Relaxed,
        );
        instruction_set()
    }
    match KNOWN.load(Relaxed) {
        1 => InstructionSet::Default,
        2 => InstructionSet::Avx2,
        3 => InstructionSet::Avx512,
        _ => learn(),
    }
}

/// Runs `work`, which must be marked `#[inline(always)]`, as must whatever it calls in its loops.
#[inline(always)]
pub(crate) fn on_best_set<R>(work: impl FnOnce() -> R) -> R {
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
        match instruction_set() {
            // SAFETY: a set is chosen only if the CPU has it.
            InstructionSet::Avx512 => return unsafe { avx512(work) },
            // SAFETY: this set is chosen only if the CPU has both features.
            InstructionSet::Avx2 => return unsafe { avx2(work) },
            InstructionSet::Default => {}
        }
    }
    work()
}

/// Evaluates an expression through [`on_best_set`], perhaps only if a constant holds.
///
/// A closure that is named first would be called through a shim. That is not always inlined, and
/// the loop in it then loses its instruction set.
macro_rules! vectorized {
    (if $is_worth:expr => $work:block) => {
        if const { $is_worth } { $crate::vector::vectorized!($work) } else $work
    };
    ($work:expr $(,)?) => {
        $crate::vector::on_best_set(
            #[inline(always)]
            || $work,
        )
    };
}
pub(crate) use vectorized;

/// Marks a loop whose every turn fills vectors by itself. The compiler would otherwise put several
/// turns side by side, and gather their elements one at a time.
#[inline(always)]
pub(crate) fn keep_turns_apart() {
    std::hint::black_box(());
}

/// Fills `out` from the start of `src`, where a call of `memcpy` would cost more than the copy.
#[inline(always)]
pub(crate) fn copy_row<T: Copy>(out: &mut [T], src: &[T]) {
    /// The last block overlaps the one before it.
    #[inline(always)]
    fn in_blocks<T: Copy, const N: usize>(out: &mut [T], src: &[T]) {
        let (src, last) = (&src[..out.len()], out.len() - N);
        for (out, src) in out.as_chunks_mut::<N>().0.iter_mut().zip(src.as_chunks().0) {
            keep_turns_apart();
            *out = *src;
        }
        out[last..][..N].copy_from_slice(&src[last..][..N]);
    }
    match out.len() {
        16.. => in_blocks::<T, 16>(out, src),
        4.. => in_blocks::<T, 4>(out, src),
        1.. => in_blocks::<T, 1>(out, src),
        0 => {}
    }
}

/// `known`, with `step` applied to each and its partner. A longer array would be kept in memory.
#[inline(always)]
pub(crate) fn zipped<T: Copy>(
    mut known: [T; 16],
    values: &[T; 16],
    step: impl Fn(T, T) -> T,
) -> [T; 16] {
    for lane in 0..16 {
        known[lane] = step(known[lane], values[lane]);
    }
    known
}

/// Folds `values` in many independent strands, which the compiler keeps in vector registers.
#[inline(always)]
pub(crate) fn fold<T: Copy>(
    values: &[T],
    start: T,
    step: impl Fn(T, T) -> T + Copy,
    join: impl Fn(T, T) -> T + Copy,
) -> T {
    if values.len() < 16 {
        return values.iter().fold(start, |known, &it| step(known, it));
    }
    let ((groups, rest), [mut a, mut b, mut c, mut d]) = (values.as_chunks(), [[start; 16]; 4]);
    let (fours, groups) = groups.as_chunks::<4>();
    for four in fours {
        (a, b) = (zipped(a, &four[0], step), zipped(b, &four[1], step));
        (c, d) = (zipped(c, &four[2], step), zipped(d, &four[3], step));
    }
    let mut few = zipped(zipped(a, &c, join), &zipped(b, &d, join), join);
    for group in groups {
        few = zipped(few, group, step);
    }
    let mut result = halve(few, join);
    for &value in rest {
        result = step(result, value);
    }
    result
}

/// Joins the halves of `values`, until one is left.
#[inline(always)]
pub(crate) fn halve<T: Copy>(values: [T; 16], join: impl Fn(T, T) -> T) -> T {
    /// A load cannot take its value from a pending store that spans two lines.
    #[repr(align(64))]
    struct Aligned<T>([T; 16]);
    // Seen from here, the loop that made the values would get vectors as short as the last halves.
    let Aligned(values) = std::hint::black_box(Aligned(values));
    let values: [T; 8] = std::array::from_fn(
        #[inline(always)]
        |it| join(values[it], values[it + 8]),
    );
    let values: [T; 4] = std::array::from_fn(
        #[inline(always)]
        |it| join(values[it], values[it + 4]),
    );
    join(join(values[0], values[2]), join(values[1], values[3]))
}
