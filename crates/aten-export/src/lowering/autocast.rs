//! The casts that autocast made while the program was traced.

use aten_native::ScalarType;

use super::{Lowering, call};
use crate::graph::{Argument, Item, Meta, Node};

/// What autocast runs in its narrow dtype.
const NARROWED: [&str; 10] = [
    "linear",
    "matmul",
    "mm",
    "bmm",
    "mv",
    "einsum",
    "tensordot",
    "prelu",
    "scaled_dot_product_attention",
    "linalg_vecdot",
];
const NARROWED_STARTS: [&str; 6] = ["conv", "addmm", "addmv", "addbmm", "baddbmm", "addr"];

impl Lowering {
    /// Autocast leaves no nodes for its casts. What it did shows in the dtype of the result.
    pub(super) fn cast_operands(&mut self, node: &mut Node, nodes: &mut Vec<Node>) {
        let is_castable =
            |dtype| matches!(dtype, ScalarType::Float | ScalarType::Half | ScalarType::BFloat16);
        let Some(dtype) = node.outputs.first().and_then(|&it| Some(self.metas[it].as_ref()?.dtype))
        else {
            return;
        };
        let name = node.base_name();
        let is_narrowed =
            NARROWED.contains(&name) || NARROWED_STARTS.iter().any(|it| name.starts_with(it));
        let is_widened =
            dtype == ScalarType::Float && !name.is_empty() && node.viewed().next().is_none();
        if !(is_widened || is_narrowed && is_castable(dtype)) {
            return;
        }
        for item in node.arguments.iter_mut().flat_map(Argument::items_mut) {
            let own = item.slot().and_then(|it| self.metas[it].clone());
            if let Some(own) = own.filter(|it| it.dtype != dtype && is_castable(it.dtype)) {
                let slot = self.slot(Some(Meta { dtype, ..own }));
                let operand = Argument::Item(std::mem::replace(item, Item::Slot(slot)));
                nodes.push(call(
                    &node.name,
                    "aten::_to_copy",
                    vec![operand, Argument::Dtype(dtype)],
                    vec![slot],
                ));
            }
        }
    }
}
