//! Which slots may share memory, and which of those are written.

use super::{Argument, Datum, Graph, Item, Node, Operation, Slot};
use crate::sizes::is_true;

/// These may give a view of an operand, though their schemas do not say so.
const UNMARKED_VIEWS: [&str; 15] = [
    "dropout",
    "feature_dropout",
    "alpha_dropout",
    "feature_alpha_dropout",
    "type_as",
    "_unsafe_view",
    "atleast_1d",
    "atleast_2d",
    "atleast_3d",
    "broadcast_tensors",
    "meshgrid",
    "cartesian_prod",
    "einsum",
    "unsafe_split",
    "unsafe_chunk",
];

/// Classes of slots. Two in different classes share no memory, unless both are inputs.
pub(crate) struct Aliases {
    parents: Vec<Slot>,
    is_written: Vec<bool>,
    is_strided: Vec<bool>,
    is_returned: Vec<bool>,
}

impl Node {
    /// The operands that a result may be a view of.
    pub fn viewed(&self) -> impl Iterator<Item = Slot> {
        let is_viewed = |index: usize| match &self.operation {
            Operation::Overload(overload) => {
                overload.schema().parameters()[index].kind().contains('(')
                    || UNMARKED_VIEWS.contains(&self.base_name())
                        && (index == 0 || self.base_name() == "einsum")
            }
            Operation::Arithmetic(_) | Operation::Kernel(_) => false,
            _ => true,
        };
        let arguments = self.arguments.iter().enumerate().filter(move |it| is_viewed(it.0));
        arguments.flat_map(|it| it.1.items()).filter_map(Item::slot)
    }

    /// The operands whose elements it writes.
    pub fn written(&self) -> impl Iterator<Item = Slot> {
        let parameters = if let Operation::Overload(it) = self.operation {
            it.schema().parameters()
        } else {
            &[]
        };
        let named = || parameters.iter().zip(&self.arguments);
        let is_off = |it: &Argument| matches!(it, Argument::Item(Item::Known(Datum::Number(flag))) if !is_true(*flag));
        // The norms write their running statistics, whatever their schemas say.
        let is_training = named()
            .any(|(it, flag)| matches!(it.name(), "training" | "use_input_stats") && !is_off(flag));
        let writes_data =
            !matches!(self.base_name(), "detach_" | "_native_batch_norm_legit_functional");
        let written = named().filter(move |(it, _)| {
            if it.name().starts_with("running_") { is_training } else { it.is_written() }
        });
        written.filter(move |_| writes_data).flat_map(|it| it.1.items()).filter_map(Item::slot)
    }
}

impl Aliases {
    /// `ties` are pairs of inputs that share a storage.
    pub fn new(graph: &Graph, slots: usize, ties: &[[Slot; 2]]) -> Self {
        let mut aliases = Self {
            parents: (0..slots).collect(),
            is_written: vec![false; slots],
            is_strided: vec![false; slots],
            is_returned: vec![false; slots],
        };
        graph
            .outputs
            .iter()
            .filter_map(Item::slot)
            .for_each(|slot| aliases.is_returned[slot] = true);
        ties.iter().for_each(|tie| aliases.join(tie.iter().copied()));
        aliases.visit(graph);
        for slot in 0..slots {
            let class = aliases.find(slot);
            aliases.parents[slot] = class;
            aliases.is_written[class] |= aliases.is_written[slot];
            aliases.is_strided[class] |= aliases.is_strided[slot];
            aliases.is_returned[class] |= aliases.is_returned[slot];
        }
        aliases
    }

    fn find(&mut self, mut slot: Slot) -> Slot {
        while self.parents[slot] != slot {
            self.parents[slot] = self.parents[self.parents[slot]];
            slot = self.parents[slot];
        }
        slot
    }

    fn join(&mut self, mut slots: impl Iterator<Item = Slot>) {
        let Some(first) = slots.next() else { return };
        for slot in slots {
            let (a, b) = (self.find(first), self.find(slot));
            self.parents[a.max(b)] = a.min(b);
        }
    }

    fn visit(&mut self, graph: &Graph) {
        for node in &graph.nodes {
            if node.viewed().next().is_some() {
                let ends = node.subgraphs().iter().flat_map(|it| {
                    it.inputs.iter().copied().chain(it.outputs.iter().filter_map(Item::slot))
                });
                self.join(node.viewed().chain(node.outputs.iter().copied()).chain(ends));
            }
            node.written().for_each(|slot| self.is_written[slot] = true);
            if node.base_name().starts_with("as_strided") {
                node.reads().take(1).for_each(|slot| self.is_strided[slot] = true);
            }
            node.subgraphs().iter().for_each(|it| self.visit(it));
        }
    }

    /// Whether some node may write this slot's memory. A slot that is newer than the analysis is
    /// not.
    pub fn is_written(&self, slot: Slot) -> bool {
        self.parents.get(slot).is_some_and(|&class| self.is_written[class])
    }

    /// Whether the caller may get this slot's memory.
    pub fn is_returned(&self, slot: Slot) -> bool {
        self.parents.get(slot).is_some_and(|&class| self.is_returned[class])
    }

    /// Whether results depend on its strides: through `as_strided`, or since a write shows whether
    /// a `reshape` has copied.
    pub fn needs_strides(&self, slot: Slot) -> bool {
        self.is_written(slot) || self.parents.get(slot).is_some_and(|&class| self.is_strided[class])
    }
}
