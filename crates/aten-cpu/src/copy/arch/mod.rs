//! The instruction sets, and the one place that chooses among them.

#[cfg(all(target_arch = "aarch64", target_feature = "neon"))]
mod neon;
#[cfg(any(
    test,
    not(any(target_arch = "x86_64", all(target_arch = "aarch64", target_feature = "neon")))
))]
mod plain;
#[cfg(target_arch = "x86_64")]
mod x86;

#[cfg(all(target_arch = "aarch64", target_feature = "neon"))]
use neon as native;
use once_cell::race::OnceBox;
#[cfg(not(any(
    target_arch = "x86_64",
    all(target_arch = "aarch64", target_feature = "neon")
)))]
use plain as native;
#[cfg(target_arch = "x86_64")]
use x86 as native;

pub(crate) use self::native::{fence, prefetch};
use super::kernels::{BlockFn, Kernel, KernelSet, copy_short};

/// The bytes in a cache line.
pub(crate) const LINE: usize = 64;

/// A vector register, made of lanes of 16 bytes.
///
/// Every method needs a CPU that has such registers. Those with a pointer need it to be valid
/// for a whole vector.
pub(super) trait Vector: Copy {
    const LANES: usize = size_of::<Self>() / 16;

    /// Within each lane, alternates the elements of `self` and `other`, `WIDTH` bytes each.
    /// Gives the result for the lower halves of the lanes, and that for the upper.
    unsafe fn zip<const WIDTH: usize>(self, other: Self) -> [Self; 2];

    /// The even lanes of `self` and then of `other`, and likewise the odd ones.
    #[inline(always)]
    unsafe fn unzip_lanes(self, other: Self) -> [Self; 2] {
        [self, other]
    }

    /// The bits of `set` where this mask has ones, and those of `clear` elsewhere.
    unsafe fn select(self, set: Self, clear: Self) -> Self;

    /// Stores to an aligned address, past the caches if the CPU can. [`fence`] must follow before
    /// anything else uses the memory.
    #[inline(always)]
    unsafe fn stream(self, dst: *mut Self) {
        // SAFETY: `dst` is aligned and valid to write.
        unsafe { dst.write(self) }
    }
}

/// An instruction set, for which the kernels are compiled.
pub(super) trait Isa: Sync + Sized + 'static {
    /// Its name in `ATEN_CPU_CAPABILITY`.
    const NAME: &'static str;
    /// Kernels from `f16` to `f32` and back, if there are instructions for those.
    const HALF_CASTS: Option<[BlockFn; 2]> = None;

    /// Its registers, from the widest down. A set with fewer kinds repeats the last.
    type Wide: Vector;
    type Middle: Vector;
    type Narrow: Vector;

    /// Runs the kernel `K`, compiled for this set.
    ///
    /// # Safety
    /// The CPU has this set, and `K` is safe to run on `args`.
    unsafe fn enter<A, K: Kernel<A>>(args: &A) {
        // SAFETY: the CPU has this set, and `K` is safe to run on `args`.
        unsafe { K::run::<Self>(args) }
    }

    /// Copies `len` bytes, fewer than a line.
    ///
    /// # Safety
    /// The CPU has this set, and the ranges are valid and disjoint.
    #[inline(always)]
    unsafe fn copy_part_of_line(dst: *mut u8, src: *const u8, len: usize) {
        // SAFETY: the ranges are valid and disjoint, and shorter than two lines.
        unsafe { copy_short(dst, src, len) }
    }
}

/// Every kernel set that this CPU can run, with the one that other architectures get.
#[cfg(test)]
pub(super) fn testable() -> Vec<&'static dyn KernelSet> {
    [plain::supported(), native::supported()].concat()
}

/// The kernel set in use.
#[inline]
pub(super) fn selected() -> &'static dyn KernelSet {
    static SELECTED: OnceBox<&'static dyn KernelSet> = OnceBox::new();
    *SELECTED.get_or_init(|| {
        let sets = native::supported();
        let forced = std::env::var("ATEN_CPU_CAPABILITY").unwrap_or_default();
        let index = sets.iter().position(|set| forced.eq_ignore_ascii_case(set.name()));
        Box::new(sets[index.unwrap_or(sets.len() - 1)])
    })
}

/// The name of the kernels in use: `avx512`, `avx2`, or `default` for the portable ones.
///
/// They are the fastest that the CPU has. The environment variable `ATEN_CPU_CAPABILITY`, read
/// once, picks others by name; a name that this CPU cannot run is ignored.
#[doc(alias = "get_cpu_capability")]
pub fn capability() -> &'static str {
    selected().name()
}
