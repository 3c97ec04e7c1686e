//! Graphs that parse and make little sense, through the rewrites and the interpreter.
#![no_main]

use std::sync::LazyLock;

use aten_export::LoadOptions;
use aten_export::aten_native::registry::{self, Overload};
use fuzz::exported::{ARCHIVES, GRAPH, damage, run_samples, try_out, zip};
use serde_json::{Value, json};

static OVERLOADS: LazyLock<Vec<&Overload>> = LazyLock::new(|| registry::all().collect());

/// Has a node call any overload, with arguments that it or other nodes have.
fn retarget(model: &mut Value, below: &mut impl FnMut(usize) -> usize) -> Option<()> {
    let nodes = model.pointer_mut("/graph_module/graph/nodes")?.as_array_mut()?;
    let (index, overload) = (below(nodes.len()), OVERLOADS[below(OVERLOADS.len())]);
    let inputs = nodes.get(..=index)?.iter().filter_map(|it| it["inputs"].as_array()).flatten();
    let known: Vec<_> = inputs.map(|it| it["arg"].clone()).collect();
    let inputs = overload.schema().parameters().iter().filter_map(|parameter| {
        let number = below(7) as i64 - 2;
        let tensors: Vec<_> = known.iter().filter_map(|it| it.get("as_tensor")).collect();
        let argument = match (parameter.kind(), below(4)) {
            (_, 0) if parameter.default().is_some() => return None,
            (_, 1) => known.get(below(known.len()))?.clone(),
            (kind, _) if kind.starts_with("Tensor") => {
                let tensor = tensors.get(below(tensors.len()))?;
                if kind.ends_with(']') {
                    json!({"as_tensors": [tensor, tensor]})
                } else {
                    json!({"as_tensor": tensor})
                }
            }
            (kind, count) if kind.contains('[') => {
                json!({"as_ints": vec![number; count - count / 2]})
            }
            _ => json!({"as_int": number}),
        };
        Some(json!({"name": parameter.name(), "arg": argument}))
    });
    let (inputs, node) = (inputs.collect(), nodes[index].as_object_mut()?);
    node.insert(
        "target".into(),
        json!(format!("torch.ops.{}", overload.name().replace("::", "."))),
    );
    node.insert("inputs".into(), inputs).map(drop)
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut choices = bytes.chunks_exact(2).map(|it| usize::from(it[0]) | usize::from(it[1]) << 8);
    let mut below = |bound: usize| choices.next().unwrap_or(0) % bound.max(1);
    let mut members = ARCHIVES[below(ARCHIVES.len())].clone();
    let mut model: Value = serde_json::from_slice(&members[GRAPH]).unwrap();
    let options = if below(4) == 0 { LoadOptions::new().as_exported() } else { LoadOptions::new() };
    for _ in 0..=below(4) {
        match below(2) {
            0 => damage(&mut model, &mut below),
            _ => _ = retarget(&mut model, &mut below),
        }
    }
    members.insert(GRAPH.to_owned(), model.to_string().into_bytes());
    try_out(&zip(&members), &options, run_samples);
});
