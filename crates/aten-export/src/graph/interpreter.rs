//! Runs a graph, node by node.

use aten_native::dispatch::{Returned, Value};
use aten_native::registry::Overload;
use aten_native::{Scalar, Tensor, TensorImpl};
use c10_core::{Result, bail, ensure};

use super::profile::Stopwatch;
use super::{Argument, Datum, Graph, Item, Node, Operation};
use crate::sizes::is_true;
use crate::text::Shown;

/// The values of one run.
pub(crate) struct Frame<'a> {
    slots: Vec<Datum>,
    stopwatch: Option<Stopwatch<'a>>,
}

/// A list whose items have been looked up.
enum List {
    Ints(Vec<i64>),
    Floats(Vec<f64>),
    Tensors(Vec<TensorImpl>),
    OptionalTensors(Vec<Option<TensorImpl>>),
}

impl<'a> Frame<'a> {
    pub fn new(slots: usize, stopwatch: Option<Stopwatch<'a>>) -> Self {
        Self { slots: vec![Datum::None; slots], stopwatch }
    }

    fn get<'b>(&'b self, item: &'b Item) -> &'b Datum {
        match item {
            Item::Slot(slot) => &self.slots[*slot],
            Item::Known(datum) => datum,
        }
    }

    pub fn run(&mut self, graph: &Graph, inputs: Vec<Datum>) -> Result<Vec<Datum>> {
        ensure!(
            inputs.len() == graph.inputs.len(),
            Format,
            "a graph takes {} values, and got {}",
            graph.inputs.len(),
            inputs.len()
        );
        graph.inputs.iter().zip(inputs).for_each(|(&slot, input)| self.slots[slot] = input);
        for node in &graph.nodes {
            self.stopwatch.iter_mut().try_for_each(Stopwatch::start)?;
            self.step(node)
                .and_then(|()| self.check_results(node))
                .map_err(|error| error.context(format_args!("node `{}`", Shown(&node.name))))?;
            node.frees.iter().for_each(|&slot| self.slots[slot] = Datum::None);
            if let Some(stopwatch) = self.stopwatch.as_mut().filter(|_| node.subgraphs().is_empty())
            {
                stopwatch.stop(node)?;
            }
        }
        let outputs = graph.outputs.iter().map(|item| self.get(item).clone()).collect();
        let ends = graph.inputs.iter().copied().chain(graph.outputs.iter().filter_map(Item::slot));
        ends.for_each(|slot| self.slots[slot] = Datum::None);
        Ok(outputs)
    }

    fn check_results(&self, node: &Node) -> Result<()> {
        node.expected.iter().zip(&node.outputs).enumerate().try_for_each(
            |(index, (meta, &slot))| {
                let outcome =
                    meta.as_ref().map_or(Ok(()), |it| it.check(self.slots[slot].tensor()?));
                outcome.map_err(|error| {
                    error.context(format_args!("result {index} of {}", node.operator()))
                })
            },
        )
    }

    /// The results of a node that reads no slot.
    pub fn evaluate(node: &Node) -> Result<Vec<Datum>> {
        let mut frame = Self::new(node.outputs.len(), None);
        frame.step(&Node { outputs: (0..node.outputs.len()).collect(), ..node.clone() })?;
        Ok(frame.slots)
    }

    fn step(&mut self, node: &Node) -> Result<()> {
        let result = match &node.operation {
            Operation::Overload(overload) => match self.call(overload, &node.arguments)? {
                Returned::Tensor(tensor) => Datum::Tensor(tensor.try_into()?),
                Returned::Tensors(tensors) => {
                    let tensors = tensors.into_iter().map(|it| it.try_into().map(Datum::Tensor));
                    return self.store(node, tensors.collect::<Result<_>>()?);
                }
                Returned::Bool(truth) => Datum::Number(truth.into()),
                Returned::Int(number) => Datum::Number(number.into()),
                Returned::Scalar(number) => Datum::Number(number),
                _ => Datum::None,
            },
            Operation::Arithmetic(arithmetic) => {
                let operands: Vec<_> = node.items().map(|it| number(self.get(it)).ok()).collect();
                let Some(result) = arithmetic.apply(&operands) else {
                    bail!(Overflow, "arithmetic on {operands:?} has no result")
                };
                Datum::Number(result)
            }
            Operation::Kernel(kernel) => {
                let result = kernel.run(&node.items().map(|it| self.get(it)).collect::<Vec<_>>());
                Datum::Tensor(result.map_err(|error| error.in_operation(kernel.name()))?)
            }
            Operation::Conform(order) => Datum::Tensor(conform(
                self.operands(node).first().unwrap_or(&Datum::None).tensor()?,
                order,
            )?),
            Operation::Cond(graphs) => {
                let mut operands = self.operands(node);
                let is_first = truth(operands.first())?;
                let results = self.run(&graphs[usize::from(!is_first)], operands.split_off(1))?;
                return self.store(node, results);
            }
            Operation::While(graphs) => {
                let (mut values, carried) = (self.operands(node), graphs[1].outputs.len());
                ensure!(
                    carried <= values.len(),
                    Format,
                    "a loop's body has more results than operands"
                );
                while truth(self.run(&graphs[0], values.clone())?.first())? {
                    let next = self.run(&graphs[1], values.clone())?;
                    values.splice(..carried, next);
                }
                values.truncate(carried);
                return self.store(node, values);
            }
        };
        if let Some(&slot) = node.outputs.first() {
            self.slots[slot] = result;
        }
        Ok(())
    }

