//! A reduction over any dimensions, as one over the middle of three.

use c10_core::{Result, Strided, ensure, wrap_dim_or_scalar};

/// How to see a layout as dense `[outer, size, inner]` data, where `size` is what is reduced.
#[derive(Clone, Debug)]
pub struct ReductionPlan {
    order: Vec<i64>,
    size: i64,
    inner: i64,
}

impl ReductionPlan {
    /// For each of `rank` dimensions, whether `dims` has it. With no list, all are reduced.
    ///
    /// # Errors
    /// A dimension is out of range, or is there twice.
    pub fn mask(rank: usize, dims: Option<&[i64]>) -> Result<Vec<bool>> {
        let mut mask = vec![dims.is_none(); rank.max(1)];
        for &dim in dims.unwrap_or_default() {
            let is_new = !std::mem::replace(&mut mask[wrap_dim_or_scalar(dim, rank)?], true);
            ensure!(is_new, InvalidArgument, "dimension {dim} is in the list twice");
        }
        mask.truncate(rank);
        Ok(mask)
    }

    /// The plan that follows the order of the memory most closely, and leaves the result row-major.
    pub fn new(layout: &Strided, mask: &[bool]) -> Self {
        let (sizes, strides) = (layout.sizes(), layout.strides());
        let (mut reduced, kept): (Vec<_>, Vec<_>) = (0..layout.rank()).partition(|&dim| mask[dim]);
        reduced.sort_by_key(|&dim| std::cmp::Reverse(strides[dim]));
        let least = reduced.iter().filter(|&&dim| sizes[dim] > 1).map(|&dim| strides[dim]).min();
        let is_outside = |&dim: &usize| sizes[dim] > 1 && Some(strides[dim]) >= least;
        let (outer, inner) =
            kept.split_at(kept.iter().rposition(is_outside).map_or(0, |at| at + 1));
        let count =
            |dims: &[usize]| dims.iter().fold(1i64, |count, &dim| count.saturating_mul(sizes[dim]));
        let order = [outer, &reduced, inner].concat().into_iter().map(|dim| dim as i64).collect();
        Self { order, size: count(&reduced), inner: count(inner) }
    }

    /// The permutation whose row-major data is `[outer, size, inner]`.
    pub fn order(&self) -> &[i64] {
        &self.order
    }

    /// `[size, inner]`.
    pub fn sizes(&self) -> [usize; 2] {
        [self.size as usize, self.inner as usize]
    }
}
