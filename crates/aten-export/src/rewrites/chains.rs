//! Joins pointwise nodes, so that what passes between them never reaches memory.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use aten_native::prepared::{Chain, Formula};
use aten_native::{Result, Tensor};

use super::{Metas, formula, readers};
use crate::graph::{Aliases, Argument, Datum, Graph, Kernel, Node, Operation, Slot};

impl Kernel for Chain {
    fn name(&self) -> &'static str {
        "fused pointwise"
    }

    fn run(&self, operands: &[&Datum]) -> Result<Tensor> {
        Chain::run(self, &operands.iter().map(|it| it.tensor()).collect::<Result<Vec<_>>>()?)
    }
}

/// The chain of these nodes and its operands, unless that is too long.
fn chain_of(
    members: &BTreeSet<usize>,
    nodes: &[Node],
    formulas: &[Option<Formula>],
) -> Option<(Chain, Vec<Argument>)> {
    let (mut chain, mut operands, mut registers) = (Chain::default(), Vec::new(), HashMap::new());
    for &index in members {
        let mut arguments = Vec::new();
        for argument in &nodes[index].arguments {
            let slot = argument.slot();
            arguments.push(match slot.and_then(|it| registers.get(&it)) {
                Some(&register) => Some(register),
                None if slot.is_some() || matches!(argument.known(), Some(Datum::Tensor(_))) => {
                    let register = chain.source()?;
                    registers.extend(slot.map(|it| (it, register)));
                    operands.push(argument.clone());
                    Some(register)
                }
                None => None,
            });
        }
        registers
            .insert(nodes[index].outputs[0], chain.apply(formulas[index].as_ref()?, &arguments)?);
    }
    Some((chain, operands))
}

pub(super) fn fuse(graph: &mut Graph, metas: &Metas, aliases: &Aliases) {
    let (readers, nodes) = (readers(graph, metas.len()), &mut graph.nodes);
    let mut formulas: Vec<_> = nodes.iter().map(|it| formula(it, metas)).collect();
    let makers: HashMap<Slot, usize> = nodes
        .iter()
        .enumerate()
        .filter_map(|(index, it)| Some((*it.outputs.first()?, index)))
        .collect();
    let mut is_gone = vec![false; nodes.len()];
    for last in (0..nodes.len()).rev() {
        let Some(&result) = nodes[last].outputs.first().filter(|_| formulas[last].is_some()) else {
            continue;
        };
        let sizes = |slot: Slot| metas[slot].as_ref().map(|it| &it.sizes);
        let (mut members, mut best) = (BTreeSet::from([last]), None);
        // Later nodes come first, so that all readers of one have had their turn before it.
        let mut candidates: BTreeSet<_> =
            nodes[last].reads().filter_map(|it| makers.get(&it).copied()).collect();
        while let Some(index) = candidates.pop_last() {
            let (node, slot) = (&nodes[index], nodes[index].outputs[0]);
            // A smaller result would be computed again for each element that it is broadcast to.
            let is_private =
                sizes(slot) == sizes(result) && readers[slot].iter().all(|it| members.contains(it));
            if formulas[index].is_none()
                || !is_private
                || node.reads().any(|it| aliases.is_written(it))
            {
                continue;
            }
            members.insert(index);
            match chain_of(&members, nodes, &formulas) {
                Some(chain) => {
                    best = Some(chain);
                    candidates.extend(node.reads().filter_map(|it| makers.get(&it)));
                }
                None => _ = members.remove(&index),
            }
        }
        let Some((chain, operands)) = best else { continue };
        members
            .into_iter()
            .for_each(|index| (formulas[index], is_gone[index]) = (None, index != last));
        (nodes[last].operation, nodes[last].arguments) =
            (Operation::Kernel(Arc::new(chain)), operands);
    }
    let mut is_gone = is_gone.into_iter();
    nodes.retain(|_| is_gone.next() == Some(false));
}
