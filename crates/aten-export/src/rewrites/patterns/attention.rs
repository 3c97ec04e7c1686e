//! Attention that is spelt out as two products with a softmax between them.

use std::sync::Arc;

use aten_native::functional::softmax_attention;
use aten_native::{Result, ScalarType, Tensor};

use super::{Finder, instead_of, number, require, result_of, same};
use crate::graph::{Argument, Datum, Item, Kernel, Node, Operation};

fn unexpanded(finder: &Finder<'_>, value: &Argument) -> Argument {
    match finder.made_just_for(value, "expand", 1) {
        Some([plain, ..]) if finder.sizes(plain) == finder.sizes(value) => plain.clone(),
        _ => value.clone(),
    }
}

fn is_mask(finder: &Finder<'_>, mask: &Argument) -> bool {
    let known = || Some(mask.known()?.tensor().ok()?.dtype());
    finder.meta(mask).map(|it| it.dtype).or_else(known) == Some(ScalarType::Float)
}

/// The queries and the transposed keys of a `product` that has the sizes of the `scores`, and the
/// number that those were multiplied by.
fn factors(
    finder: &Finder<'_>,
    (product, readers): (&Argument, usize),
    [scores, values]: [&Argument; 2],
) -> Option<(Argument, Argument, f64)> {
    let [queries, keys] = finder.made_just_for(product, "matmul bmm", readers)? else {
        return None;
    };
    let [(queries, a), (keys, b)] = [queries, keys]
        .map(|it| unexpanded(finder, it))
        .map(|it| finder.with_number(&it, "mul").unwrap_or((it, 1.0)));
    [&queries, &keys, values, scores]
        .into_iter()
        .try_for_each(|it| finder.is_float(it).and(require(finder.sizes(it)?.len() >= 2)))?;
    (finder.sizes(scores)? == finder.sizes(product)?).then_some((queries, keys, a * b))
}

/// The scores of a softmax along the last dimension that gives zeros for a row of minus infinity.
fn safe_softmax<'a>(finder: &Finder<'a>, weights: &Argument) -> Option<&'a Argument> {
    let is_last = |dim: &Argument| require(dim.real()? == -1.0);
    let [is_hidden, zeros, plain] = finder.made_just_for(weights, "where", 1)? else { return None };
    let [scores, dim, _] = finder.made_just_for(plain, "_softmax", 2)? else { return None };
    let [is_seen, along, keepdim] =
        finder.made_by(&finder.made_by(is_hidden, "logical_not")?[0], "any")?
    else {
        return None;
    };
    let tested = finder.with_constant(
        &finder.made_by(is_seen, "logical_not")?[0],
        "eq",
        f64::NEG_INFINITY,
    )?;
    require(
        finder.made_by(zeros, "full_like")?[1].real()? == 0.0 && keepdim.number()? == true.into(),
    )?;
    is_last(dim).and(is_last(along)).and(same(scores, &tested)).map(|()| scores)
}

/// What `scaled_dot_product_attention` is decomposed to.
pub(super) fn decomposed(finder: &mut Finder<'_>, node: &Node) -> Option<Vec<Node>> {
    let [weights, values] = finder.made_by(&result_of(node), "matmul")? else { return None };
    let scores = safe_softmax(finder, &unexpanded(finder, weights))?;
    let (product, mask, readers) = match finder.made_just_for(scores, "add", 2) {
        Some(sum) => finder.operands(sum).map(|[product, mask]| (product, mask, 1))?,
        None => (scores.clone(), Argument::Item(Item::NONE), 2),
    };
    require(readers == 2 || is_mask(finder, &mask))?;
    let (queries, keys, scale) = factors(finder, (&product, readers), [scores, values])?;
    let (turn, keys) = finder.transposed(node, &keys);
    let arguments =
        vec![queries, keys, values.clone(), mask, number(0.0), number(false), number(scale)];
    Some(vec![turn, instead_of(node, "aten::scaled_dot_product_attention", arguments)])
}

/// It takes queries, keys, values and perhaps a mask.
#[derive(Debug)]
struct SoftmaxAttention {
    scale: f64,
}

impl Kernel for SoftmaxAttention {
    fn name(&self) -> &'static str {
        "fused attention"
    }

    fn run(&self, operands: &[&Datum]) -> Result<Tensor> {
        let [query, key, value] = [0, 1, 2].map(|it| operands[it].tensor());
        let mask = operands.get(3).map(|it| it.tensor()).transpose()?;
        softmax_attention([query?, key?, value?], mask, self.scale)
    }
}

/// A model's own `softmax(queries · keysᵀ / divisor + masks) · values`. A query that sees no key
/// gets NaNs from that, which only the CPU's kernel can give.
pub(super) fn written_out(finder: &mut Finder<'_>, node: &Node) -> Option<Vec<Node>> {
    require(finder.is_on_host)?;
    let [weights, values] = finder.made_by(&result_of(node), "matmul bmm")? else { return None };
    let weights = unexpanded(finder, weights);
    let [scores, dim, _] = finder.made_just_for(&weights, "softmax _softmax", 1)? else {
        return None;
    };
    let last = finder.sizes(scores)?.len() as f64 - 1.0;
    finder.is_float(&weights).and(require([-1.0, last].contains(&dim.real()?)))?;

    let (mut product, mut masks, mut factor) = (scores.clone(), Vec::new(), 1.0);
    while let Some(sum) = finder.made_just_for(&product, "add", 1).filter(|_| masks.len() < 2) {
        let [rest, mask] = finder.operands(sum).filter(|it| is_mask(finder, &it[1]))?;
        masks.push(mask);
        product = rest;
    }
    if let Some([plain, divisor]) = finder.made_just_for(&product, "div", 1) {
        (product, factor) = (plain.clone(), divisor.real()?.recip());
    } else if finder.made_just_for(&product, "mul", 1).is_some() {
        (product, factor) = finder.with_number(&product, "mul")?;
    }
    let (queries, keys, scale) = factors(finder, (&product, 1), [scores, values])?;
    let (turn, keys) = finder.transposed(node, &keys);
    let mut nodes = vec![turn];
    if masks.len() == 2 {
        masks.push(number(1));
        // The sum is at most as large as the scores, and that decides whether it is folded.
        let bound = finder.meta(scores).cloned();
        let (sum, mask) = finder.new_node(node, "aten::add.Tensor", masks, bound);
        nodes.push(sum);
        masks = vec![mask];
    }
    let kernel = Operation::Kernel(Arc::new(SoftmaxAttention { scale: scale * factor }));
    let arguments = [queries, keys, values.clone()].into_iter().chain(masks).collect();
    nodes.push(Node::new(&node.name, kernel, arguments, node.outputs.clone()));
    Some(nodes)
}