    fn operands(&self, node: &Node) -> Vec<Datum> {
        node.items().map(|item| self.get(item).clone()).collect()
    }

    fn store(&mut self, node: &Node, results: Vec<Datum>) -> Result<()> {
        let (made, wanted) = (results.len(), node.outputs.len());
        ensure!(
            made == wanted,
            Shape,
            "{} gave {made} results, where the program was exported with {wanted}",
            node.operator()
        );
        node.outputs.iter().zip(results).for_each(|(&slot, result)| self.slots[slot] = result);
        Ok(())
    }

    fn list(&self, items: &[Item]) -> Result<List> {
        let data = || items.iter().map(|item| self.get(item));
        let tensor = |datum: &Datum| datum.tensor().ok().map(|it| it.as_impl().clone());
        let integer = |datum: &Datum| {
            if let Datum::Number(Scalar::Int(number)) = *datum { Some(number) } else { None }
        };
        if let Some(Datum::Number(_)) = data().next() {
            let real = |datum| match number(datum)? {
                Scalar::Float(number) => Ok(number),
                Scalar::Int(number) => Ok(number as f64),
                other => bail!(InvalidArgument, "a list of numbers has {other}"),
            };
            return data().map(integer).collect::<Option<_>>().map_or_else(
                || data().map(real).collect::<Result<_>>().map(List::Floats),
                |it| Ok(List::Ints(it)),
            );
        }
        Ok(data()
            .map(tensor)
            .collect::<Option<_>>()
            .map_or_else(|| List::OptionalTensors(data().map(tensor).collect()), List::Tensors))
    }

    fn call(&self, overload: &'static Overload, arguments: &[Argument]) -> Result<Returned> {
        let lists = arguments.iter().filter_map(|it| {
            if let Argument::List(items) = it { Some(self.list(items)) } else { None }
        });
        let lists = lists.collect::<Result<Vec<_>>>()?;
        let mut lists = lists.iter();
        let values = arguments.iter().map(|argument| match argument {
            Argument::Item(item) => match self.get(item) {
                Datum::None => Value::None,
                Datum::Tensor(tensor) => Value::Tensor(tensor.as_impl()),
                Datum::Number(Scalar::Bool(truth)) => Value::Bool(*truth),
                Datum::Number(Scalar::Int(number)) => Value::Int(*number),
                Datum::Number(Scalar::Float(number)) => Value::Float(*number),
                Datum::Number(number) => Value::Scalar(*number),
            },
            Argument::List(_) => match lists.next() {
                Some(List::Ints(list)) => Value::Ints(list),
                Some(List::Floats(list)) => Value::Floats(list),
                Some(List::Tensors(list)) => Value::Tensors(list),
                Some(List::OptionalTensors(list)) => Value::OptionalTensors(list),
                None => Value::None,
            },
            Argument::Ints(list) => Value::Ints(list),
            Argument::Floats(list) => Value::Floats(list),
            Argument::Text(text) => Value::Text(text),
            Argument::Dtype(dtype) => Value::Dtype(*dtype),
            Argument::Device(device) => Value::Device(*device),
            Argument::Format(format) => Value::MemoryFormat(*format),
        });
        overload.call(values.collect())
    }
}

fn number(datum: &Datum) -> Result<Scalar> {
    if let Datum::Number(number) = *datum {
        Ok(number)
    } else {
        bail!(InvalidArgument, "a value is no number")
    }
}

fn truth(datum: Option<&Datum>) -> Result<bool> {
    match datum.unwrap_or(&Datum::None) {
        Datum::Tensor(tensor) => tensor.ne(0)?.item(),
        other => number(other).map(is_true),
    }
}

fn conform(tensor: &Tensor, order: &[i64]) -> Result<Tensor> {
    let ordered = tensor.permute(order)?;
    if ordered.is_contiguous() {
        return Ok(tensor.clone());
    }
    ordered.contiguous()?.movedim((0..tensor.dim()).collect::<Vec<_>>(), order)
}
