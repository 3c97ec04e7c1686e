//! Einstein's summation, as permutations and batched products.

use c10_core::{Result, bail, ensure};

use super::common::{is_exact, product};
use crate::Tensor;

/// A dimension that an ellipsis stands for, counted back from its end, or a letter.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Label {
    Broadcast(std::cmp::Reverse<usize>),
    Letter(char),
}

/// A tensor with a different label on each dimension.
struct Term(Tensor, Vec<Label>);

/// The labels of `text`, where an ellipsis stands for what `spread` makes of the count of letters.
fn labels(text: &str, spread: impl Fn(usize) -> usize) -> Result<Vec<Label>> {
    let (before, after) = text.split_once("...").map_or((text, None), |(a, b)| (a, Some(b)));
    let letters = |text: &str| -> Result<Vec<_>> {
        let letter = |it: char| match it.is_ascii_alphabetic() {
            true => Ok(Label::Letter(it)),
            false => bail!(InvalidArgument, "the equation has {it:?}, which is no letter"),
        };
        text.chars().map(letter).collect()
    };
    let (before, rest) = (letters(before)?, letters(after.unwrap_or(""))?);
    let count = if after.is_some() { spread(before.len() + rest.len()) } else { 0 };
    let middle = (0..count).rev().map(|it| Label::Broadcast(std::cmp::Reverse(it)));
    Ok(before.into_iter().chain(middle).chain(rest).collect())
}

impl Term {
    fn new(text: &str, tensor: &Tensor) -> Result<Self> {
        let rank = tensor.dim() as usize;
        let (mut tensor, mut labels) =
            (tensor.clone(), labels(text, |letters| rank.saturating_sub(letters))?);
        ensure!(labels.len() == rank, Shape, "{text:?} does not label sizes {:?}", tensor.sizes()?);
        let repeated = |labels: &[Label]| {
            (0..labels.len())
                .find_map(|b| Some((labels[..b].iter().position(|it| *it == labels[b])?, b)))
        };
        while let Some((a, b)) = repeated(&labels) {
            let (first, second) = (a as i64, b as i64);
            ensure!(
                tensor.size(first)? == tensor.size(second)?,
                Shape,
                "a letter of {text:?} has two sizes"
            );
            tensor = tensor.diagonal(0, first, second)?.movedim([-1], [first])?;
            labels.remove(b);
        }
        Ok(Self(tensor, labels))
    }

    fn size(&self, label: Label) -> Option<i64> {
        self.0.size(self.1.iter().position(|&it| it == label)? as i64).ok()
    }

    /// Sums over the labels that are not `kept`.
    fn keeping(self, is_last: bool, kept: impl Fn(Label) -> bool) -> Result<Self> {
        let dims: Vec<_> =
            (0..).zip(&self.1).filter(|(_, it)| !kept(**it)).map(|it| it.0).collect();
        // As in PyTorch, integers are widened only by a sum that has several terms, or that is the
        // last step.
        let is_moot = !is_last && dims.iter().all(|&dim| self.0.size(dim).is_ok_and(|it| it == 1));
        let tensor = if is_moot || dims.is_empty() {
            self.0.squeeze_dims(dims)?
        } else {
            self.0.sum(dims)?
        };
        Ok(Self(tensor, self.1.into_iter().filter(|&it| kept(it)).collect()))
    }

    fn ordered(&self, labels: &[Label]) -> Result<Tensor> {
        let places = labels.iter().filter_map(|label| self.1.iter().position(|it| it == label));
        self.0.permute(places.map(|it| it as i64).collect::<Vec<_>>())
    }

    /// The product, summed over the labels that are not `needed` later.
    fn times(self, other: Self, needed: &[Label]) -> Result<Self> {
        // Against a size of 1, a label is as good as absent.
        let is_kept = |beside: &Self, label: Label| {
            needed.contains(&label) || beside.size(label).is_some_and(|it| it != 1)
        };
        let a = self.keeping(false, |it| is_kept(&other, it))?;
        let b = other.keeping(false, |it| is_kept(&a, it))?;
        let a = a.keeping(false, |it| is_kept(&b, it))?;
        let (shared, rows): (Vec<_>, Vec<_>) = a.1.iter().partition(|it| b.1.contains(it));
        let (batch, summed): (Vec<_>, Vec<_>) =
            shared.into_iter().partition(|it| needed.contains(it));
        let columns: Vec<_> = b.1.iter().copied().filter(|it| !a.1.contains(it)).collect();
        let sizes = |term: &Self, labels: &[Label]| {
            labels.iter().filter_map(|&it| term.size(it)).collect::<Vec<_>>()
        };
        ensure!(
            sizes(&a, &summed) == sizes(&b, &summed),
            Shape,
            "a letter that is summed has two sizes"
        );
        let matrices = |term: &Self, down: &[Label], across: &[Label]| {
            let matrix = [down, across].map(|labels| product(&sizes(term, labels)));
            term.ordered(&[&batch, down, across].concat())?
                .reshape([&sizes(term, &batch)[..], &matrix].concat())
        };
        let (left, right) = (matrices(&a, &rows, &summed)?, matrices(&b, &summed, &columns)?);
        let dtype = if is_exact(left.dtype()) && is_exact(right.dtype()) {
            Some(left.dtype().promote(right.dtype())?)
        } else {
            None
        };
        let (left, right) = (
            left.to_dtype(dtype.unwrap_or(left.dtype()))?,
            right.to_dtype(dtype.unwrap_or(right.dtype()))?,
        );
        let result = if left.size(-1)? == 1 { left.mul(right) } else { left.matmul(&right) }?;
        let all =
            [&result.sizes()?[..batch.len()], &sizes(&a, &rows), &sizes(&b, &columns)].concat();
        Ok(Self(result.reshape(all)?, [batch, rows, columns].concat()))
    }
}

pub(super) fn evaluate(equation: &str, operands: &[Tensor]) -> Result<Tensor> {
    let equation = equation.replace(' ', "");
    let (inputs, output) =
        equation.split_once("->").map_or((&*equation, None), |(a, b)| (a, Some(b)));
    let count = inputs.split(',').count();
    ensure!(
        count == operands.len(),
        InvalidArgument,
        "the equation has {count} operands, and {} are given",
        operands.len()
    );
    let terms = inputs.split(',').zip(operands).map(|(text, tensor)| Term::new(text, tensor));
    let mut terms = terms.collect::<Result<Vec<_>>>()?.into_iter();

    let mut known: Vec<_> = terms.as_slice().iter().flat_map(|term| term.1.clone()).collect();
    known.sort();
    known.dedup();
    let spread = known.iter().filter(|it| matches!(it, Label::Broadcast(_))).count();
    let output = match output {
        Some(text) => labels(text, |_| spread)?,
        None => {
            let stays = |label: &Label| !matches!(label, Label::Letter(it) if inputs.matches(*it).count() > 1);
            known.iter().copied().filter(stays).collect()
        }
    };
    let is_sound = (0..output.len())
        .all(|it| known.contains(&output[it]) && !output[..it].contains(&output[it]));
    ensure!(
        is_sound,
        InvalidArgument,
        "the result's letters must be the operands', and each there once"
    );

    let Some(mut result) = terms.next() else { bail!(InvalidArgument, "it needs an operand") };
    while let Some(term) = terms.next() {
        let is_needed = |label: &Label| {
            output.contains(label) || terms.as_slice().iter().any(|it| it.1.contains(label))
        };
        result =
            result.times(term, &known.iter().copied().filter(is_needed).collect::<Vec<_>>())?;
    }
    result.keeping(count == 1, |it| output.contains(&it))?.ordered(&output)
}
