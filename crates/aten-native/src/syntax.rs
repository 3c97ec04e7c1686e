//! Rust's operators on tensors, and indexing that reads like Python's.

use std::ops::{self, Bound, RangeBounds};

use c10_core::{Element, Result};

use crate::{Operand, Tensor};

macro_rules! binary {
    ($($trait:ident $name:ident => $method:ident),+) => {$(
        impl<O: Operand> ops::$trait<O> for &Tensor {
            type Output = Result<Tensor>;

            fn $name(self, other: O) -> Result<Tensor> {
                Tensor::$method(self, other)
            }
        }

        impl<O: Operand> ops::$trait<O> for Tensor {
            type Output = Result<Tensor>;

            fn $name(self, other: O) -> Result<Tensor> {
                Tensor::$method(&self, other)
            }
        }

        binary!(@number $trait $name $method f64);
        binary!(@number $trait $name $method i64);
    )+};
    (@number $trait:ident $name:ident $method:ident $number:ty) => {
        impl ops::$trait<&Tensor> for $number {
            type Output = Result<Tensor>;

            fn $name(self, other: &Tensor) -> Result<Tensor> {
                Tensor::$method(&beside(self, other)?, other)
            }
        }

        impl ops::$trait<Tensor> for $number {
            type Output = Result<Tensor>;

            fn $name(self, other: Tensor) -> Result<Tensor> {
                ops::$trait::$name(self, &other)
            }
        }
    };
}

binary!(
    Add add => add, Sub sub => sub, Mul mul => mul, Div div => div, Rem rem => remainder,
    BitAnd bitand => bitwise_and, BitOr bitor => bitwise_or, BitXor bitxor => bitwise_xor
);

/// `number` as a tensor that leaves the dtype of a result as the number would.
fn beside(number: impl Element, other: &Tensor) -> Result<Tensor> {
    let dtype = crate::execute::Input::promote(&[other.into(), number.into().into()])?;
    Tensor::from_vec(vec![number], [])?.to_dtype(dtype)
}

macro_rules! unary {
    ($($trait:ident $name:ident => $method:ident for $($type:ty),+;)+) => {$($(
        impl ops::$trait for $type {
            type Output = Result<Tensor>;

            fn $name(self) -> Result<Tensor> {
                Tensor::$method(&self)
            }
        }
    )+)+};
}

unary! {
    Neg neg => neg for Tensor, &Tensor;
    Not not => bitwise_not for Tensor, &Tensor;
}

mod sealed {
    pub trait Subscript {}
}

/// What [`Tensor::i`] takes: an integer, a range, or a tuple of up to six. This trait is sealed.
pub trait Subscript: sealed::Subscript {
    /// Applies it at `dim`, and moves that on past what it keeps.
    #[doc(hidden)]
    fn apply(self, tensor: &Tensor, dim: &mut i64) -> Result<Tensor>;
}

impl sealed::Subscript for i64 {}

impl Subscript for i64 {
    fn apply(self, tensor: &Tensor, dim: &mut i64) -> Result<Tensor> {
        tensor.select(*dim, self)
    }
}

fn slice(range: impl RangeBounds<i64>, tensor: &Tensor, dim: &mut i64) -> Result<Tensor> {
    let start = if let Bound::Included(&start) = range.start_bound() { Some(start) } else { None };
    let end = match range.end_bound() {
        Bound::Included(-1) | Bound::Unbounded => None,
        Bound::Included(last) => Some(last.saturating_add(1)),
        Bound::Excluded(&end) => Some(end),
    };
    *dim += 1;
    if tensor.is_nested() && (start, end) == (None, None) {
        Ok(tensor.clone())
    } else {
        tensor.slice(*dim - 1, start, end, 1)
    }
}

macro_rules! subscripts {
    (ranges $($range:ty),+) => {$(
        impl sealed::Subscript for $range {}

        impl Subscript for $range {
            fn apply(self, tensor: &Tensor, dim: &mut i64) -> Result<Tensor> {
                slice(self, tensor, dim)
            }
        }
    )+};
    (tuples $(($($part:ident $index:tt),+))+) => {$(
        impl<$($part: Subscript),+> sealed::Subscript for ($($part,)+) {}

        impl<$($part: Subscript),+> Subscript for ($($part,)+) {
            fn apply(self, tensor: &Tensor, dim: &mut i64) -> Result<Tensor> {
                let view = tensor.clone();
                $(let view = self.$index.apply(&view, dim)?;)+
                Ok(view)
            }
        }
    )+};
}

subscripts!(ranges ops::RangeFull, ops::Range<i64>, ops::RangeFrom<i64>, ops::RangeTo<i64>, ops::RangeInclusive<i64>, ops::RangeToInclusive<i64>);
subscripts!(tuples (A 0) (A 0, B 1) (A 0, B 1, C 2) (A 0, B 1, C 2, D 3) (A 0, B 1, C 2, D 3, E 4) (A 0, B 1, C 2, D 3, E 4, F 5));

/// # Indexing
impl Tensor {
    /// The view that Python writes as `x[0, 1:, :-1]`. An integer drops its dimension, and a
    /// negative one counts from the end. [`index`](Self::index) takes tensors.
    ///
    /// ```
    /// # use aten_native::Tensor;
    /// let x = Tensor::from_vec(vec![1, 2, 3, 4, 5, 6], [2, 3])?;
    /// assert_eq!(x.i((-1, 1..))?.to_vec::<i32>()?, [5, 6]);
    /// # Ok::<(), aten_native::Error>(())
    /// ```
    ///
    /// # Errors
    /// An integer is out of range, or there are more parts than dimensions.
    #[doc(alias = "__getitem__")]
    pub fn i(&self, subscript: impl Subscript) -> Result<Self> {
        subscript.apply(self, &mut 0).map_err(|error| error.in_operation("i"))
    }
}
