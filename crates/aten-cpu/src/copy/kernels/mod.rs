//! The innermost loops. Each is written once, and compiled for every instruction set.
//!
//! A kernel may be called only on a CPU that has its set, with a source that is valid to read
//! and a destination that is valid to write, at every element that its arguments describe. The
//! two are disjoint. Neither need be aligned, and the destination may be uninitialised.

mod cast;
mod moves;
mod stream;
mod transpose;

use c10_core::ScalarType;

#[cfg(target_arch = "x86_64")]
pub(super) use self::cast::cast_in_groups;
pub(super) use self::cast::hub;
pub(super) use self::moves::{copy_ends, copy_short, move_elements, with_half, with_word};
pub(super) use self::stream::{Stream, Tails};
pub(super) use self::transpose::Matrix;
use super::arch::Isa;
use super::axes::{Axis, Cursor};

/// Two nested loops: `outer.size` rows of `inner.size` elements.
#[derive(Clone, Copy, Debug)]
pub(super) struct Block {
    pub at: Cursor,
    pub inner: Axis,
    pub outer: Axis,
}

impl Block {
    /// The start of each row.
    #[inline(always)]
    pub fn rows(&self) -> impl Iterator<Item = Cursor> + use<> {
        let Self { at, outer, .. } = *self;
        (0..outer.size).map(move |row| at.step(outer, row))
    }
}

pub(super) type BlockFn = unsafe fn(&Block);

/// A loop over arguments `A`.
pub(super) trait Kernel<A> {
    /// Implementations are always inlined, so that they take on their caller's instruction set.
    ///
    /// # Safety
    /// As the module says.
    unsafe fn run<I: Isa>(args: &A);
}

/// The kernels of one instruction set. A set is handed out only if the CPU has it.
pub(super) trait KernelSet: Sync {
    fn name(&self) -> &'static str;

    /// The size of the widest register.
    fn vector_bytes(&self) -> usize;

    /// The kernel that moves blocks of this shape, with elements of `width` bytes.
    fn mover(&self, width: usize, inner: Axis, outer: Axis) -> BlockFn;

    /// The kernel that transposes a matrix of this shape in registers, unless it is too narrow.
    fn transposer(&self, width: usize, rows: usize, columns: usize) -> Option<unsafe fn(&Matrix)>;

    /// The kernel that casts contiguous rows. A pair without one has a [`hub`].
    fn caster(&self, to: ScalarType, from: ScalarType) -> Option<BlockFn>;

    /// The kernel that writes rows past the caches.
    fn streamer(&self) -> unsafe fn(&Stream);
}

impl<I: Isa> KernelSet for I {
    fn name(&self) -> &'static str {
        I::NAME
    }

    fn vector_bytes(&self) -> usize {
        size_of::<I::Wide>()
    }

    fn mover(&self, width: usize, inner: Axis, outer: Axis) -> BlockFn {
        moves::select::<I>(width, inner, outer)
    }

    fn transposer(&self, width: usize, rows: usize, columns: usize) -> Option<unsafe fn(&Matrix)> {
        transpose::select::<I>(width, rows, columns)
    }

    fn caster(&self, to: ScalarType, from: ScalarType) -> Option<BlockFn> {
        cast::select::<I>(to, from)
    }

    fn streamer(&self) -> unsafe fn(&Stream) {
        // SAFETY: whoever calls the kernel vouches for its arguments.
        |args| unsafe { I::enter::<_, stream::StreamRows>(args) }
    }
}
