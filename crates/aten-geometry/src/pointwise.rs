//! The sizes and strides of a pointwise operator's result.

use std::cmp::Ordering;

use c10_core::layout::is_contiguous;
use c10_core::{MemoryFormat, Result, Strided};

use crate::{Sizes, view};

/// The sizes that all of `operands` broadcast to.
///
/// # Errors
/// Two differ in a dimension in which neither has size 1.
#[doc(alias = "infer_size", alias = "broadcast_shapes")]
pub fn broadcast_sizes<'a>(operands: impl IntoIterator<Item = &'a [i64]>) -> Result<Sizes> {
    let mut operands = operands.into_iter();
    let first = operands.next().unwrap_or_default().iter().copied().collect();
    operands.try_fold(first, |common: Sizes, sizes| view::broadcast_sizes(&common, sizes))
}

/// A dense layout whose dimensions are ordered as those of `operands`, of which earlier ones count
/// more.
///
/// # Errors
/// They do not broadcast, or the result is too large.
pub fn layout(operands: &[&Strided]) -> Result<Strided> {
    let sizes = broadcast_sizes(operands.iter().map(|it| it.sizes()))?;
    let is_row_major = |it: &&Strided| {
        is_contiguous(it.sizes(), it.strides(), MemoryFormat::Contiguous).unwrap_or(false)
    };
    if operands.iter().all(is_row_major) {
        return Strided::contiguous(&sizes);
    }
    let stride = |layout: &Strided, dim: usize| {
        let own = (dim + layout.rank()).checked_sub(sizes.len())?;
        Some(layout.strides()[own])
            .filter(|&stride| stride != 0 && layout.sizes()[own] == sizes[dim])
    };
    // Whether dimension `a` lies further out than `b`, by the first operand that tells.
    let compare = |a: usize, b: usize| {
        operands.iter().find_map(|layout| match stride(layout, a)?.cmp(&stride(layout, b)?) {
            Ordering::Equal => (sizes[a] > sizes[b]).then_some(true),
            order => Some(order.is_gt()),
        })
    };
    let mut inner_first: Vec<_> = (0..sizes.len()).rev().collect();
    for next in 1..sizes.len() {
        let mut moving = next;
        for earlier in (0..next).rev() {
            match compare(inner_first[earlier], inner_first[moving]) {
                Some(true) => inner_first.swap(earlier, std::mem::replace(&mut moving, earlier)),
                Some(false) => break,
                None => {}
            }
        }
    }
    let (mut strides, mut stride) = (vec![0; sizes.len()], 1i64);
    for dim in inner_first {
        strides[dim] = stride;
        stride = stride.saturating_mul(sizes[dim].max(1));
    }
    Strided::new(&sizes, &strides, 0)
}
