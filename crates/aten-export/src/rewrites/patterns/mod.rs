//! Finds operators again that a decomposition, or a model's own code, has spelt out.

mod attention;

use std::collections::HashMap;

use aten_native::{Device, Scalar, ScalarType};

use super::{Metas, readers};
use crate::graph::{Aliases, Argument, Datum, Graph, Item, Meta, Node, Slot};
use crate::lowering::call;

/// Gives the nodes that stand for the last one of its pattern. The others are left for `drop_unused`.
pub(super) type Pattern = fn(&mut Finder<'_>, &Node) -> Option<Vec<Node>>;

/// Those of a later round are written over the results of an earlier one.
pub(super) const ROUNDS: [&[Pattern]; 2] = [
    &[batched_product, product_of_rows, rms_norm, gelu],
    &[attention::decomposed, attention::written_out],
];

pub(super) struct Finder<'a> {
    makers: HashMap<Slot, &'a Node>,
    readers: Vec<Vec<usize>>,
    metas: &'a mut Metas,
    aliases: &'a Aliases,
    is_on_host: bool,
}

pub(super) fn find(graph: &mut Graph, metas: &mut Metas, patterns: &[Pattern], device: Device) {
    let (aliases, readers) = (Aliases::new(graph, metas.len(), &[]), readers(graph, metas.len()));
    let makers = graph.nodes.iter().filter_map(|it| Some((*it.outputs.first()?, it))).collect();
    let mut finder =
        Finder { makers, readers, metas, aliases: &aliases, is_on_host: device.is_cpu() };
    let found = |node: &Node| {
        let is_free = finder.is_free(node);
        is_free.then(|| patterns.iter().find_map(|pattern| pattern(&mut finder, node)))?
    };
    let found: Vec<_> = graph.nodes.iter().map(found).collect();
    let pairs = std::mem::take(&mut graph.nodes).into_iter().zip(found);
    graph.nodes = pairs.flat_map(|(old, new)| new.unwrap_or_else(|| vec![old])).collect();
}

fn number(value: impl Into<Scalar>) -> Argument {
    Argument::Item(Item::Known(Datum::Number(value.into())))
}

fn require(holds: bool) -> Option<()> {
    holds.then_some(())
}

fn same(a: &Argument, b: &Argument) -> Option<()> {
    require(a.slot()? == b.slot()?)
}

fn instead_of(node: &Node, operator: &str, arguments: Vec<Argument>) -> Node {
    call(&node.name, operator, arguments, node.outputs.clone())
}

impl<'a> Finder<'a> {
    /// Whether it may be moved, and its result given other strides.
    fn is_free(&self, node: &Node) -> bool {
        matches!(node.outputs[..], [only] if !self.aliases.needs_strides(only))
            && !node.reads().any(|it| self.aliases.is_written(it))
    }

    /// The arguments of the node that makes `value`, if that has one of these names.
    fn made_by(&self, value: &Argument, names: &str) -> Option<&'a [Argument]> {
        let node = *self.makers.get(&value.slot()?)?;
        (names.split(' ').any(|it| it == node.base_name()) && self.is_free(node))
            .then_some(&node.arguments)
    }

    /// Like `made_by`, for a node that is too costly to be computed for others as well.
    fn made_just_for(
        &self,
        value: &Argument,
        names: &str,
        readers: usize,
    ) -> Option<&'a [Argument]> {
        self.made_by(value, names)
            .filter(|_| value.slot().is_some_and(|it| self.readers[it].len() == readers))
    }

    /// The two operands of a plain sum or product.
    fn operands(&self, node: &'_ [Argument]) -> Option<[Argument; 2]> {
        let [a, b, alpha @ ..] = node else { return None };
        alpha.iter().all(|it| it.real() == Some(1.0)).then(|| [a.clone(), b.clone()])
    }

    /// The tensor and the number of which `value` is the sum, the product or the power.
    fn with_number(&self, value: &Argument, name: &str) -> Option<(Argument, f64)> {
        let [tensor, number] = self.operands(self.made_by(value, name)?)?;
        Some((tensor, number.real()?))
    }

    fn with_constant(&self, value: &Argument, name: &str, wanted: f64) -> Option<Argument> {
        self.with_number(value, name).filter(|it| it.1 as f32 == wanted as f32).map(|it| it.0)
    }

    fn meta(&self, value: &Argument) -> Option<&Meta> {
        self.metas[value.slot()?].as_ref()
    }

    /// The sizes as expressions, which are equal only if the sizes are.
    fn sizes(&self, value: &Argument) -> Option<Vec<String>> {
        match value.known() {
            Some(known) => {
                Some(known.tensor().ok()?.sizes().ok()?.iter().map(i64::to_string).collect())
            }
            None => Some(self.meta(value)?.spelt.clone()),
        }
    }

    fn is_float(&self, value: &Argument) -> Option<()> {
        require(self.meta(value)?.dtype == ScalarType::Float)
    }

    /// A node that swaps the last two dimensions of `value`, and its result.
    fn transposed(&mut self, node: &Node, value: &Argument) -> (Node, Argument) {
        let meta = self.meta(value).filter(|it| it.sizes.len() >= 2).cloned().map(|mut meta| {
            let last = meta.sizes.len() - 1;
            meta.sizes.swap(last - 1, last);
            meta.spelt.swap(last - 1, last);
            Meta { order: None, ..meta }
        });
        self.new_node(node, "aten::mT", vec![value.clone()], meta)
    }

    /// A call that is named after `node`, and its result.
    fn new_node(
        &mut self,
        node: &Node,
        operator: &str,
        arguments: Vec<Argument>,
        meta: Option<Meta>,
    ) -> (Node, Argument) {
        let new = self.metas.len();
        self.metas.push(meta);
        (call(&node.name, operator, arguments, vec![new]), Argument::Item(Item::Slot(new)))
    }
}

