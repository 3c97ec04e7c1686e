//! From an archive's JSON to a [`Graph`]: names become slots, and targets operators.

mod autocast;
mod targets;

use std::collections::HashMap;

use aten_native::dispatch::Value;
use aten_native::registry::{self, Overload};
use aten_native::{Complex64, Device, MemoryFormat, Scalar};
use c10_core::{Result, bail, ensure};
use targets::{Target, operator_name, subgraphs, target};
pub(crate) use targets::{count_operators, has_operator};

use crate::archive::schema::{self, Argument as Given, Size, TensorMeta};
use crate::graph::{Argument, Datum, Graph, Item, Meta, Node, Operation, Slot};
use crate::text::Shown;

const MOST_NESTING: usize = 16;

pub(crate) struct Lowering {
    /// For each slot, if it is a tensor's.
    pub metas: Vec<Option<Meta>>,
    /// What every device in the graph becomes.
    device: Device,
    depth: usize,
}

/// One graph's names.
struct Scope<'a> {
    source: &'a schema::Graph,
    items: HashMap<&'a str, Item>,
    is_autocast: bool,
}

impl Scope<'_> {
    fn named(&self, name: &str) -> Result<Item> {
        self.items
            .get(name)
            .cloned()
            .map_or_else(|| bail!(Format, "`{}` is used before it is made", Shown(name)), Ok)
    }

    fn item(&self, given: &Given) -> Result<Item> {
        match (given.name(), constant(given)) {
            (Some(name), _) => self.named(name),
            (None, Some(datum)) => Ok(Item::Known(datum)),
            (None, None) => {
                bail!(Unsupported, "it has a kind of argument that no operator here takes")
            }
        }
    }

    fn argument(&self, given: &Given, device: Device) -> Result<Argument> {
        use MemoryFormat::*;
        Ok(match given {
            Given::AsString(text) => Argument::Text(text.clone()),
            Given::AsScalarType(code) => Argument::Dtype(schema::dtype(*code)?),
            Given::AsMemoryFormat(code @ 1..=4) => Argument::Format(
                [Contiguous, ChannelsLast, ChannelsLast3d, Preserve][*code as usize - 1],
            ),
            Given::AsLayout(schema::STRIDED) => Argument::Item(Item::NONE),
            Given::AsLayout(_) => bail!(Unsupported, "it makes a sparse tensor"),
            Given::AsDevice(_) => Argument::Device(device),
            Given::AsInts(list) => Argument::Ints(list.clone()),
            Given::AsFloats(list) => {
                Argument::Floats(list.iter().map(schema::Float::get).collect())
            }
            Given::AsTensors(list) => {
                Argument::List(list.iter().map(|it| self.named(&it.name)).collect::<Result<_>>()?)
            }
            Given::AsSymInts(list) => {
                Argument::List(list.iter().map(|it| self.item(it)).collect::<Result<_>>()?)
            }
            _ => Argument::Item(self.item(given)?),
        })
    }
}

pub(crate) fn constant(given: &Given) -> Option<Datum> {
    Some(Datum::Number(match given {
        Given::AsNone(_) => return Some(Datum::None),
        Given::AsSymInt(inner) => return constant(inner),
        Given::AsInt(number) => Scalar::Int(*number),
        Given::AsFloat(number) => Scalar::Float(number.get()),
        Given::AsBool(truth) => Scalar::Bool(*truth),
        Given::AsComplex { real, imag } => Scalar::Complex(Complex64::new(real.get(), imag.get())),
        _ => return None,
    }))
}

fn default_argument(value: Value<'_>) -> Argument {
    let number = |number: Scalar| Argument::Item(Item::Known(Datum::Number(number)));
    match value {
        Value::Bool(truth) => number(truth.into()),
        Value::Int(it) => number(it.into()),
        Value::Float(it) => number(it.into()),
        Value::Ints(list) => Argument::Ints(list.to_vec()),
        Value::Text(text) => Argument::Text(text.to_owned()),
        Value::Dtype(dtype) => Argument::Dtype(dtype),
        Value::MemoryFormat(format) => Argument::Format(format),
        _ => Argument::Item(Item::NONE),
    }
}

