//! Drops what does nothing, or nothing that is used.

use std::collections::{HashMap, HashSet};

use aten_native::registry;

use super::{Metas, formula, readers, sweep};
use crate::graph::{Aliases, Argument, Graph, Item, Node, Operation};
use crate::lowering::call;
use crate::sizes::is_true;

const RANDOM: [&str; 7] =
    ["rand", "bernoulli", "multinomial", "normal", "uniform", "exponential", "dropout"];

/// Operators with results that are seldom used, each with the one that gives just the first, and
/// the arguments that it takes.
const SIMPLER: [(&str, &str, &[&str]); 6] = [
    ("native_layer_norm", "layer_norm", &["input", "normalized_shape", "weight", "bias", "eps"]),
    ("native_group_norm", "group_norm", &["input", "group", "weight", "bias", "eps"]),
    (
        "max_pool2d_with_indices",
        "max_pool2d",
        &["self", "kernel_size", "stride", "padding", "dilation", "ceil_mode"],
    ),
    (
        "max_pool3d_with_indices",
        "max_pool3d",
        &["self", "kernel_size", "stride", "padding", "dilation", "ceil_mode"],
    ),
    (
        "_native_batch_norm_legit_no_training",
        "batch_norm",
        &[
            "input",
            "weight",
            "bias",
            "running_mean",
            "running_var",
            "false",
            "momentum",
            "eps",
            "false",
        ],
    ),
    (
        "_scaled_dot_product_flash_attention_for_cpu",
        "scaled_dot_product_attention",
        &["query", "key", "value", "attn_mask", "dropout_p", "is_causal", "scale", "true"],
    ),
];

impl Node {
    /// Whether it does nothing but make its results, and always the same ones.
    pub(super) fn is_pure(&self) -> bool {
        let is_on = |name| self.argument(name).is_some_and(|it| it.number().is_none_or(is_true));
        let is_check = self.base_name().starts_with("_assert")
            || self.base_name().starts_with("sym_constrain");
        let writes_known = matches!(self.operation, Operation::Overload(it) if it.schema().parameters().iter().any(|it| it.is_written()));
        let draws = RANDOM.iter().any(|it| self.base_name().contains(it))
            || is_on("dropout_p")
            || is_on("train");
        !(is_check || draws || writes_known || is_on("training") || is_on("use_input_stats"))
            && self.subgraphs().is_empty()
            && !self.is_users()
    }

    fn first_item(&self) -> Option<Vec<Item>> {
        Some(vec![self.arguments.first()?.item()?.clone()])
    }
}

/// What needs no knowledge of which tensors are written, and leaves fewer that are.
pub(crate) fn simplify(graph: &mut Graph, metas: &Metas) {
    sweep(graph, HashMap::new(), |node| {
        let dtype_of = |slot: Option<&usize>| Some(metas[*slot?].as_ref()?.dtype);
        let is_off = |name| {
            node.argument(name)
                .is_none_or(|it| it.known().is_some() && !it.number().is_some_and(is_true))
        };
        let own = dtype_of(node.arguments.first()?.item()?.slot().as_ref());
        let is_idle = match node.base_name() {
            "alias" | "detach" | "detach_" | "lift_fresh" => true,
            "dropout" | "dropout_" | "feature_dropout" | "alpha_dropout" => is_off("train"),
            "to" | "type_as" => {
                let keeps_format =
                    node.argument("memory_format").is_none_or(|it| it.known().is_some());
                own.is_some()
                    && own == dtype_of(node.outputs.first())
                    && is_off("copy")
                    && keeps_format
            }
            "_assert_tensor_metadata" => {
                node.argument("size")?.known().is_some()
                    && !matches!(node.argument("dtype")?, Argument::Dtype(it) if Some(*it) != own)
            }
            _ => false,
        };
        node.first_item().filter(|_| is_idle)
    });
    let (readers, mut fresh) = (readers(graph, metas.len()), HashSet::new());
    for node in &mut graph.nodes {
        // Nobody else can tell that a new tensor with one reader was not overwritten.
        let target =
            node.written().next().filter(|it| fresh.contains(it) && readers[*it].len() == 1);
        if let Some(functional) = target.and_then(|_| without_writing(node, metas)) {
            *node = functional;
        }
        if node.outputs.iter().skip(1).all(|&it| readers[it].is_empty()) {
            with_first_result_only(node).into_iter().for_each(|simpler| *node = simpler);
        }
        if node.viewed().next().is_none() {
            fresh.extend(node.outputs.iter().copied());
        }
    }
}

fn without_writing(node: &Node, metas: &Metas) -> Option<Node> {
    let name = node.base_name();
    let overload = registry::find(&node.operator().replacen(name, name.strip_suffix('_')?, 1))?;
    let functional = Node { operation: Operation::Overload(overload), ..node.clone() };
    (overload.schema().parameters().len() == node.arguments.len())
        .then(|| formula(&functional, metas))??;
    Some(functional)
}

fn with_first_result_only(node: &Node) -> Option<Node> {
    let (_, name, parameters) = SIMPLER.iter().find(|it| it.0 == node.base_name())?;
    // What is no parameter is a flag's value.
    let flag = |name: &str| {
        Argument::Item(Item::Known(crate::graph::Datum::Number((name != "false").into())))
    };
    let arguments =
        parameters.iter().map(|name| node.argument(name).cloned().unwrap_or_else(|| flag(name)));
    Some(call(
        &node.name,
        &format!("aten::{name}"),
        arguments.collect(),
        vec![*node.outputs.first()?],
    ))
}

/// A copy that nobody writes or returns is as good as its source.
pub(super) fn drop_copies(graph: &mut Graph, aliases: &Aliases) {
    sweep(graph, HashMap::new(), |node| {
        let is_copy = matches!(node.base_name(), "clone" | "contiguous" | "lift_fresh_copy");
        let is_seen =
            node.outputs.iter().any(|&it| aliases.needs_strides(it) || aliases.is_returned(it));
        node.first_item()
            .filter(|_| is_copy && !is_seen && !node.reads().any(|it| aliases.is_written(it)))
    });
}

pub(super) fn drop_unused(graph: &mut Graph, slots: usize) {
    let mut is_used = vec![false; slots];
    graph.outputs.iter().filter_map(Item::slot).for_each(|slot| is_used[slot] = true);
    graph.nodes.reverse();
    graph.nodes.retain(|node| {
        let stays = !node.is_pure() || node.outputs.iter().any(|&it| is_used[it]);
        node.reads().for_each(|slot| is_used[slot] |= stays);
        stays
    });
    graph.nodes.reverse();
}