fn result_of(node: &Node) -> Argument {
    Argument::Item(Item::Slot(node.outputs[0]))
}

const RESHAPE: &str = "reshape view _unsafe_view";

/// A `bmm` of batches that were merged into one dimension, whose result is split again.
fn batched_product(finder: &mut Finder<'_>, node: &Node) -> Option<Vec<Node>> {
    let result = finder.sizes(&result_of(node))?;
    let (batch, _) = result.split_last_chunk::<2>()?;
    let merged = &finder.made_by(&result_of(node), RESHAPE)?[0];
    let unmerged = |flat: &Argument| {
        let factor = &finder.made_by(flat, RESHAPE)?[0];
        require(finder.sizes(factor)? == [batch, finder.sizes(flat)?.get(1..)?].concat())?;
        Some(factor.clone())
    };
    require(finder.sizes(merged)?.get(1..)? == &result[batch.len()..])?;
    let [a, b] = finder.made_just_for(merged, "bmm", 1)? else { return None };
    let (a, mut b) = (unmerged(a)?, unmerged(b)?);
    // `matmul` broadcasts by itself, and a weight that is not expanded can be packed.
    if let Some([plain, ..]) = finder.made_by(&b, "expand")
        && finder.sizes(plain)?.last_chunk::<2>() == finder.sizes(&b)?.last_chunk()
    {
        b = plain.clone();
    }
    Some(vec![instead_of(node, "aten::matmul", vec![a, b])])
}

/// A product whose rows were merged and are split again, which hides what follows it from its kernel.
fn product_of_rows(finder: &mut Finder<'_>, node: &Node) -> Option<Vec<Node>> {
    let merged = &finder.made_by(&result_of(node), RESHAPE)?[0];
    let (bias, rows, matrix) = match finder.made_just_for(merged, "mm addmm", 1)? {
        [rows, matrix] => (None, rows, matrix),
        [bias, rows, matrix, beta, alpha]
            if [beta, alpha].map(Argument::real) == [Some(1.0); 2]
                && finder.sizes(bias)?.len() == 1 =>
        {
            (Some(bias), rows, matrix)
        }
        _ => return None,
    };
    let input = finder.made_by(rows, RESHAPE)?[0].clone();
    let (given, result) = (finder.sizes(&input)?, finder.sizes(&result_of(node))?);
    let ((depth, outer), (columns, same_outer)) = (given.split_last()?, result.split_last()?);
    require(outer == same_outer && finder.sizes(matrix)? == [depth.clone(), columns.clone()])?;
    let Some(bias) = bias else {
        return Some(vec![instead_of(node, "aten::matmul", vec![input, matrix.clone()])]);
    };
    let (turn, weight) = finder.transposed(node, matrix);
    Some(vec![turn, instead_of(node, "aten::linear", vec![input, weight, bias.clone()])])
}

/// `x · rsqrt(mean(x²) + epsilon)`.
fn rms_norm(finder: &mut Finder<'_>, node: &Node) -> Option<Vec<Node>> {
    let [x, scale] = finder.operands(finder.made_by(&result_of(node), "mul")?)?;
    let (mean, epsilon) = finder.with_number(&finder.made_by(&scale, "rsqrt")?[0], "add")?;
    let [squares, Argument::Ints(dims), keepdim, dtype] = finder.made_by(&mean, "mean")? else {
        return None;
    };
    require(dims == &[-1] && keepdim.number()? == true.into() && dtype.known().is_some())?;
    finder.is_float(&x).and(same(&x, &finder.with_constant(squares, "pow", 2.0)?))?;
    let sizes = Argument::Ints(vec![(*finder.meta(&x)?.sizes.last()?)?]);
    Some(vec![instead_of(
        node,
        "aten::rms_norm",
        vec![x, sizes, Argument::Item(Item::NONE), number(epsilon)],
    )])
}

/// `x/2 · (1 + tanh(√(2/π) · (x + 0.044715 x³)))`.
fn gelu(finder: &mut Finder<'_>, node: &Node) -> Option<Vec<Node>> {
    let [half, gate] = finder.operands(finder.made_by(&result_of(node), "mul")?)?;
    let x = finder.with_constant(&half, "mul", 0.5)?;
    let inner = &finder.made_by(&finder.with_constant(&gate, "add", 1.0)?, "tanh")?[0];
    let sum = finder.with_constant(inner, "mul", std::f64::consts::FRAC_2_PI.sqrt())?;
    let [linear, cubic] = finder.operands(finder.made_by(&sum, "add")?)?;
    let base = finder.with_constant(&finder.with_constant(&cubic, "mul", 0.044715)?, "pow", 3.0)?;
    finder.is_float(&x).and(same(&x, &linear)).and(same(&x, &base))?;
    Some(vec![instead_of(node, "aten::gelu", vec![x, Argument::Text("tanh".into())])])
}
