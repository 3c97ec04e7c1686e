//! PyTorch's view operators, as functions from one layout to another.
//!
//! Each gives PyTorch's sizes, strides and offset, also where a size is 0 or 1, and refuses what
//! PyTorch refuses. Dimensions may count from the end. Up to rank 5 nothing allocates.
//!
//! The functions work on `i64` and on [`SymInt`](crate::SymInt). Besides the errors that it lists,
//! each fails if arithmetic overflows, if the result's rank is above 64, or if a symbolic
//! comparison cannot be decided.
//!
//! ```
//! use aten_geometry::{ShapeEnv, Strided, view};
//! let tokens = ShapeEnv::new().symbol("tokens", 2.., None)?;
//! let hidden = Strided::contiguous(&[tokens, 768.into()])?;
//! let heads = view::view(&hidden, &[(-1).into(), 12.into(), 64.into()])?;
//! let heads = view::transpose(&heads, 0, 1)?;
//! assert_eq!(format!("{heads:?}"), "sizes [12, tokens, 64], strides [64, 768, 1], offset 0");
//! # Ok::<(), aten_geometry::Error>(())
//! ```

/// Like `ensure!`, but builds the message out of line, from copies of what it names. That keeps
/// the caller's values in registers.
macro_rules! require {
    ($condition:expr, $kind:ident, $message:literal) => {
        if $condition {
        } else {
            return Err($crate::view::refusal($crate::ErrorKind::$kind, move || format!($message)));
        }
    };
}

mod broadcast;
mod order;
mod pieces;
mod reshape;
mod subset;

pub use broadcast::{broadcast_sizes, expand};
pub use order::{movedim, permute, squeeze, squeeze_all, transpose, unsqueeze};
pub use pieces::{chunk, split, split_with_sizes, unbind};
pub use reshape::{flatten_sizes, infer_sizes, try_view, unflatten_sizes, view, view_dtype};
pub use subset::{diagonal, narrow, select, slice, unfold};

use crate::{Error, ErrorKind, Int, Result, Strided};

#[cold]
#[inline(never)]
fn refusal(kind: ErrorKind, message: impl FnOnce() -> String) -> Error {
    Error::new(kind, message())
}

/// The sizes and strides of a layout, with one length.
struct Axes<'a, I> {
    sizes: &'a [I],
    strides: &'a [I],
}

impl<'a, I: Int> Axes<'a, I> {
    #[inline(always)]
    fn of(layout: &'a Strided<I>) -> Self {
        let sizes = layout.sizes();
        Self { sizes, strides: &layout.strides()[..sizes.len()] }
    }

    #[inline(always)]
    fn rank(&self) -> usize {
        self.sizes.len()
    }

    #[inline(always)]
    fn at(&self, dim: usize) -> (I, I) {
        (self.sizes[dim].clone(), self.strides[dim].clone())
    }

    /// These axes, with `axis` in place of number `dim`.
    #[inline(always)]
    fn replacing(&self, dim: usize, axis: (I, I), offset: I) -> Result<Strided<I>> {
        Strided::from_fn(self.rank(), offset, |d| {
            Ok(if d == dim { axis.clone() } else { self.at(d) })
        })
    }

    /// These axes, except number `dim`.
    #[inline(always)]
    fn without(&self, dim: usize, offset: I) -> Result<Strided<I>> {
        Strided::from_fn(self.rank() - 1, offset, |d| Ok(self.at(d + usize::from(d >= dim))))
    }
}
