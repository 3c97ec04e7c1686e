//! A program as we run it: nodes whose operators and arguments are resolved, over numbered slots.

mod aliases;
mod interpreter;
mod profile;

use std::fmt;
use std::sync::Arc;

pub(crate) use aliases::Aliases;
use aten_native::registry::Overload;
use aten_native::{Device, MemoryFormat, Result, Scalar, ScalarType, Tensor};
pub(crate) use interpreter::Frame;
pub use profile::Profile;
pub(crate) use profile::Stopwatch;

use crate::sizes::Arithmetic;

pub(crate) type Slot = usize;

/// What a slot holds.
#[derive(Clone, Debug, Default)]
pub(crate) enum Datum {
    #[default]
    None,
    Tensor(Tensor),
    Number(Scalar),
}

#[derive(Clone, Debug)]
pub(crate) enum Item {
    Slot(Slot),
    Known(Datum),
}

#[derive(Clone, Debug)]
pub(crate) enum Argument {
    Item(Item),
    /// Of tensors, some of which may be absent, or of numbers.
    List(Vec<Item>),
    Ints(Vec<i64>),
    Floats(Vec<f64>),
    Text(String),
    Dtype(ScalarType),
    Device(Device),
    Format(MemoryFormat),
}

/// What a rewrite puts in the place of nodes. It writes none of its operands.
pub(crate) trait Kernel: fmt::Debug + Send + Sync {
    fn name(&self) -> &'static str;

    fn run(&self, operands: &[&Datum]) -> Result<Tensor>;
}

#[derive(Clone, Debug)]
pub(crate) enum Operation {
    /// It has an argument for each parameter.
    Overload(&'static Overload),
    Arithmetic(Arithmetic),
    Kernel(Arc<dyn Kernel>),
    /// The tensor, or a copy, with its dimensions in this order in memory.
    Conform(Vec<i64>),
    /// The first argument chooses a graph, which takes the others.
    Cond(Box<[Graph; 2]>),
    /// A test and a body. The body's results replace the first arguments.
    While(Box<[Graph; 2]>),
}

#[derive(Clone, Debug)]
pub(crate) struct Node {
    /// As in the exported graph.
    pub name: String,
    pub operation: Operation,
    pub arguments: Vec<Argument>,
    pub outputs: Vec<Slot>,
    /// The slots that nothing after it reads.
    pub frees: Vec<Slot>,
    /// What was recorded of the results, if its operator is a user's and may get them wrong.
    pub expected: Vec<Option<Meta>>,
}

/// It reads no slot of another graph.
#[derive(Clone, Debug, Default)]
pub(crate) struct Graph {
    pub inputs: Vec<Slot>,
    pub nodes: Vec<Node>,
    pub outputs: Vec<Item>,
}

/// What the export recorded of a tensor.
#[derive(Clone, Debug)]
pub(crate) struct Meta {
    pub dtype: ScalarType,
    /// `None` for a size that varies.
    pub sizes: Vec<Option<i64>>,
    /// Each size as a number, or as an expression over symbols.
    pub spelt: Vec<String>,
    /// The dimensions from the outermost in memory, if it was dense.
    pub order: Option<Vec<i64>>,
}

impl Meta {
    pub fn check(&self, tensor: &Tensor) -> Result<()> {
        let (dtype, sizes) = (tensor.dtype(), tensor.sizes()?);
        let mut pairs = self.sizes.iter().zip(sizes);
        let fits = sizes.len() == self.sizes.len()
            && pairs.all(|(wanted, &size)| wanted.is_none_or(|it| it == size));
        let wanted = || {
            self.sizes
                .iter()
                .map(|it| it.map_or("*".into(), |it| it.to_string()))
                .collect::<Vec<_>>()
        };
        c10_core::ensure!(
            fits && dtype == self.dtype,
            Shape,
            "it is {dtype} {sizes:?}, and was exported as {} [{}]",
            self.dtype,
            wanted().join(", ")
        );
        Ok(())
    }
}

impl Datum {
    pub fn tensor(&self) -> Result<&Tensor> {
        if let Self::Tensor(tensor) = self {
            Ok(tensor)
        } else {
            c10_core::bail!(InvalidArgument, "a value is no tensor")
        }
    }
}

impl Item {
    pub const NONE: Self = Self::Known(Datum::None);

