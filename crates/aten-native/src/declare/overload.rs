//! One ATen overload, and how its form follows from the kernel of the functional one.

use std::fmt;

use c10_core::dispatch::{Boxed, Operator, Returned, Schema, Value};
use c10_core::{
    DispatchKey, DispatchKeySet, MemoryFormat, Result, TensorImpl, VersionCounter, bail, ensure,
};
use once_cell::race::OnceBox;
use smallvec::SmallVec;

use super::arguments::is_passed_over;
use super::{Arguments, Declaration, Outcome, ragged};
use crate::execute::check_destination;
use crate::{Tensor, engine, ops};

/// What an overload does with the result of its declaration's kernel.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Form {
    Functional,
    /// Writes it to the first argument.
    InPlace,
    /// Makes the first argument that view.
    InPlaceView,
    /// Writes it to the last arguments.
    Out,
    /// Copies that view.
    Copy,
}

pub(crate) type OwnKernel = Box<dyn Fn(&Schema, &[Value<'_>]) -> Result<Returned> + Send + Sync>;

/// An operator under one of ATen's names, such as `aten::add.Tensor` or `aten::add_.Scalar`.
#[doc(alias = "OpOverload")]
pub struct Overload {
    declaration: &'static Declaration,
    /// It takes the place of the declaration's, for an operator that a user has registered.
    own_kernel: Option<OwnKernel>,
    name: &'static str,
    form: Form,
    text: &'static str,
    schema: OnceBox<Schema>,
    operator: OnceBox<Operator<Boxed, Returned>>,
}

impl Overload {
    /// From a line of `schemas.txt`.
    pub(super) fn new(declaration: &'static Declaration, line: &'static str) -> Self {
        let (label, text) = line.split_at(line.find("aten::").unwrap_or(0));
        let form = match label.trim() {
            "in-place" => Form::InPlace,
            "in-place view" => Form::InPlaceView,
            "out" => Form::Out,
            "copy" => Form::Copy,
            _ => Form::Functional,
        };
        let name = text.split('(').next().unwrap_or(text);
        let (schema, operator) = (OnceBox::new(), OnceBox::new());
        Self { declaration, own_kernel: None, name, form, text, schema, operator }
    }

    pub(crate) fn of_user(schema: Schema, text: &'static str, kernel: OwnKernel) -> Self {
        static NONE: Declaration =
            Declaration::new("", &[], ["", ""], |_| bail!(Unsupported, "it has no kernel"));
        let (name, form, parsed, operator) =
            (schema.name(), Form::Functional, OnceBox::new(), OnceBox::new());
        _ = parsed.set(Box::new(schema));
        Self {
            declaration: &NONE,
            own_kernel: Some(kernel),
            name,
            form,
            text,
            schema: parsed,
            operator,
        }
    }

    /// Whether it is ours, and was not [registered](crate::registry::register).
    pub fn is_built_in(&self) -> bool {
        self.own_kernel.is_none()
    }

    /// The name, with its namespace and overload.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// The names, types and defaults of its parameters.
    pub fn schema(&self) -> &Schema {
        let parse = || Schema::parse(self.text).expect("a test reads every schema");
        self.schema.get_or_init(|| Box::new(parse()))
    }

    /// The path of the Rust function that is declared with it, such as `Tensor::add`.
    #[doc(hidden)]
    pub fn rust_name(&self) -> Option<String> {
        match (self.declaration.function, self.form) {
            (["functional", name], Form::Functional) => Some(format!("functional::{name}")),
            ([_, name], Form::Functional) => Some(format!("Tensor::{name}")),
            (["updating", name], Form::InPlace) => Some(format!("Tensor::{name}_")),
            _ => None,
        }
    }

    /// Its table in the dispatcher, to [register](Operator::register) kernels with.
    #[inline]
    pub fn operator(&'static self) -> &'static Operator<Boxed, Returned> {
        self.operator.get_or_init(|| {
            engine::copy_through(&ops::COPY_);
            Box::new(Operator::with_table(self.name, |table| {
                table.pass_over(DispatchKeySet::LAZY_VALUES);
                if let Some(kernel) = &self.own_kernel {
                    for key in [DispatchKey::Dense, DispatchKey::NestedTensor] {
                        table.set_default(key, |_, values: Vec<_>| kernel(self.schema(), &values));
                    }
                    return;
                }
                table.set_default(DispatchKey::Dense, |_, values| self.run(values));
                if let Some(rule) = ragged::rule(self.name, self.declaration.is_elementwise) {
                    table.set_default(DispatchKey::NestedTensor, move |_, values: Vec<_>| {
                        rule(self, &values)
                    });
                }
            }))
        })
    }

    /// Calls it through the dispatcher, and counts a version of each tensor that it writes.
    ///
    /// The arguments are in the order of the [schema](Self::schema), and the last may be left to
    /// their defaults. A number stands for a tensor where PyTorch allows that. Several results come
    /// as [`Returned::Tensors`]. An `out` argument is resized, and the `self` of an operator such
    /// as `unsqueeze_` is changed, only if it is a [`Value::TensorMut`].
    ///
    /// # Errors
    /// The arguments do not fit the schema, or the operator refuses them.
    pub fn call(&'static self, mut arguments: Vec<Value<'_>>) -> Result<Returned> {
        let in_this = |error: c10_core::Error| error.in_operation(self.name);
        self.schema().complete(&mut arguments).map_err(in_this)?;
        let pairs = self.schema().parameters().iter().zip(&arguments);
        let mut counters = SmallVec::<[VersionCounter; 2]>::new();
        for tensor in pairs.filter(|(it, _)| it.is_written()).flat_map(|(_, it)| it.tensors()) {
            tensor.check_can_bump_version().map_err(in_this)?;
            counters.extend(tensor.version_counter().cloned());
        }
        let returned = self.operator().call(arguments)?;
        counters.iter().for_each(VersionCounter::bump);
        Ok(returned)
    }

    pub(super) fn form(&self) -> Form {
        self.form
    }

    /// The pointwise call that these arguments come to, if they come to just one.
    pub(crate) fn pointwise<'a>(
        &'a self,
        values: &'a [Value<'a>],
    ) -> Option<crate::execute::Pointwise<'a>> {
        let is_plain = self.form == Form::Functional && self.declaration.is_elementwise;
        match is_plain
            .then(|| (self.declaration.kernel)(&mut Arguments::new(self.schema(), values)))?
        {
            Ok(Outcome::Pointwise(pointwise)) => Some(pointwise),
            _ => None,
        }
    }

    pub(super) fn is_elementwise(&self) -> bool {
        self.declaration.is_elementwise
    }

    /// The overload that this form follows from.
    pub(super) fn functional(&self) -> Option<&'static Self> {
        let earlier = self.declaration.overloads().iter().take_while(|it| it.name != self.name);
        earlier.filter(|it| it.form == Form::Functional).last()
    }

    /// Whether it has a parameter for each of `given`, of a tensor's type just for the tensors.
    pub(super) fn takes(&self, given: &[Value<'_>]) -> bool {
        let mut parameters = self.schema().parameters().iter().filter(|it| !is_passed_over(it));
        given.iter().all(|value| match (value, parameters.next()) {
            (_, None) => false,
            (Value::None, Some(it)) => it.kind().ends_with('?'),
            (Value::Tensor(_) | Value::Tensors(_) | Value::OptionalTensors(_), Some(it)) => {
                it.kind().starts_with("Tensor")
            }
            (_, Some(it)) => !it.kind().starts_with("Tensor"),
        })
    }

    /// A kernel asks a tensor for its sizes many times, and must get the stored ones each time.
    fn run(&self, values: Vec<Value<'_>>) -> Result<Returned> {
        let is_plain = |it: &TensorImpl| {
            it.dyn_subclass().is_none() && it.plain_strided().is_none_or(|it| it.numel() > 0)
        };
        let all_plain = |value: &Value<'_>| match value {
            Value::OptionalTensors(list) => list.iter().flatten().all(is_plain),
            _ => value.tensors().iter().all(is_plain),
        };
        if values.iter().all(all_plain) {
            return self.run_kernel(values);
        }
        let lists = values
            .iter()
            .map(|value| value.tensors().iter().map(without_hooks).collect::<Result<Vec<_>>>());
        let lists = lists.collect::<Result<Vec<_>>>()?;
        let indices = values
            .iter()
            .find_map(|it| if let Value::OptionalTensors(list) = it { Some(*list) } else { None });
        let indices =
            indices.unwrap_or_default().iter().map(|it| it.as_ref().map(without_hooks).transpose());
        let indices = indices.collect::<Result<Vec<_>>>()?;
        let plain = values.into_iter().zip(&lists).map(|(value, list)| match value {
            Value::TensorMut(tensor) if tensor.dyn_subclass().is_none() => Value::TensorMut(tensor),
            Value::Tensor(_) | Value::TensorMut(_) => Value::Tensor(&list[0]),
            Value::Tensors(_) => Value::Tensors(list),
            Value::OptionalTensors(_) => Value::OptionalTensors(&indices),
            other => other,
        });
        self.run_kernel(plain.collect())
    }

    pub(super) fn run_kernel(&self, mut values: Vec<Value<'_>>) -> Result<Returned> {
        let parameters = self.schema().parameters();
        ensure!(
            values.len() == parameters.len(),
            InvalidArgument,
            "it got {} arguments",
            values.len()
        );
        let count =
            parameters.iter().rev().take_while(|it| self.form == Form::Out && it.is_written());
        let (inputs, outs) = values.split_at_mut(parameters.len() - count.count());
        let outcome = (self.declaration.kernel)(&mut Arguments::new(self.schema(), inputs))?;
        match self.form {
            Form::Functional => outcome.finish(),
            Form::InPlace => write(outcome, &mut [inputs[0].reborrow()]),
            Form::Out => write(outcome, outs),
            Form::InPlaceView => {
                let returned = outcome.finish()?;
                if let (Value::TensorMut(tensor), Returned::Tensor(view)) =
                    (&mut inputs[0], &returned)
                {
                    **tensor = view.clone();
                }
                Ok(returned)
            }
            Form::Copy => {
                let copy = |view: &TensorImpl| ops::CLONE.call((view, MemoryFormat::Contiguous));
                match outcome.finish()? {
                    Returned::Tensor(view) => copy(&view).map(Returned::Tensor),
                    Returned::Tensors(views) => {
                        views.iter().map(copy).collect::<Result<_>>().map(Returned::Tensors)
                    }
                    other => Ok(other),
                }
            }
        }
    }
}

