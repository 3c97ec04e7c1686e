//! Whether `Σ step * x` can equal a target, with each `x` in `0..=most`.
//!
//! The search fixes the largest step first, and tries only those `x` that leave something within
//! the reach of the smaller steps and a multiple of their common divisor.
#![allow(missing_docs, clippy::exhaustive_structs, reason = "it is for `aten-geometry` alone")]

use smallvec::SmallVec;

use crate::Strided;

const MAX_STEPS: u32 = 1 << 20;

/// `step` is below 2^63, and the sum of `step * most` over a problem is below 2^127.
#[derive(Clone, Copy, Debug)]
pub struct Term {
    pub step: i128,
    pub most: i128,
}

pub type Terms = SmallVec<[Term; 12]>;

/// A term, and what is needed about those with smaller steps.
struct Level {
    term: Term,
    inner_reach: i128,
    /// The greatest common divisor of this step and the smaller ones.
    divisor: i128,
    /// The values of `x` worth trying are this far apart.
    period: i128,
    /// The inverse of `step / divisor`, modulo `period`.
    inverse: i128,
}

/// One allowance of work, for any number of problems. An answer is `None` once that is spent.
#[derive(Debug)]
pub struct Solver {
    steps_left: u32,
}

impl Default for Solver {
    fn default() -> Self {
        Self { steps_left: MAX_STEPS }
    }
}

/// The dimensions with more than one entry.
pub fn axes(layout: &Strided) -> impl Iterator<Item = Term> {
    let axes = layout.sizes().iter().zip(layout.strides()).filter(|&(&size, _)| size > 1);
    axes.map(|(&size, &stride)| Term { step: stride.into(), most: (size - 1).into() })
}

impl Solver {
    /// Whether two layouts, each with the size of its elements, have a byte in common. `distance`
    /// is from the first byte of the first to the last byte of the second.
    ///
    /// Walking forward from the one and backward from the other, they meet if their steps add up
    /// to that.
    pub fn can_meet(&mut self, views: [(&Strided, usize); 2], distance: i64) -> Option<bool> {
        let [a_size, b_size] = views.map(|(_, item_size)| item_size as i128);
        // Elements start on multiples of this unit, so it is enough to look at the first byte of each.
        let (unit, _) = extended_gcd(a_size, b_size);
        let mut terms = Terms::new();
        for (layout, item_size) in [(views[0].0, a_size), (views[1].0, b_size)] {
            terms.extend(axes(layout).map(|axis| Term { step: axis.step * item_size, ..axis }));
            terms.push(Term { step: unit, most: item_size / unit - 1 });
        }
        self.can_sum_to(terms, i128::from(distance) - (unit - 1))
    }

    pub fn can_sum_to(&mut self, terms: Terms, target: i128) -> Option<bool> {
        let mut levels = SmallVec::<[Level; 12]>::new();
        let (mut inner_reach, mut inner_divisor) = (0, 0);
        for term in merged(terms) {
            let (divisor, inverse) = extended_gcd(term.step, inner_divisor);
            let period = (inner_divisor / divisor).max(1);
            let inverse = inverse.rem_euclid(period);
            levels.push(Level { term, inner_reach, divisor, period, inverse });
            (inner_reach, inner_divisor) = (inner_reach + term.step * term.most, divisor);
        }
        if (0..=inner_reach).contains(&target) { self.search(&levels, target) } else { Some(false) }
    }

    /// `target` is within the reach of `levels`. The depth is at most their number.
    fn search(&mut self, levels: &[Level], target: i128) -> Option<bool> {
        let Some((level, inner)) = levels.split_last() else { return Some(true) };
        let Term { step, most } = level.term;
        if target % level.divisor != 0 {
            return Some(false);
        }
        let residue = target / level.divisor % level.period * level.inverse % level.period;
        let least = ((target - level.inner_reach).max(0) + step - 1) / step;
        let mut x = least + (residue - least).rem_euclid(level.period);
        let last = most.min(target / step);
        while x <= last {
            self.steps_left = self.steps_left.checked_sub(1)?;
            if self.search(inner, target - step * x)? {
                return Some(true);
            }
            x += level.period;
        }
        Some(false)
    }
}

/// Sorts by step, and folds each term into a smaller one that reaches its step without a gap.
fn merged(mut terms: Terms) -> Terms {
    terms.retain(|term| term.step > 0 && term.most > 0);
    terms.sort_unstable_by_key(|term| term.step);
    let mut kept = Terms::new();
    for term in terms {
        let fills =
            |small: &Term| term.step % small.step == 0 && term.step / small.step <= small.most + 1;
        match kept.iter_mut().find(|small| fills(small)) {
            Some(small) => small.most += term.step / small.step * term.most,
            None => kept.push(term),
        }
    }
    kept
}

/// The greatest common divisor `g`, and an `x` with `a * x ≡ g` modulo `b`.
pub(crate) fn extended_gcd(mut a: i128, mut b: i128) -> (i128, i128) {
    let (mut x, mut next) = (1, 0);
    while b != 0 {
        (x, next) = (next, x - a / b * next);
        (a, b) = (b, a % b);
    }
    (a, x)
}