    pub fn slot(&self) -> Option<Slot> {
        if let Self::Slot(slot) = *self { Some(slot) } else { None }
    }
}

impl Argument {
    pub fn items(&self) -> &[Item] {
        match self {
            Self::Item(item) => std::slice::from_ref(item),
            Self::List(items) => items,
            _ => &[],
        }
    }

    pub fn item(&self) -> Option<&Item> {
        if let Self::Item(item) = self { Some(item) } else { None }
    }

    pub fn known(&self) -> Option<&Datum> {
        if let Self::Item(Item::Known(datum)) = self { Some(datum) } else { None }
    }

    pub fn number(&self) -> Option<Scalar> {
        if let Datum::Number(number) = *self.known()? { Some(number) } else { None }
    }

    pub fn slot(&self) -> Option<Slot> {
        self.item()?.slot()
    }

    /// A known integer or float.
    pub fn real(&self) -> Option<f64> {
        match self.number()? {
            Scalar::Float(number) => Some(number),
            Scalar::Int(number) => Some(number as f64),
            _ => None,
        }
    }

    pub fn items_mut(&mut self) -> &mut [Item] {
        match self {
            Self::Item(item) => std::slice::from_mut(item),
            Self::List(items) => items,
            _ => &mut [],
        }
    }
}

impl Node {
    pub fn new(
        name: &str,
        operation: Operation,
        arguments: Vec<Argument>,
        outputs: Vec<Slot>,
    ) -> Self {
        let (frees, expected) = Default::default();
        Self { name: name.to_owned(), operation, arguments, outputs, frees, expected }
    }

    pub fn items(&self) -> impl Iterator<Item = &Item> {
        self.arguments.iter().flat_map(Argument::items)
    }

    pub fn reads(&self) -> impl Iterator<Item = Slot> {
        self.items().filter_map(Item::slot)
    }

    /// The name of what it does, such as `aten::add.Tensor`.
    pub fn operator(&self) -> &'static str {
        match &self.operation {
            Operation::Overload(overload) => overload.name(),
            Operation::Arithmetic(_) => "arithmetic on sizes",
            Operation::Kernel(kernel) => kernel.name(),
            Operation::Conform(_) => "restore strides",
            Operation::Cond(_) => "cond",
            Operation::While(_) => "while_loop",
        }
    }

    /// Whether a user has registered its operator, of which we then know only the schema.
    pub fn is_users(&self) -> bool {
        matches!(self.operation, Operation::Overload(it) if !it.is_built_in())
    }

    /// The name of its ATen operator, with no namespace or overload, if that is one of ours.
    pub fn base_name(&self) -> &'static str {
        let name = self.operator().strip_prefix("aten::").filter(|_| !self.is_users());
        name.and_then(|name| name.split('.').next()).unwrap_or("")
    }

    /// The argument for the parameter with this name.
    pub fn argument(&self, name: &str) -> Option<&Argument> {
        let Operation::Overload(overload) = self.operation else { return None };
        self.arguments.get(overload.schema().parameters().iter().position(|it| it.name() == name)?)
    }

    pub fn subgraphs(&self) -> &[Graph] {
        if let Operation::Cond(graphs) | Operation::While(graphs) = &self.operation {
            &**graphs
        } else {
            &[]
        }
    }

    pub fn subgraphs_mut(&mut self) -> &mut [Graph] {
        if let Operation::Cond(graphs) | Operation::While(graphs) = &mut self.operation {
            &mut **graphs
        } else {
            &mut []
        }
    }
}

impl Graph {
    /// Has each value freed after its last use.
    pub fn plan_frees(&mut self) {
        let mut is_needed: std::collections::HashSet<_> =
            self.outputs.iter().filter_map(Item::slot).collect();
        for node in self.nodes.iter_mut().rev() {
            node.frees = node
                .outputs
                .iter()
                .copied()
                .chain(node.reads())
                .filter(|&it| is_needed.insert(it))
                .collect();
            node.subgraphs_mut().iter_mut().for_each(Self::plan_frees);
        }
    }
}
