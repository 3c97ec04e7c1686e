//! The lists of tensors that operators take.

use std::borrow::Cow;
use std::ops::Deref;

use super::Tensor;

/// A slice, array or vector of tensors or of references to them. This trait is sealed.
///
/// `Depth` counts the pointers before the slice, and is always inferred. An array of references has
/// 1 to 32 of them, so that `&[]` needs no type; give more as a slice.
pub trait TensorList<Depth>: sealed::TensorList<Depth> {}

impl<Depth, L: sealed::TensorList<Depth> + ?Sized> TensorList<Depth> for L {}

mod sealed {
    pub trait TensorList<Depth> {
        fn tensors(&self) -> std::borrow::Cow<'_, [super::Tensor]>;
    }
}

impl sealed::TensorList<()> for [Tensor] {
    fn tensors(&self) -> Cow<'_, [Tensor]> {
        self.into()
    }
}

impl<const N: usize> sealed::TensorList<()> for [Tensor; N] {
    fn tensors(&self) -> Cow<'_, [Tensor]> {
        self.into()
    }
}

impl<Depth, P: Deref<Target: sealed::TensorList<Depth>>> sealed::TensorList<(Depth,)> for P {
    fn tensors(&self) -> Cow<'_, [Tensor]> {
        (**self).tensors()
    }
}

macro_rules! of_references {
    ($($count:literal)+) => { of_references!([&Tensor] $(, [&Tensor; $count])+); };
    ($($list:ty),+) => {$(
        impl sealed::TensorList<()> for $list {
            fn tensors(&self) -> Cow<'_, [Tensor]> {
                self.iter().copied().cloned().collect()
            }
        }
    )+};
}

of_references!(1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30 31 32);

pub(crate) fn listed<Depth>(list: &(impl TensorList<Depth> + ?Sized)) -> Cow<'_, [Tensor]> {
    list.tensors()
}