/// A node for the overload of this name, with the defaults after `arguments`.
pub(crate) fn call(
    name: &str,
    operator: &str,
    mut arguments: Vec<Argument>,
    outputs: Vec<Slot>,
) -> Node {
    let overload = registry::find(operator).expect("our own nodes use operators that we have");
    let rest = &overload.schema().parameters()[arguments.len()..];
    arguments.extend(rest.iter().map(|it| default_argument(it.default().unwrap_or(Value::None))));
    Node::new(name, Operation::Overload(overload), arguments, outputs)
}

fn meta(recorded: &TensorMeta) -> Result<Meta> {
    let hints = |sizes: &[Size]| sizes.iter().map(Size::hint).collect::<Option<Vec<_>>>();
    let order =
        hints(&recorded.sizes).zip(hints(&recorded.strides)).and_then(|(sizes, strides)| {
            let mut order: Vec<_> = (0..sizes.len()).collect();
            order.sort_by_key(|&dim| std::cmp::Reverse(strides.get(dim)));
            let mut long = order.iter().rev().filter(|&&dim| sizes[dim] != 1);
            long.try_fold(1i64, |stride, &dim| {
                stride.checked_mul(sizes[dim]).filter(|_| strides.get(dim) == Some(&stride))
            })?;
            Some(order.into_iter().map(|dim| dim as i64).collect())
        });
    Ok(Meta {
        dtype: schema::dtype(recorded.dtype)?,
        sizes: recorded.sizes.iter().map(Size::fixed).collect(),
        spelt: recorded.sizes.iter().map(Size::spelt).collect(),
        order,
    })
}

impl Lowering {
    pub fn new(device: Device) -> Self {
        Self { metas: Vec::new(), device, depth: 0 }
    }

    pub fn slot(&mut self, meta: Option<Meta>) -> Slot {
        self.metas.push(meta);
        self.metas.len() - 1
    }

    fn slot_for(&mut self, source: &schema::Graph, name: Option<&str>) -> Result<Slot> {
        Ok(self.slot(name.and_then(|it| source.tensor_values.get(it)).map(meta).transpose()?))
    }

    pub fn graph(&mut self, source: &schema::Graph, is_autocast: bool) -> Result<Graph> {
        let inputs = source
            .inputs
            .iter()
            .map(|it| self.slot_for(source, it.name()))
            .collect::<Result<Vec<_>>>()?;
        let mut nodes = Vec::new();
        let outputs = self.inline(
            source,
            inputs.iter().copied().map(Item::Slot).collect(),
            is_autocast,
            &mut nodes,
        )?;
        Ok(Graph { inputs, nodes, outputs })
    }

    /// Adds the nodes of `source` to `nodes`, and returns its results.
    fn inline(
        &mut self,
        source: &schema::Graph,
        inputs: Vec<Item>,
        is_autocast: bool,
        nodes: &mut Vec<Node>,
    ) -> Result<Vec<Item>> {
        ensure!(
            self.depth <= MOST_NESTING,
            Format,
            "its subgraphs are nested beyond the limit of {MOST_NESTING}"
        );
        ensure!(
            inputs.len() == source.inputs.len(),
            Format,
            "a subgraph gets other inputs than it takes"
        );
        self.depth += 1;
        let items = source
            .inputs
            .iter()
            .zip(inputs)
            .filter_map(|(given, item)| Some((given.name()?, item)));
        let mut scope = Scope { source, items: items.collect(), is_autocast };
        for node in &source.nodes {
            let mut outputs = Vec::new();
            for given in &node.outputs {
                match given {
                    Given::AsTensors(list) => {
                        outputs.extend(list.iter().map(|it| Some(it.name.as_str())))
                    }
                    Given::AsSymInts(list) => outputs.extend(list.iter().map(Given::name)),
                    _ => outputs.push(given.name()),
                }
            }
            let name = outputs.first().copied().flatten().unwrap_or(&node.target);
            let items = self.node(&scope, node, name, &outputs, nodes);
            let items =
                items.map_err(|error| error.context(format_args!("node `{}`", Shown(name))))?;
            scope.items.extend(
                outputs.into_iter().zip(items).filter_map(|(name, item)| Some((name?, item))),
            );
        }
        self.depth -= 1;
        // A string among the results is nothing that a tensor could hold.
        source
            .outputs
            .iter()
            .map(|it| if let Given::AsString(_) = it { Ok(Item::NONE) } else { scope.item(it) })
            .collect()
    }

