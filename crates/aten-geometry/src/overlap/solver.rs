//! Whether `Σ step * x` can equal a target, with each `x` in `0..=most`.
//!
//! The search fixes the largest step first, and tries only those `x` that leave something within
//! the reach of the smaller steps and a multiple of their common divisor.

use smallvec::SmallVec;

use super::Overlap;

const MAX_STEPS: u32 = 1 << 20;

/// `step` is below 2^63, and the sum of `step * most` over a problem is below 2^127.
#[derive(Clone, Copy)]
pub(super) struct Term {
    pub step: i128,
    pub most: i128,
}

pub(super) type Terms = SmallVec<[Term; 12]>;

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

/// One allowance of work, for any number of problems.
pub(super) struct Solver {
    steps_left: u32,
}

impl Solver {
    pub fn new() -> Self {
        Self { steps_left: MAX_STEPS }
    }

    pub fn can_sum_to(&mut self, terms: Terms, target: i128) -> Overlap {
        let mut levels = SmallVec::<[Level; 12]>::new();
        let (mut inner_reach, mut inner_divisor) = (0, 0);
        for term in merged(terms) {
            let (divisor, inverse) = extended_gcd(term.step, inner_divisor);
            let period = (inner_divisor / divisor).max(1);
            let inverse = inverse.rem_euclid(period);
            levels.push(Level { term, inner_reach, divisor, period, inverse });
            (inner_reach, inner_divisor) = (inner_reach + term.step * term.most, divisor);
        }
        if (0..=inner_reach).contains(&target) { self.search(&levels, target) } else { Overlap::No }
    }

    /// `target` is within the reach of `levels`. The depth is at most their number.
    fn search(&mut self, levels: &[Level], target: i128) -> Overlap {
        let Some((level, inner)) = levels.split_last() else { return Overlap::Yes };
        let Term { step, most } = level.term;
        if target % level.divisor != 0 {
            return Overlap::No;
        }
        let residue = target / level.divisor % level.period * level.inverse % level.period;
        let least = ((target - level.inner_reach).max(0) + step - 1) / step;
        let mut x = least + (residue - least).rem_euclid(level.period);
        let last = most.min(target / step);
        while x <= last {
            let Some(steps_left) = self.steps_left.checked_sub(1) else { return Overlap::TooHard };
            self.steps_left = steps_left;
            match self.search(inner, target - step * x) {
                Overlap::No => x += level.period,
                answer => return answer,
            }
        }
        Overlap::No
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
pub(super) fn extended_gcd(mut a: i128, mut b: i128) -> (i128, i128) {
    let (mut x, mut next) = (1, 0);
    while b != 0 {
        (x, next) = (next, x - a / b * next);
        (a, b) = (b, a % b);
    }
    (a, x)
}
