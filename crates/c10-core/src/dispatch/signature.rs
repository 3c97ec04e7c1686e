//! The types that an operator can take and return.
//!
//! A signature is written with plain references, as in `Operator<(&TensorImpl, i64), TensorImpl>`.
//! Those stand for references of any lifetime.

use super::{Returned, Value};
use crate::{
    Backend, Device, DispatchKey, DispatchKeySet, MemoryFormat, Scalar, ScalarType, Storage,
    SymInt, TensorImpl,
};

mod sealed {
    pub trait Argument {}
    pub trait Arguments {}
    pub trait Output {}
}

/// A type in an operator's signature: the content of a [`Value`], or an `Option` of that. This
/// trait is sealed.
pub trait Argument: sealed::Argument + 'static {
    /// The type itself, with borrows of lifetime `'a`.
    type Of<'a>;

    #[doc(hidden)]
    fn keys(argument: &Self::Of<'_>) -> DispatchKeySet;

    #[doc(hidden)]
    fn to_value(argument: Self::Of<'_>) -> Value<'_>;

    #[doc(hidden)]
    fn from_value(value: Value<'_>) -> Option<Self::Of<'_>>;
}

#[inline]
fn keys_of_tensors(tensors: &[TensorImpl]) -> DispatchKeySet {
    tensors.iter().map(TensorImpl::keys).collect()
}

/// A device stands in for the tensor that a factory is about to make.
#[inline]
fn keys_of_device(device: Device) -> DispatchKeySet {
    let backend = Backend::of(device.device_type());
    backend.map_or(DispatchKeySet::EMPTY, |backend| DispatchKey::Dense.on(backend).into())
}

macro_rules! arguments {
    ($($variant:ident($static:ty, $borrowed:ty) $(with $name:ident => $keys:expr)?;)+) => {
        $(
            impl sealed::Argument for $static {}

            impl Argument for $static {
                type Of<'a> = $borrowed;

                #[inline]
                fn keys(_argument: &Self::Of<'_>) -> DispatchKeySet {
                    DispatchKeySet::EMPTY $(| { let $name = _argument; $keys })?
                }

                fn to_value(argument: Self::Of<'_>) -> Value<'_> {
                    Value::$variant(argument)
                }

                fn from_value(value: Value<'_>) -> Option<Self::Of<'_>> {
                    if let Value::$variant(argument) = value { Some(argument) } else { None }
                }
            }
        )+

        impl Value<'_> {
            pub(super) fn keys(&self) -> DispatchKeySet {
                match self {
                    Self::None => DispatchKeySet::EMPTY,
                    $(Self::$variant(argument) => <$static as Argument>::keys(argument),)+
                }
            }
        }
    };
}

arguments! {
    Tensor(&'static TensorImpl, &'a TensorImpl) with tensor => tensor.keys();
    TensorMut(&'static mut TensorImpl, &'a mut TensorImpl) with tensor => tensor.keys();
    Tensors(&'static [TensorImpl], &'a [TensorImpl]) with tensors => keys_of_tensors(tensors);
    OptionalTensors(&'static [Option<TensorImpl>], &'a [Option<TensorImpl>])
        with tensors => tensors.iter().flatten().map(TensorImpl::keys).collect::<DispatchKeySet>();
    Device(Device, Device) with device => keys_of_device(*device);
    Storage(&'static Storage, &'a Storage);
    Bool(bool, bool);
    Int(i64, i64);
    Ints(&'static [i64], &'a [i64]);
    Float(f64, f64);
    Floats(&'static [f64], &'a [f64]);
    Text(&'static str, &'a str);
    SymInt(&'static SymInt, &'a SymInt);
    SymInts(&'static [SymInt], &'a [SymInt]);
    Scalar(Scalar, Scalar);
    Dtype(ScalarType, ScalarType);
    MemoryFormat(MemoryFormat, MemoryFormat);
}

impl<A: Argument> sealed::Argument for Option<A> {}

impl<A: Argument> Argument for Option<A> {
    type Of<'a> = Option<A::Of<'a>>;

    #[inline]
    fn keys(argument: &Self::Of<'_>) -> DispatchKeySet {
        argument.as_ref().map_or(DispatchKeySet::EMPTY, A::keys)
    }

    fn to_value(argument: Self::Of<'_>) -> Value<'_> {
        argument.map_or(Value::None, A::to_value)
    }

    fn from_value(value: Value<'_>) -> Option<Self::Of<'_>> {
        if matches!(value, Value::None) { Some(None) } else { A::from_value(value).map(Some) }
    }
}

/// A tuple of one to eight [`Argument`]s, or [`Boxed`]. This trait is sealed.
pub trait Arguments: sealed::Arguments + 'static {
    /// The tuple itself, with borrows of lifetime `'a`.
    type Of<'a>;

    #[doc(hidden)]
    fn keys(arguments: &Self::Of<'_>) -> DispatchKeySet;

    #[doc(hidden)]
    fn to_values(arguments: Self::Of<'_>) -> Vec<Value<'_>>;

    #[doc(hidden)]
    fn from_values(values: Vec<Value<'_>>) -> Option<Self::Of<'_>>;
}

macro_rules! tuples {
    ($(($($type:ident $index:tt),+))+) => {$(
        impl<$($type: Argument),+> sealed::Arguments for ($($type,)+) {}

        impl<$($type: Argument),+> Arguments for ($($type,)+) {
            type Of<'a> = ($($type::Of<'a>,)+);

            #[inline]
            fn keys(arguments: &Self::Of<'_>) -> DispatchKeySet {
                DispatchKeySet::EMPTY $(| $type::keys(&arguments.$index))+
            }

            fn to_values(arguments: Self::Of<'_>) -> Vec<Value<'_>> {
                vec![$($type::to_value(arguments.$index)),+]
            }

            fn from_values(values: Vec<Value<'_>>) -> Option<Self::Of<'_>> {
                let mut values = values.into_iter();
                let arguments = ($($type::from_value(values.next()?)?,)+);
                values.next().is_none().then_some(arguments)
            }
        }
    )+};
}

tuples! {
    (A 0)
    (A 0, B 1)
    (A 0, B 1, C 2)
    (A 0, B 1, C 2, D 3)
    (A 0, B 1, C 2, D 3, E 4)
    (A 0, B 1, C 2, D 3, E 4, F 5)
    (A 0, B 1, C 2, D 3, E 4, F 5, G 6)
    (A 0, B 1, C 2, D 3, E 4, F 5, G 6, H 7)
}

/// The signature of an operator that takes a list of [`Value`]s, in the order of its
/// [`Schema`](super::Schema).
#[derive(Debug)]
#[non_exhaustive]
pub struct Boxed;

impl sealed::Arguments for Boxed {}

impl Arguments for Boxed {
    type Of<'a> = Vec<Value<'a>>;

    fn keys(arguments: &Self::Of<'_>) -> DispatchKeySet {
        let keys: DispatchKeySet = arguments.iter().map(Value::keys).collect();
        // A factory that is given no device works on the CPU.
        if keys == DispatchKeySet::EMPTY { DispatchKey::CPU.into() } else { keys }
    }

    fn to_values(arguments: Self::Of<'_>) -> Vec<Value<'_>> {
        arguments
    }

    fn from_values(values: Vec<Value<'_>>) -> Option<Self::Of<'_>> {
        Some(values)
    }
}

impl sealed::Output for Returned {}

impl Output for Returned {
    fn from_returned(returned: Returned) -> Option<Self> {
        Some(returned)
    }
}

/// What an operator can return: `()`, a [`Returned`], or the content of one. This trait is sealed.
pub trait Output: sealed::Output + Into<Returned> + Sized + 'static {
    #[doc(hidden)]
    fn from_returned(returned: Returned) -> Option<Self>;
}

macro_rules! outputs {
    ($($type:ty: $plain:tt <=> $variant:ident $(($boxed:ident))?;)+) => {$(
        impl sealed::Output for $type {}

        impl From<$type> for Returned {
            fn from($plain: $type) -> Self {
                Self::$variant $(($boxed))?
            }
        }

        impl Output for $type {
            fn from_returned(returned: Returned) -> Option<Self> {
                if let Returned::$variant $(($boxed))? = returned { Some($plain) } else { None }
            }
        }
    )+};
}

outputs! {
    (): () <=> Nothing;
    TensorImpl: tensor <=> Tensor(tensor);
    Vec<TensorImpl>: tensors <=> Tensors(tensors);
    bool: value <=> Bool(value);
    i64: value <=> Int(value);
    Scalar: value <=> Scalar(value);
}
