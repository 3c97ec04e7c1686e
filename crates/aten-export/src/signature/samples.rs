//! The arguments with which a program was exported, as its inputs.

use aten_interop::{TensorFile, Value};
use aten_native::Tensor;
use c10_core::{Result, bail, ensure};

use super::Signature;

impl Signature {
    /// `file` is a checkpoint of `(args, kwargs)`, whose leaves are in the order of the inputs.
    pub fn samples(&self, file: &TensorFile) -> Result<Vec<(String, Tensor)>> {
        let (tensors, mut leaves) = (file.get_all()?, Vec::new());
        // A pickle may hold itself.
        let (mut pending, mut steps): (Vec<_>, _) =
            (file.value("").into_iter().collect(), 1024 + 64 * self.leaves.len());
        while let Some(value) = pending.pop() {
            let children: Vec<_> = match value {
                Value::Sequence(list) => list.iter().collect(),
                Value::Dict(dict) => dict.iter().map(|it| it.1).collect(),
                Value::Object(object) => {
                    let state = Some(object.state()).filter(|it| !matches!(it, Value::None));
                    object
                        .arguments()
                        .iter()
                        .chain(object.entries().iter().map(|it| it.1))
                        .chain(state)
                        .collect()
                }
                leaf => {
                    leaves.push(leaf);
                    continue;
                }
            };
            ensure!(
                children.len() < steps,
                Format,
                "its sample inputs have far more parts than the program takes"
            );
            steps -= children.len();
            pending.extend(children.into_iter().rev());
        }
        let (found, wanted) = (leaves.len(), self.leaves.len());
        ensure!(
            found == wanted,
            Format,
            "it has {found} sample inputs, and the program takes {wanted}"
        );
        let inputs = self
            .leaves
            .iter()
            .zip(leaves)
            .filter_map(|(input, leaf)| Some((&self.inputs[(*input)?].name, leaf)));
        let named = inputs.map(|(name, leaf)| {
            let tensor = match leaf {
                Value::Tensor(Some(info)) => tensors
                    .get(info.name())
                    .map_or_else(|| file.get(info.name()), |it| Ok(it.clone())),
                Value::Int(number) => Tensor::from_vec(vec![number], []),
                Value::Float(number) => Tensor::from_vec(vec![number], []),
                _ => bail!(Format, "a sample input is neither a tensor nor a number"),
            };
            Ok((name.clone(), tensor?))
        });
        named.collect()
    }
}
