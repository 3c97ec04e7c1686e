//! A call with its types erased, for code that serves every operator.

use std::fmt;

use super::{Arguments, Boxed};
use crate::{
    Device, DispatchKeySet, MemoryFormat, Result, Scalar, ScalarType, Storage, SymInt, TensorImpl,
};

/// One argument. It borrows, mutably where the operator changes a tensor's geometry.
#[derive(Debug)]
#[non_exhaustive]
#[doc(alias = "IValue")]
pub enum Value<'a> {
    /// An optional argument that was not given.
    None,
    /// A tensor, whose data may be written.
    Tensor(&'a TensorImpl),
    /// A tensor whose geometry or storage is changed.
    TensorMut(&'a mut TensorImpl),
    /// A list of tensors.
    Tensors(&'a [TensorImpl]),
    /// A list in which some tensors are absent, as indices are.
    OptionalTensors(&'a [Option<TensorImpl>]),
    /// A storage.
    Storage(&'a Storage),
    /// A truth value.
    Bool(bool),
    /// An integer, such as a dimension.
    Int(i64),
    /// A list of integers.
    Ints(&'a [i64]),
    /// A real number.
    Float(f64),
    /// A list of real numbers.
    Floats(&'a [f64]),
    /// A string, such as the name of a mode.
    Text(&'a str),
    /// A size or index, symbolic or not.
    SymInt(&'a SymInt),
    /// A list of sizes or strides, symbolic or not.
    SymInts(&'a [SymInt]),
    /// A number of any dtype.
    Scalar(Scalar),
    /// A dtype.
    Dtype(ScalarType),
    /// A device.
    Device(Device),
    /// A memory format.
    MemoryFormat(MemoryFormat),
}

impl Value<'_> {
    /// The tensors in this argument: none, one or a list. [`Call::tensors`] has the optional ones
    /// too.
    pub fn tensors(&self) -> &[TensorImpl] {
        match self {
            Self::Tensor(tensor) => std::slice::from_ref(tensor),
            Self::TensorMut(tensor) => std::slice::from_ref(tensor),
            Self::Tensors(tensors) => tensors,
            _ => &[],
        }
    }

    /// The same argument once more. A [`TensorMut`](Self::TensorMut) gives a plain tensor.
    pub fn reborrow(&self) -> Value<'_> {
        match *self {
            Self::None => Value::None,
            Self::Tensor(tensor) => Value::Tensor(tensor),
            Self::TensorMut(ref tensor) => Value::Tensor(tensor),
            Self::Tensors(tensors) => Value::Tensors(tensors),
            Self::OptionalTensors(tensors) => Value::OptionalTensors(tensors),
            Self::Storage(storage) => Value::Storage(storage),
            Self::Bool(truth) => Value::Bool(truth),
            Self::Int(number) => Value::Int(number),
            Self::Ints(numbers) => Value::Ints(numbers),
            Self::Float(number) => Value::Float(number),
            Self::Floats(numbers) => Value::Floats(numbers),
            Self::Text(text) => Value::Text(text),
            Self::SymInt(number) => Value::SymInt(number),
            Self::SymInts(numbers) => Value::SymInts(numbers),
            Self::Scalar(number) => Value::Scalar(number),
            Self::Dtype(dtype) => Value::Dtype(dtype),
            Self::Device(device) => Value::Device(device),
            Self::MemoryFormat(format) => Value::MemoryFormat(format),
        }
    }
}

/// What an operator returns.
#[derive(Debug)]
#[non_exhaustive]
pub enum Returned {
    /// Nothing: the operator works in place.
    Nothing,
    /// A tensor.
    Tensor(TensorImpl),
    /// A list of tensors.
    Tensors(Vec<TensorImpl>),
    /// A truth value.
    Bool(bool),
    /// An integer.
    Int(i64),
    /// A number of any dtype.
    Scalar(Scalar),
}

/// An operator of any signature.
pub(super) trait AnyOperator: Sync {
    fn name(&self) -> &'static str;

    fn resume(&self, next: Next, args: Vec<Value<'_>>) -> Result<Returned>;
}

/// Where a forwarded call goes.
#[derive(Clone, Copy)]
pub(super) enum Next {
    /// To the highest of these keys.
    Keys(DispatchKeySet),
    /// To the operator's default for the highest of these keys, whose fallback has had its turn.
    PastFallback(DispatchKeySet),
}

/// An operator call on its way through a mode, a subclass or a fallback.
#[non_exhaustive]
pub struct Call<'a> {
    /// The arguments, in the order of the operator's signature. They may be replaced before the
    /// call is forwarded.
    pub args: Vec<Value<'a>>,
    pub(super) operator: &'a dyn AnyOperator,
    pub(super) next: Next,
}

impl Call<'_> {
    /// The operator's name.
    pub fn name(&self) -> &'static str {
        self.operator.name()
    }

    /// Every tensor among the arguments.
    pub fn tensors(&self) -> impl Iterator<Item = &TensorImpl> {
        self.args.iter().flat_map(|arg| {
            let optional = if let Value::OptionalTensors(list) = arg { *list } else { &[] };
            arg.tensors().iter().chain(optional.iter().flatten())
        })
    }

    /// Carries on with the call, as if the present handler were not there.
    ///
    /// # Errors
    /// The operator fails, or the arguments no longer fit its signature.
    #[doc(alias = "redispatchBoxed")]
    pub fn forward(self) -> Result<Returned> {
        self.operator.resume(self.next, self.args)
    }

    /// Starts the call anew, from the keys of the present arguments. That is how a wrapper hands
    /// on the tensors that it has unwrapped.
    ///
    /// # Errors
    /// As [`forward`](Self::forward).
    #[doc(alias = "callBoxed")]
    pub fn restart(self) -> Result<Returned> {
        let keys = <Boxed as Arguments>::keys(&self.args);
        self.operator.resume(Next::Keys(crate::modes::adjust(keys)), self.args)
    }
}

impl fmt::Debug for Call<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut call = f.debug_tuple(self.name());
        self.args.iter().fold(&mut call, |call, arg| call.field(arg)).finish()
    }
}
