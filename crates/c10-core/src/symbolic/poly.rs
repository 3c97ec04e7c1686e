//! Polynomials with integer coefficients, in a normal form.

use std::collections::BTreeMap;

use smallvec::SmallVec;

/// An atom's place in its table.
pub(super) type AtomId = usize;

/// Limits on one polynomial. An operation that would pass them becomes an atom instead.
const MAX_TERMS: usize = 48;
const MAX_DEGREE: usize = 64;

/// A product of atoms. The derived order, by degree first, survives multiplication.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Monomial {
    degree: usize,
    /// Sorted, with repeats.
    atoms: SmallVec<[AtomId; 4]>,
}

impl Monomial {
    fn new(mut atoms: SmallVec<[AtomId; 4]>) -> Self {
        atoms.sort_unstable();
        Self { degree: atoms.len(), atoms }
    }

    pub fn atoms(&self) -> &[AtomId] {
        &self.atoms
    }

    fn times(&self, other: &Self) -> Self {
        Self::new(self.atoms.iter().chain(&other.atoms).copied().collect())
    }

    fn divided_by(&self, divisor: &Self) -> Option<Self> {
        let mut atoms = self.atoms.clone();
        for atom in &divisor.atoms {
            atoms.remove(atoms.iter().position(|own| own == atom)?);
        }
        Some(Self::new(atoms))
    }
}

/// A sum of monomials. No coefficient is 0 or `i128::MIN`, so equal polynomials look the same and
/// negation cannot fail. Operations give `None` for a result beyond the limits.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Poly(BTreeMap<Monomial, i128>);

impl Poly {
    pub fn constant(value: i128) -> Self {
        Self::term(Monomial::default(), value)
    }

    pub fn atom(atom: AtomId) -> Self {
        Self::term(Monomial::new(SmallVec::from_slice(&[atom])), 1)
    }

    fn term(monomial: Monomial, coefficient: i128) -> Self {
        Self((coefficient != 0).then_some((monomial, coefficient)).into_iter().collect())
    }

    /// The terms, by rising degree.
    pub fn terms(&self) -> impl DoubleEndedIterator<Item = (&Monomial, i128)> {
        self.0.iter().map(|(monomial, &coefficient)| (monomial, coefficient))
    }

    /// The terms other than the constant one.
    pub fn variable_terms(&self) -> impl DoubleEndedIterator<Item = (&Monomial, i128)> {
        self.terms().filter(|(monomial, _)| monomial.degree > 0)
    }

    pub fn constant_term(&self) -> i128 {
        self.0.get(&Monomial::default()).copied().unwrap_or(0)
    }

    pub fn as_constant(&self) -> Option<i128> {
        self.variable_terms().next().is_none().then(|| self.constant_term())
    }

    /// The atom and its coefficient, if this is `coefficient * atom + constant`.
    pub fn as_linear(&self) -> Option<(AtomId, i128)> {
        let mut terms = self.variable_terms();
        match (terms.next()?, terms.next()) {
            ((monomial, coefficient), None) if monomial.degree == 1 => {
                Some((monomial.atoms[0], coefficient))
            }
            _ => None,
        }
    }

    pub fn as_atom(&self) -> Option<AtomId> {
        let (atom, coefficient) = self.as_linear()?;
        (coefficient == 1 && self.constant_term() == 0).then_some(atom)
    }

    /// Applies `change` to every coefficient.
    pub fn map(&self, change: impl Fn(i128) -> i128) -> Self {
        let terms = self.terms().map(|(monomial, value)| (monomial.clone(), change(value)));
        Self(terms.filter(|&(_, value)| value != 0).collect())
    }

    pub fn negated(&self) -> Self {
        self.map(|coefficient| -coefficient)
    }

    fn add_term(&mut self, monomial: Monomial, coefficient: i128) -> Option<()> {
        match self.0.remove(&monomial).unwrap_or(0).checked_add(coefficient)? {
            0 => {}
            i128::MIN => return None,
            sum => drop(self.0.insert(monomial, sum)),
        }
        Some(())
    }

    fn within_limits(self) -> Option<Self> {
        let degree = self.terms().next_back().map_or(0, |(monomial, _)| monomial.degree);
        (self.0.len() <= MAX_TERMS && degree <= MAX_DEGREE).then_some(self)
    }

    pub fn plus(&self, other: &Self) -> Option<Self> {
        let mut sum = self.clone();
        for (monomial, coefficient) in other.terms() {
            sum.add_term(monomial.clone(), coefficient)?;
        }
        sum.within_limits()
    }

    pub fn times(&self, other: &Self) -> Option<Self> {
        let mut product = Self::default();
        for (left, a) in self.terms() {
            for (right, b) in other.terms() {
                product.add_term(left.times(right), a.checked_mul(b)?)?;
            }
        }
        product.within_limits()
    }

    /// A quotient and a remainder with `self == quotient * divisor + remainder`, taking out as
    /// much as evidently divides.
    pub fn divide(&self, divisor: &Self) -> Option<(Self, Self)> {
        let (lead, lead_coefficient) = divisor.terms().next_back()?;
        let (mut quotient, mut remainder) = (Self::default(), self.clone());
        for _ in 0..=MAX_TERMS {
            let step = remainder.terms().rev().find_map(|(monomial, coefficient)| {
                let factor = coefficient.div_euclid(lead_coefficient);
                let divides = coefficient % lead_coefficient == 0 || monomial.degree == 0;
                let rest = monomial.divided_by(lead).filter(|_| divides && factor != 0)?;
                Some(Self::term(rest, factor))
            });
            let Some(step) = step else {
                // Dividing by a sum can leave more behind than there was.
                return (remainder.0.len() <= self.0.len()).then_some((quotient, remainder));
            };
            remainder = remainder.plus(&step.times(divisor)?.negated())?;
            quotient = quotient.plus(&step)?;
        }
        None
    }

    /// Replaces every atom by a polynomial.
    pub fn substitute(&self, replacement: impl Fn(AtomId) -> Option<Self>) -> Option<Self> {
        self.terms().try_fold(Self::default(), |sum, (monomial, coefficient)| {
            let mut atoms = monomial.atoms.iter();
            let start = Self::constant(coefficient);
            sum.plus(&atoms.try_fold(start, |term, &atom| term.times(&replacement(atom)?))?)
        })
    }
}
