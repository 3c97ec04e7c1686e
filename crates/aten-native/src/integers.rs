//! Sizes and indices of any integer type.
//!
//! Methods take `i64` alone. If they took `usize` too, a bare literal would be inferred as `i32`,
//! which overflows sooner and changes the dtype of a tensor that is made from the same variable.

use std::ops::{Range, RangeFrom, RangeFull, RangeInclusive, RangeTo, RangeToInclusive};

/// The sizes or dimensions that methods take, from integers of any types. `..list` takes them from
/// a slice. A size too large for `i64` is refused where it is used.
///
/// ```
/// use aten_native::{Tensor, sizes};
/// let (values, rows) = (vec![0u8; 6], 2usize);
/// let x = Tensor::from_slice(&values, sizes![rows, values.len() / rows])?;
/// assert_eq!(x.view(sizes![-1, rows])?.sizes()?, sizes![..[3usize, 2]]);
/// # Ok::<(), aten_native::Error>(())
/// ```
#[macro_export]
macro_rules! sizes {
    (..$list:expr) => {
        $list.iter().map(|&size| $crate::Signed::signed(size)).collect::<::std::vec::Vec<i64>>()
    };
    ($($size:expr),* $(,)?) => {
        [$($crate::Signed::signed($size)),*]
    };
}

/// What [`Tensor::i`](crate::Tensor::i) takes, from integers and ranges of any types.
///
/// ```
/// use aten_native::{Tensor, index};
/// let x = Tensor::from_vec(vec![1, 2, 3, 4, 5, 6], [2, 3])?;
/// let start = 1usize;
/// assert_eq!(x.i(index![-1, start..start + 2])?.to_vec::<i32>()?, [5, 6]);
/// # Ok::<(), aten_native::Error>(())
/// ```
#[macro_export]
macro_rules! index {
    ($($part:expr),+ $(,)?) => {
        ($($crate::Signed::signed($part),)+)
    };
}

/// An integer, or a range of them, that [`sizes!`] and [`index!`] take.
#[doc(hidden)]
pub trait Signed {
    type Output;

    fn signed(self) -> Self::Output;
}

macro_rules! integers {
    ($($type:ty),+) => {$(
        impl Signed for $type {
            type Output = i64;

            fn signed(self) -> i64 {
                i64::try_from(self as i128).unwrap_or(i64::MAX)
            }
        }
    )+};
}

integers!(i8, i16, i32, i64, isize, u8, u16, u32, u64, usize);

macro_rules! ranges {
    ($($range:ident: $it:ident => $signed:expr;)+) => {$(
        impl<T: Signed<Output = i64> + Copy> Signed for $range<T> {
            type Output = $range<i64>;

            fn signed(self) -> $range<i64> {
                let $it = self;
                $signed
            }
        }
    )+};
}

ranges! {
    Range: it => it.start.signed()..it.end.signed();
    RangeFrom: it => it.start.signed()..;
    RangeTo: it => ..it.end.signed();
    RangeInclusive: it => it.start().signed()..=it.end().signed();
    RangeToInclusive: it => ..=it.end.signed();
}

impl Signed for RangeFull {
    type Output = Self;

    fn signed(self) -> Self {
        self
    }
}