    fn node(
        &mut self,
        scope: &Scope<'_>,
        node: &schema::Node,
        name: &str,
        outputs: &[Option<&str>],
        nodes: &mut Vec<Node>,
    ) -> Result<Vec<Item>> {
        let Some(target) = target(&operator_name(&node.target)) else {
            bail!(Unsupported, "we lack its operator")
        };
        let given = || node.inputs.iter().map(|it| &it.arg);
        let is_graph = |it: &&Given| matches!(it, Given::AsGraph { .. });
        let (graphs, device): (Vec<_>, _) = (subgraphs(node).collect(), self.device);
        let positional = |given: &mut dyn Iterator<Item = &Given>| {
            let spread = |argument| match argument {
                Argument::Ints(list) => Argument::List(
                    list.into_iter().map(|it| Item::Known(Datum::Number(it.into()))).collect(),
                ),
                other => other,
            };
            given
                .filter(|it| !is_graph(it))
                .map(|it| scope.argument(it, device).map(spread))
                .collect::<Result<Vec<_>>>()
        };
        let (operation, arguments) = match (target, &graphs[..]) {
            (Target::Overload(overload), []) => {
                (Operation::Overload(overload), self.by_schema(scope, node, overload)?)
            }
            (Target::Arithmetic(arithmetic), []) => {
                (Operation::Arithmetic(arithmetic), positional(&mut given())?)
            }
            (Target::Cond | Target::While, [first, second]) => {
                let both = Box::new([
                    self.graph(first, scope.is_autocast)?,
                    self.graph(second, scope.is_autocast)?,
                ]);
                (
                    if matches!(target, Target::Cond) {
                        Operation::Cond(both)
                    } else {
                        Operation::While(both)
                    },
                    positional(&mut given())?,
                )
            }
            (Target::Wrapper | Target::Autocast, [body]) => {
                let operands = positional(&mut given().skip_while(|it| !is_graph(it)))?;
                let is_on = matches!(
                    (target, given().nth(2)),
                    (Target::Autocast, Some(Given::AsBool(true)))
                );
                return self.inline(
                    body,
                    operands.iter().flat_map(Argument::items).cloned().collect(),
                    scope.is_autocast || is_on,
                    nodes,
                );
            }
            _ => {
                bail!(Format, "it has {} subgraphs, which its operator does not take", graphs.len())
            }
        };
        let slots = outputs
            .iter()
            .map(|&it| self.slot_for(scope.source, it))
            .collect::<Result<Vec<_>>>()?;
        let mut node = Node::new(name, operation, arguments, slots.clone());
        if node.is_users() {
            node.expected = slots.iter().map(|&it| self.metas[it].clone()).collect();
        }
        if scope.is_autocast {
            self.cast_operands(&mut node, nodes);
        }
        nodes.push(node);
        Ok(slots.into_iter().map(Item::Slot).collect())
    }

    fn by_schema(
        &self,
        scope: &Scope<'_>,
        node: &schema::Node,
        overload: &Overload,
    ) -> Result<Vec<Argument>> {
        let parameters = overload.schema().parameters();
        if let Some(unknown) =
            node.inputs.iter().find(|given| parameters.iter().all(|it| it.name() != given.name))
        {
            bail!(
                Unsupported,
                "{} has no argument `{}` here",
                overload.name(),
                Shown(&unknown.name)
            );
        }
        let argument = |parameter: &aten_native::dispatch::Parameter| match (
            node.inputs.iter().find(|it| it.name == parameter.name()),
            parameter.default(),
        ) {
            (Some(given), _) => scope.argument(&given.arg, self.device),
            (None, Some(default)) => Ok(default_argument(default)),
            (None, None) => bail!(
                Format,
                "the argument `{}` of {} is missing",
                parameter.name(),
                overload.name()
            ),
        };
        parameters.iter().map(argument).collect()
    }
}
