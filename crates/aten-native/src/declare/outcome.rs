//! From what a kernel gives to a boxed result, and from that to what a Rust function returns.

use c10_core::dispatch::Returned;
use c10_core::{Result, Scalar, bail};

use crate::Tensor;
use crate::execute::Pointwise;

/// What a kernel gives.
pub(crate) enum Outcome<'a> {
    Done(Returned),
    /// Yet to run, so that it can write straight into a given tensor.
    Pointwise(Pointwise<'a>),
}

impl Outcome<'_> {
    pub(super) fn finish(self) -> Result<Returned> {
        match self {
            Self::Done(returned) => Ok(returned),
            Self::Pointwise(pointwise) => Ok(Returned::Tensor(pointwise.run()?.into())),
        }
    }
}

impl<'a> From<Pointwise<'a>> for Outcome<'a> {
    fn from(pointwise: Pointwise<'a>) -> Self {
        Self::Pointwise(pointwise)
    }
}

pub(crate) trait FromReturned: Sized {
    fn from_returned(returned: Returned) -> Result<Self>;
}

macro_rules! results {
    ($($type:ty: $plain:pat => $boxed:expr, $pattern:pat $(if $test:expr)? => $unboxed:expr;)+) => {$(
        impl From<$type> for Outcome<'_> {
            fn from($plain: $type) -> Self {
                Self::Done($boxed)
            }
        }

        impl FromReturned for $type {
            #[allow(unreachable_patterns, reason = "an in-place method drops its result")]
            #[inline(always)]
            fn from_returned(returned: Returned) -> Result<Self> {
                match returned {
                    $pattern $(if $test)? => $unboxed,
                    _ => bail!(InvalidArgument, "a kernel or a mode returned the wrong kind of value"),
                }
            }
        }
    )+};
}

results! {
    (): () => Returned::Nothing, _ => Ok(());
    bool: it => Returned::Bool(it), Returned::Bool(it) => Ok(it);
    i64: it => Returned::Int(it), Returned::Int(it) => Ok(it);
    Scalar: it => Returned::Scalar(it), Returned::Scalar(it) => Ok(it);
    Tensor: it => Returned::Tensor(it.into()), Returned::Tensor(it) => it.try_into();
    Vec<Tensor>: it => Returned::Tensors(it.into_iter().map(Into::into).collect()),
        Returned::Tensors(it) => Tensor::wrap_all(Ok(it));
    (Tensor, Tensor): (a, b) => Returned::Tensors(vec![a.into(), b.into()]),
        Returned::Tensors(it) if it.len() == 2 => {
            Tensor::from_impls(&it).map(|it| (it[0].clone(), it[1].clone()))
        };
    (Tensor, Tensor, Tensor): (a, b, c) => Returned::Tensors(vec![a.into(), b.into(), c.into()]),
        Returned::Tensors(it) if it.len() == 3 => {
            Tensor::from_impls(&it).map(|it| (it[0].clone(), it[1].clone(), it[2].clone()))
        };
}
