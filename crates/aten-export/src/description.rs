//! What is in an archive, without loading its weights.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::Path;

use c10_core::Result;

use crate::archive::Archive;
use crate::archive::schema::Model;
use crate::lowering::{count_operators, has_operator};
use crate::signature::{Port, Signature};
use crate::text::Shown;

/// A program's interface and needs. It prints as `aten show` does.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Description {
    /// The version of PyTorch that wrote it.
    pub torch_version: String,
    /// What it takes.
    pub inputs: Vec<Port>,
    /// What it gives.
    pub outputs: Vec<Port>,
    /// What the inputs' sizes must meet.
    pub constraints: Vec<String>,
    /// The size of its weights, buffers and constants.
    pub weight_bytes: u64,
    /// The operators that it calls, by name.
    pub operators: Vec<OperatorUse>,
}

/// An operator that a program calls.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct OperatorUse {
    /// Such as `aten::add.Tensor`.
    pub name: String,
    /// How many nodes call it.
    pub nodes: usize,
    /// Whether we lack it.
    pub is_missing: bool,
}

pub(crate) fn operators(model: &Model) -> Vec<OperatorUse> {
    let mut counts = BTreeMap::new();
    count_operators(&model.graph_module.graph, &mut counts);
    counts
        .into_iter()
        .map(|(name, nodes)| OperatorUse { is_missing: !has_operator(&name), name, nodes })
        .collect()
}

/// Describes the program in a file. It gives `None` for a file of tensors, or for a folder.
///
/// # Errors
/// The file cannot be read, is damaged, or is of a kind that is not read here.
pub fn describe(path: impl AsRef<Path>) -> Result<Option<Description>> {
    let path = path.as_ref();
    let describe = |archive: Archive| {
        let (model, stored) = (archive.model()?, archive.stored()?);
        let (signature, members) =
            (Signature::new(&model)?, stored.values().map(|it| &it.0).collect::<BTreeSet<_>>());
        Ok(Description {
            constraints: signature.constraints(),
            weight_bytes: members
                .into_iter()
                .fold(0u64, |sum, it| sum.saturating_add(archive.size_of(it))),
            operators: operators(&model),
            torch_version: model.torch_version,
            inputs: signature.inputs,
            outputs: signature.outputs,
        })
    };
    // SAFETY: nothing is mapped.
    let archive = if path.is_dir() { Ok(None) } else { unsafe { Archive::open(path, false) } };
    archive
        .and_then(|it| it.map(describe).transpose())
        .map_err(|error| error.context(path.display()))
}

impl fmt::Display for Description {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fn section(
            f: &mut fmt::Formatter<'_>,
            title: &str,
            lines: impl IntoIterator<Item: fmt::Display>,
        ) -> fmt::Result {
            let mut lines = lines.into_iter().peekable();
            write!(f, "\n{title}:{}", if lines.peek().is_none() { " none" } else { "" })?;
            lines.try_for_each(|line| write!(f, "\n  {line}"))
        }
        write!(
            f,
            "A program from PyTorch {}, with {} bytes of weights",
            Shown(&self.torch_version),
            self.weight_bytes
        )?;
        section(f, "Inputs", &self.inputs)?;
        section(f, "Outputs", &self.outputs)?;
        section(f, "Constraints", &self.constraints)?;
        section(
            f,
            "Operators",
            self.operators.iter().map(|it| format!("{:5} × {}", it.nodes, Shown(&it.name))),
        )?;
        section(
            f,
            "Missing operators",
            self.operators.iter().filter(|it| it.is_missing).map(|it| Shown(&it.name)),
        )
    }
}
