//! What a node's target names.

use std::collections::BTreeMap;

use aten_native::registry::{self, Overload};

use crate::archive::schema::{self, Argument as Given};
use crate::sizes::Arithmetic;

#[derive(Clone, Copy)]
pub(super) enum Target {
    Overload(&'static Overload),
    Arithmetic(Arithmetic),
    Cond,
    While,
    /// A subgraph that runs with gradients on or off, which is all one here.
    Wrapper,
    Autocast,
}

/// `torch.ops.aten.add.Tensor` as `aten::add.Tensor`.
pub(super) fn operator_name(target: &str) -> String {
    match target.strip_prefix("torch.ops.") {
        Some(name) => name.trim_end_matches(".default").replacen('.', "::", 1),
        None => target.to_owned(),
    }
}

pub(super) fn target(name: &str) -> Option<Target> {
    Some(match name {
        "higher_order::cond" => Target::Cond,
        "higher_order::while_loop" => Target::While,
        "higher_order::wrap_with_set_grad_enabled" => Target::Wrapper,
        "higher_order::wrap_with_autocast" => Target::Autocast,
        _ if name.contains("::") => Target::Overload(registry::find(name)?),
        _ => match name.split_once('.')? {
            ("_operator" | "math" | "torch" | "builtins", name) => {
                Target::Arithmetic(Arithmetic::named(name.rsplit('.').next()?)?)
            }
            _ => return None,
        },
    })
}

pub(crate) fn has_operator(name: &str) -> bool {
    target(name).is_some()
}

/// How many nodes call each operator, in subgraphs too.
pub(crate) fn count_operators(graph: &schema::Graph, counts: &mut BTreeMap<String, usize>) {
    for node in &graph.nodes {
        *counts.entry(operator_name(&node.target)).or_default() += 1;
        subgraphs(node).for_each(|graph| count_operators(graph, counts));
    }
}

pub(super) fn subgraphs(node: &schema::Node) -> impl Iterator<Item = &schema::Graph> {
    node.inputs
        .iter()
        .filter_map(|it| if let Given::AsGraph { graph } = &it.arg { Some(&**graph) } else { None })
}
