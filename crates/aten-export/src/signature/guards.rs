//! The conditions on its inputs under which a program was traced.

use std::collections::{BTreeSet, HashMap};

use aten_native::Scalar;
use c10_core::{Result, bail};

use super::Port;
use crate::archive::schema::{InputSpec, Model, Tree};
use crate::graph::Datum;
use crate::lowering::constant;
use crate::sizes::{Expression, Key, Variable, is_true};
use crate::text::Shown;

/// What a guard asks of an input.
#[derive(Clone, Copy, Debug)]
enum Property {
    Size(usize),
    Stride(usize),
    Offset,
    Value,
}

#[derive(Clone, Copy, Debug)]
enum Source {
    Input(usize, Property),
    /// An argument that the export has fixed.
    Constant(Scalar),
}

#[derive(Debug)]
pub(super) struct Guard(Expression<Source>);

/// A path as a node's name spells it.
fn spelled<'a>(keys: impl IntoIterator<Item = &'a str>) -> String {
    let joined = keys.into_iter().collect::<Vec<_>>().join("_").to_lowercase();
    joined.replace(|it: char| !it.is_ascii_alphanumeric(), "_")
}

/// Adds the path of each leaf of `tree`.
fn paths(tree: &Tree, path: &str, found: &mut Vec<String>) {
    if tree.kind.is_none() {
        return found.push(path.to_owned());
    }
    let keys: Vec<serde_json::Value> =
        tree.context.as_str().and_then(|it| serde_json::from_str(it).ok()).unwrap_or_default();
    for (index, child) in tree.children_spec.iter().enumerate() {
        let key = keys
            .get(index)
            .map_or(index.to_string(), |it| it.as_str().map_or(it.to_string(), str::to_owned));
        paths(
            child,
            &Shown(&if path.is_empty() { key } else { format!("{path}_{key}") }).to_string(),
            found,
        );
    }
}

/// The path of each leaf of the exported call, from the name of its parameter.
fn call_paths(model: &Model) -> Option<Vec<String>> {
    let signature = model.graph_module.module_call_graph.first()?.signature.as_ref()?;
    let (_, tree): (u32, Tree) = serde_json::from_str(&signature.in_spec).ok()?;
    let ([positional, named], mut found) = (tree.children_spec.first_chunk()?, Vec::new());
    let names = signature
        .forward_arg_names
        .as_ref()
        .filter(|it| it.len() >= positional.children_spec.len())?;
    positional
        .children_spec
        .iter()
        .zip(names)
        .for_each(|(child, name)| paths(child, name, &mut found));
    paths(named, "", &mut found);
    Some(found)
}

pub(super) fn read(model: &Model, inputs: &[Port], leaves: &[Option<usize>]) -> Result<Vec<Guard>> {
    if model.guards_code.is_empty() {
        return Ok(Vec::new());
    }
    let specs = model.graph_module.signature.input_specs.iter().filter_map(|spec| match spec {
        InputSpec::UserInput { arg } => Some((arg.name().unwrap_or(""), arg)),
        InputSpec::ConstantInput { name, value } => Some((name.as_str(), value)),
        _ => None,
    });
    let specs: Vec<_> = specs.collect();
    // A leaf's path counts for more than its node's name, which may have been changed to be unique.
    let names = specs.iter().map(|it| it.0.to_owned()).enumerate();
    let paths = call_paths(model)
        .filter(|it| it.len() == specs.len())
        .unwrap_or_default()
        .into_iter()
        .enumerate();
    let by_path: HashMap<_, _> =
        names.chain(paths).map(|(leaf, path)| (spelled([&*path]), leaf)).collect();

    let resolve = |variable: Variable| {
        let Variable::Source(keys) = variable else { return None };
        let (path, property) = match &keys[..] {
            [path @ .., Key::Call(name), Key::Item(dim)] if name == "size" => {
                (path, Property::Size(dim.parse().ok()?))
            }
            [path @ .., Key::Call(name), Key::Item(dim)] if name == "stride" => {
                (path, Property::Stride(dim.parse().ok()?))
            }
            [path @ .., Key::Call(name)] if name == "storage_offset" => (path, Property::Offset),
            path => (path, Property::Value),
        };
        let path = path
            .iter()
            .map(|key| if let Key::Item(it) = key { Some(it.as_str()) } else { None })
            .collect::<Option<Vec<_>>>()?;
        let leaf = match path[..] {
            ["flat_args", index] => index.parse().ok(),
            // What `**kwargs` has gathered is named without that.
            _ => by_path
                .get(&spelled(path.iter().copied()))
                .or_else(|| by_path.get(&spelled(path.iter().copied().skip(1))))
                .copied(),
        }?;
        match (*leaves.get(leaf)?, constant(specs[leaf].1), property) {
            (Some(input), _, Property::Value) if inputs[input].number.is_none() => None,
            (Some(input), ..) => Some(Source::Input(input, property)),
            (None, Some(Datum::Number(number)), Property::Value) => Some(Source::Constant(number)),
            _ => None,
        }
    };
    let guard = |text: &String| match Expression::parse(text)?.resolved(resolve) {
        Some(expression) => Ok(Guard(expression)),
        None => {
            bail!(Unsupported, "the guard `{}` is not about an input that we know", Shown(text))
        }
    };
    model.guards_code.iter().map(guard).collect()
}

impl Guard {
    pub fn show(&self, inputs: &[Port]) -> String {
        self.0.show(|source| match *source {
            Source::Constant(number) => number.to_string(),
            Source::Input(input, property) => match (Shown(&inputs[input].name), property) {
                (name, Property::Size(dim)) => format!("{name}.size({dim})"),
                (name, Property::Stride(dim)) => format!("{name}.stride({dim})"),
                (name, Property::Offset) => format!("{name}.storage_offset()"),
                (name, Property::Value) => name.to_string(),
            },
        })
    }

    pub fn check(&self, inputs: &[Port], data: &[Datum]) -> Result<()> {
        let value = self.0.evaluate(|source| match *source {
            Source::Constant(number) => Some(number),
            Source::Input(input, property) => match (&data[input], property) {
                (Datum::Tensor(it), Property::Size(dim)) => {
                    it.sizes().ok()?.get(dim).map(|&it| it.into())
                }
                (Datum::Tensor(it), Property::Stride(dim)) => {
                    it.strides().ok()?.get(dim).map(|&it| it.into())
                }
                (Datum::Tensor(it), Property::Offset) => it.storage_offset().ok().map(Into::into),
                (Datum::Number(number), Property::Value) => Some(*number),
                _ => None,
            },
        });
        if value.is_some_and(is_true) {
            return Ok(());
        }
        let concerned: BTreeSet<_> = self
            .0
            .variables()
            .filter_map(|it| if let Source::Input(input, _) = *it { Some(input) } else { None })
            .collect();
        let came =
            concerned.into_iter().map(|input| match (&data[input], Shown(&inputs[input].name)) {
                (Datum::Tensor(tensor), name) => {
                    format!("; `{name}` has sizes {:?}", tensor.sizes().unwrap_or_default())
                }
                (Datum::Number(number), name) => format!("; `{name}` is {number}"),
                (Datum::None, _) => String::new(),
            });
        bail!(
            Shape,
            "the program was exported for {}{}",
            self.show(inputs),
            came.collect::<String>()
        )
    }
}
