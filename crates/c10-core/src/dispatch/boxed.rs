//! A call with its types erased, for code that serves every operator.

use std::fmt;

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
    /// A storage.
    Storage(&'a Storage),
    /// A truth value.
    Bool(bool),
    /// An integer, such as a dimension.
    Int(i64),
    /// A list of integers.
    Ints(&'a [i64]),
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
    /// The tensors in this argument: none, one or a list.
    pub fn tensors(&self) -> &[TensorImpl] {
        match self {
            Self::Tensor(tensor) => std::slice::from_ref(tensor),
            Self::TensorMut(tensor) => std::slice::from_ref(tensor),
            Self::Tensors(tensors) => tensors,
            _ => &[],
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
        self.args.iter().flat_map(Value::tensors)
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
        let keys = self.args.iter().fold(DispatchKeySet::EMPTY, |keys, arg| keys | arg.keys());
        self.operator.resume(Next::Keys(crate::modes::adjust(keys)), self.args)
    }
}

impl fmt::Debug for Call<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut call = f.debug_tuple(self.name());
        self.args.iter().fold(&mut call, |call, arg| call.field(arg)).finish()
    }
}
