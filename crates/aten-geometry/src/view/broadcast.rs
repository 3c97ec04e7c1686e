//! Repeating dimensions of size 1.

use super::Axes;
use crate::{Int, Result, Sizes, Strided};

/// Repeats dimensions of size 1, and adds leading ones, to reach `sizes`. A size of -1 keeps the
/// one that is there.
///
/// # Errors
/// There are too few sizes, or one is for a dimension whose size is neither that nor 1.
#[inline]
#[doc(alias = "inferExpandGeometry", alias = "broadcast_to")]
pub fn expand<I: Int>(base: &Strided<I>, sizes: &[I]) -> Result<Strided<I>> {
    let axes = Axes::of(base);
    let old = axes.sizes;
    require!(
        sizes.len() >= old.len(),
        Shape,
        "sizes {old:?} cannot expand to {sizes:?}, which has fewer dimensions"
    );
    let added = sizes.len() - old.len();
    let mut inner = (I::from(0), I::from(0));
    Strided::from_fn(sizes.len(), base.offset(), |dim| {
        let target = &sizes[dim];
        let (size, stride) = match dim.checked_sub(added) {
            Some(dim) => axes.at(dim),
            None => (1.into(), inner.0.times(&inner.1)?),
        };
        inner = if size.equals(target)? || dim >= added && target.is(-1)? {
            (size, stride)
        } else {
            require!(
                size.is(1)?,
                Shape,
                "sizes {old:?} cannot expand to {sizes:?}: dimension {dim} has size {size}, and \
                 only a size of 1 can be repeated"
            );
            require!(
                !target.is_below_zero()?,
                Shape,
                "sizes {old:?} cannot expand to {sizes:?}: dimension {dim} cannot have size \
                 {target}; -1 keeps a size, but only of a dimension that exists"
            );
            (target.clone(), 0.into())
        };
        Ok(inner.clone())
    })
}

/// The sizes that both `a` and `b` expand to, matching dimensions from the last.
///
/// # Errors
/// A size is negative, or two matching sizes differ and neither is 1.
#[doc(alias = "broadcast_shapes")]
pub fn broadcast_sizes<I: Int>(a: &[I], b: &[I]) -> Result<Sizes<I>> {
    for size in a.iter().chain(b) {
        require!(!size.is_below_zero()?, Shape, "sizes {a:?} and {b:?} include a negative one");
    }
    let (longer, shorter) = if a.len() >= b.len() { (a, b) } else { (b, a) };
    let mut sizes = Sizes(longer.into());
    for (size, other) in sizes.0.iter_mut().rev().zip(shorter.iter().rev()) {
        if !size.known_equal(other) && !other.is(1)? {
            require!(
                size.is(1)? || size.equals(other)?,
                Shape,
                "sizes {a:?} and {b:?} do not broadcast: {size} and {other} differ, and neither is 1"
            );
            *size = other.clone();
        }
    }
    Ok(sizes)
}