fn without_hooks(tensor: &TensorImpl) -> Result<TensorImpl> {
    let mut plain = tensor.clone();
    if !tensor.is_symbolic() {
        // With a size of zero among them, the others could be too large to compute with.
        let sizes = tensor.strided()?.sizes();
        let count = sizes.iter().try_fold(1i64 << 2, |count, &size| count.checked_mul(size.max(1)));
        ensure!(count.is_some(), Overflow, "the sizes {sizes:?} are too large");
    }
    plain.set_subclass(None);
    Ok(plain)
}

/// Writes each result to its destination, and returns those.
fn write(outcome: Outcome<'_>, destinations: &mut [Value<'_>]) -> Result<Returned> {
    if let (Outcome::Pointwise(pointwise), [Value::Tensor(dst)]) = (&outcome, &*destinations) {
        pointwise.run_into(dst)?;
        return Ok(Returned::Tensor((*dst).clone()));
    }
    let results = match outcome.finish()? {
        Returned::Tensor(tensor) => vec![tensor],
        Returned::Tensors(tensors) => tensors,
        _ => Vec::new(),
    };
    let results = Tensor::from_impls(&results)?;
    for (result, destination) in results.iter().zip(&*destinations) {
        match destination {
            Value::Tensor(dst) => check_destination(dst, result.sizes()?, result.dtype())?,
            Value::TensorMut(dst) => check_destination(dst, dst.sizes()?, result.dtype())?,
            _ => bail!(InvalidArgument, "a destination is no tensor"),
        }
    }
    let mut written = Vec::new();
    for (result, destination) in results.iter().zip(destinations) {
        if let Value::TensorMut(dst) = destination {
            ops::RESIZE_.call((dst, result.sizes()?, None))?;
        }
        ops::COPY_.call((&destination.tensors()[0], result.as_impl()))?;
        written.push(destination.tensors()[0].clone());
    }
    Ok(if written.len() == 1 {
        Returned::Tensor(written.remove(0))
    } else {
        Returned::Tensors(written)
    })
}

impl fmt::Debug for Overload {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.text)
    }
}
