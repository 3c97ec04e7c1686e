//! The structs of `kernels/*.cu`, field for field.

use aten_geometry::plan::Dim;
use c10_core::ScalarType;

use crate::checks::Fault;

/// The unsigned integer that a kernel counts in.
pub(crate) trait Index: Copy + Default + Send + Sync + 'static {
    /// The last part of a kernel's name.
    const NAME: &'static str;
    /// One loop for each bit.
    type Loops: AsMut<[Loop<Self>]> + Copy + Send + Sync;

    fn no_loops() -> Self::Loops;

    fn truncate(value: u64) -> Self;
}

macro_rules! index {
    ($($type:ident $name:literal),+) => {$(
        impl Index for $type {
            const NAME: &'static str = $name;
            type Loops = [Loop<Self>; Self::BITS as usize];

            fn no_loops() -> Self::Loops {
                [Loop::default(); _]
            }

            fn truncate(value: u64) -> Self {
                value as Self
            }
        }
    )+};
}

index!(u32 "32", u64 "64");

/// `n / divisor` is `(high_half(n * multiplier) + n) >> shift`, if the top bit of `n` is clear.
/// This is the method of Granlund and Montgomery.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub(crate) struct Divider<I> {
    divisor: I,
    multiplier: I,
    shift: I,
}

impl<I: Index> Divider<I> {
    /// `divisor` is positive, and its top bit as an `I` is clear.
    pub fn new(divisor: u64) -> Self {
        let power = divisor.next_power_of_two();
        let multiplier =
            (u128::from(power - divisor) << (size_of::<I>() * 8)) / u128::from(divisor);
        Self {
            divisor: I::truncate(divisor),
            multiplier: I::truncate(multiplier as u64 + 1),
            shift: I::truncate(power.ilog2().into()),
        }
    }
}

#[derive(Clone, Copy, Default)]
#[repr(C)]
pub(crate) struct Loop<I> {
    size: Divider<I>,
    dst_stride: I,
    src_stride: I,
}

impl<I: Index> Loop<I> {
    pub fn new(dim: &Dim) -> Self {
        Self {
            size: Divider::new(dim.size as u64),
            dst_stride: I::truncate(dim.dst_stride as u64),
            src_stride: I::truncate(dim.src_stride as u64),
        }
    }
}

/// The loops of a launch whose count fits `I`, and so are few enough.
pub(super) fn loops<'a, I: Index>(dims: impl IntoIterator<Item = &'a Dim>) -> I::Loops {
    let mut loops = I::no_loops();
    loops.as_mut().iter_mut().zip(dims).for_each(|(slot, dim)| *slot = Loop::new(dim));
    loops
}

#[derive(Clone, Copy, Default)]
#[repr(C)]
pub(super) struct ElementType {
    dtype: u32,
    size: u32,
}

impl From<ScalarType> for ElementType {
    fn from(dtype: ScalarType) -> Self {
        Self { dtype: dtype as u32, size: dtype.item_size() as u32 }
    }
}

#[derive(Clone, Copy, Default)]
#[repr(C)]
pub(super) struct Operands {
    pub dst: u64,
    pub src: u64,
    pub pattern: [u8; 16],
    pub plane: u64,
    pub difference: u64,
    pub dst_type: ElementType,
    pub src_type: ElementType,
}

#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Strided<I: Index> {
    pub operands: Operands,
    pub indices: u64,
    pub bound: u64,
    pub count: u64,
    pub fault: Fault,
    pub rank: u32,
    pub indexed_loop: u32,
    pub indices_pick_dst: u64,
    pub loops: I::Loops,
}

#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Transpose<I: Index> {
    pub dst: u64,
    pub src: u64,
    pub columns: u64,
    pub rows: u64,
    pub first_row_loop: u32,
    pub first_batch_loop: u32,
    pub rank: u32,
    pub packed: u32,
    pub tiles_across: Divider<I>,
    pub tiles_down: Divider<I>,
    pub loops: I::Loops,
}

#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Piece {
    pub dst: u64,
    pub src: u64,
    pub first_loop: u32,
    pub rank: u32,
    pub src_type: ElementType,
}

#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Segments {
    pub starts: u64,
    pub pieces: u64,
    pub loops: u64,
    pub piece_count: u64,
    pub count: u64,
    pub dst_type: ElementType,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dividers_are_exact_up_to_the_top_bit() {
        fn check<I: Index + Into<u128>>() {
            let bits = size_of::<I>() * 8;
            let top = (1u128 << (bits - 1)) - 1;
            let near_powers = (1..bits - 1).flat_map(|p| [(1 << p) - 1, 1 << p, (1 << p) + 1]);
            for divisor in (1..300).chain(near_powers).chain([top / 3, top]) {
                let Divider { multiplier, shift, .. } = Divider::<I>::new(divisor as u64);
                let last_multiple = top / divisor * divisor;
                for n in [0, 1, divisor - 1, divisor, last_multiple - 1, last_multiple, top] {
                    let sum = ((n * multiplier.into()) >> bits) + n;
                    assert_eq!((sum >> bits, sum >> shift.into()), (0, n / divisor));
                }
            }
        }
        check::<u32>();
        check::<u64>();
    }
}
