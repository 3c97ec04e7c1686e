//! From what a caller gives to boxed values, and from those to what a kernel takes.

use std::ops::RangeFull;

use c10_core::dispatch::{Parameter, Schema, Value};
use c10_core::{Device, Int, MemoryFormat, Result, Scalar, ScalarType, SymInt, bail};

use crate::Tensor;
use crate::execute::Input;

mod sealed {
    pub trait Operand {}
    pub trait Dims {}
    pub trait Ints {}
}

/// A tensor, a reference to one, or a number. This trait is sealed.
///
/// As in PyTorch, a number widens the result's dtype only if it is of a higher kind: `0.5` makes
/// integers `Float`, and leaves `Half` alone.
pub trait Operand: sealed::Operand {
    #[doc(hidden)]
    fn to_value(&self) -> Value<'_>;
}

macro_rules! operands {
    ($([$($generics:tt)*] $type:ty, $x:ident => $value:expr;)+) => {$(
        impl<$($generics)*> sealed::Operand for $type {}

        impl<$($generics)*> Operand for $type {
            fn to_value(&self) -> Value<'_> {
                let $x = self;
                $value
            }
        }
    )+};
}

operands! {
    [] Tensor, tensor => Value::Tensor(tensor.as_impl());
    [] &Tensor, tensor => Value::Tensor(tensor.as_impl());
    [] Input<'_>, input => match input {
        Input::Tensor(tensor) => Value::Tensor(tensor.as_impl()),
        Input::Number(number) => Value::Scalar(*number),
    };
    [T: Into<Scalar> + Copy] T, number => Value::Scalar((*number).into());
}

/// The dimensions to reduce: one, a list, or `..` for all. This trait is sealed.
pub trait Dims: sealed::Dims {
    #[doc(hidden)]
    fn list(&self) -> Option<&[i64]>;
}

macro_rules! dims {
    ($([$($generics:tt)*] $type:ty, $x:pat => $list:expr;)+) => {$(
        impl<$($generics)*> sealed::Dims for $type {}

        impl<$($generics)*> Dims for $type {
            fn list(&self) -> Option<&[i64]> {
                let $x = self;
                $list
            }
        }
    )+};
}

dims! {
    [] i64, dim => Some(std::slice::from_ref(dim));
    [const N: usize] [i64; N], dims => Some(dims);
    [] &[i64], dims => Some(dims);
    [] Vec<i64>, dims => Some(dims);
    [] Option<&[i64]>, dims => *dims;
    [] RangeFull, _ => None;
}

/// A list of integers, or one alone. This trait is sealed.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is no `i64` and no list of them",
    note = "write a list as `[1, 2]`, or as `sizes![a, b]` for other integer types"
)]
pub trait Ints: sealed::Ints {
    #[doc(hidden)]
    fn as_ints(&self) -> &[i64];
}

macro_rules! ints {
    ($([$($generics:tt)*] $type:ty, $x:ident => $list:expr;)+) => {$(
        impl<$($generics)*> sealed::Ints for $type {}

        impl<$($generics)*> Ints for $type {
            fn as_ints(&self) -> &[i64] {
                let $x = self;
                $list
            }
        }
    )+};
}

ints! {
    [] i64, one => std::slice::from_ref(one);
    [] [i64], list => list;
    [const N: usize] [i64; N], list => list;
    [] Vec<i64>, list => list;
    [] aten_geometry::Sizes, list => list;
    [T: Ints + ?Sized] &T, list => T::as_ints(list);
}

/// Whether neither kernels nor Rust functions have this parameter of a schema.
pub(super) fn is_passed_over(parameter: &Parameter) -> bool {
    matches!(parameter.name(), "layout" | "pin_memory" | "generator")
}

/// The arguments of a Rust function, at their places in `schema`.
pub(super) fn placed<'a>(schema: &Schema, given: &'a [Value<'_>]) -> Vec<Value<'a>> {
    let mut given = given.iter().map(Value::reborrow);
    let mut values = Vec::with_capacity(schema.parameters().len());
    let next = |it| if is_passed_over(it) { Some(Value::None) } else { given.next() };
    values.extend(schema.parameters().iter().map_while(next));
    values
}

/// Hands a kernel its arguments in turn. Beyond the schema's, they are absent.
pub(crate) struct Arguments<'a>(std::iter::Zip<Iter<'a, Parameter>, Iter<'a, Value<'a>>>);

type Iter<'a, T> = std::slice::Iter<'a, T>;

impl<'a> Arguments<'a> {
    pub(super) fn new(schema: &'a Schema, values: &'a [Value<'a>]) -> Self {
        Self(schema.parameters().iter().zip(values))
    }

    #[inline(never)]
    pub fn next<T: FromValue<'a>>(&mut self) -> Result<T> {
        let next = self.0.find(|(parameter, _)| !is_passed_over(parameter));
        match (T::from_value(next.map_or(&Value::None, |(_, value)| value)), next) {
            (Some(argument), _) => Ok(argument),
            (None, Some((it, value))) => match Scalar::from_value(value) {
                Some(number) => bail!(
                    InvalidArgument,
                    "the argument `{}` ({}) cannot be {number}",
                    it.name(),
                    it.kind()
                ),
                None => {
                    bail!(InvalidArgument, "the argument `{}` is no `{}`", it.name(), it.kind())
                }
            },
            (None, None) => bail!(InvalidArgument, "the argument list is too short"),
        }
    }
}

/// A type that an argument of an operator can be taken as.
///
/// Those are `&Tensor`, `&[Tensor]`, `Scalar`, `i64`, `f64`, `bool`, `&[i64]`, `&[f64]`, `&str`,
/// `ScalarType`, `Device` and `MemoryFormat`, and an `Option` of each.
pub trait FromValue<'a>: Sized {
    /// `None` if `value` is of another kind.
    fn from_value(value: &'a Value<'a>) -> Option<Self>;
}

impl<'a, T: FromValue<'a>> FromValue<'a> for Option<T> {
    fn from_value(value: &'a Value<'a>) -> Option<Self> {
        if matches!(value, Value::None) { Some(None) } else { T::from_value(value).map(Some) }
    }
}

macro_rules! conversions {
    ($a:lifetime $($type:ty { $($pattern:pat => $argument:expr,)+ })+) => {$(
        impl<$a> FromValue<$a> for $type {
            #[allow(unreachable_patterns, reason = "some types take any value")]
            fn from_value(value: &$a Value<$a>) -> Option<Self> {
                Some(match value {
                    $($pattern => $argument,)+
                    _ => return None,
                })
            }
        }
    )+};
}

conversions! { 'a
    &'a Tensor {
        it @ (Value::Tensor(_) | Value::TensorMut(_)) => Tensor::from_impls(it.tensors()).ok()?.first()?,
    }
    &'a [Tensor] {
        Value::Tensors(tensors) => Tensor::from_impls(tensors).ok()?,
        Value::Ints([]) => &[],
    }
    Vec<Option<Tensor>> {
        Value::Tensors(list) => Tensor::from_impls(list).ok()?.iter().cloned().map(Some).collect(),
        Value::OptionalTensors(list) => {
            let wrapped = list.iter().map(|it| it.clone().map(Tensor::try_from).transpose());
            wrapped.collect::<Result<_>>().ok()?
        },
    }
    Input<'a> {
        it => <&Tensor>::from_value(it).map(Input::Tensor).or(Scalar::from_value(it).map(Input::Number))?,
    }
    Scalar {
        Value::Scalar(number) => *number,
        Value::Bool(truth) => Scalar::Bool(*truth),
        Value::Float(number) => Scalar::Float(*number),
        it => Scalar::Int(i64::from_value(it)?),
    }
    i64 {
        Value::Int(number) | Value::Scalar(Scalar::Int(number)) | Value::Ints([number]) => *number,
        Value::SymInt(number) => number.guard_int().ok()?,
    }
    f64 {
        Value::Float(number) | Value::Scalar(Scalar::Float(number)) => *number,
        Value::Bool(truth) | Value::Scalar(Scalar::Bool(truth)) => u8::from(*truth).into(),
        it => i64::from_value(it)? as f64,
    }
    bool {
        Value::Bool(truth) | Value::Scalar(Scalar::Bool(truth)) => *truth,
        Value::Int(number) => *number != 0,
    }
    &'a [i64] {
        Value::Ints(numbers) => numbers,
        Value::Int(number) | Value::Scalar(Scalar::Int(number)) => std::slice::from_ref(number),
    }
    Vec<SymInt> {
        Value::SymInts(numbers) => numbers.to_vec(),
        it => <&[i64]>::from_value(it)?.iter().map(|&it| it.into()).collect(),
    }
    &'a [f64] {
        Value::Floats(numbers) => numbers,
    }
    &'a str {
        Value::Text(text) => text,
    }
    ScalarType {
        Value::Dtype(dtype) => *dtype,
    }
    Device {
        Value::Device(device) => *device,
    }
    MemoryFormat {
        Value::MemoryFormat(format) => *format,
    }
}
