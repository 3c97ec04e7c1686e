//! Reading a step's arguments.

use c10_core::{
    Backend, Device, DispatchKey, DispatchKeySet, Error, ErrorKind, MemoryFormat, ScalarType,
};
use serde_json::Value;

/// Why a step has no observation.
pub enum Failure {
    /// The library refused, which may be the right answer.
    Refused(c10_core::Error),
    /// The case is malformed, or its result cannot be read. That never counts as a refusal.
    Broken(String),
}

pub type Outcome<T = Value> = Result<T, Failure>;

impl Failure {
    pub fn no_register(register: usize) -> Self {
        Self::Broken(format!("there is no register {register}"))
    }
}

impl From<c10_core::Error> for Failure {
    fn from(error: c10_core::Error) -> Self {
        Self::Refused(error)
    }
}

/// Keeps an error while observing a result from passing for a refusal of the step.
pub fn observed<T>(observation: Outcome<T>) -> Outcome<T> {
    observation.map_err(|failure| match failure {
        Failure::Refused(error) => Failure::Broken(format!("cannot observe the result: {error}")),
        broken => broken,
    })
}

/// A step, or an object among its arguments.
#[derive(Clone, Copy)]
pub struct Step<'a>(pub &'a Value);

impl<'a> Step<'a> {
    pub fn op(self) -> &'a str {
        self.0["op"].as_str().unwrap_or_default()
    }

    /// The argument `name`. One that is absent is `null`.
    pub fn get<T: Argument<'a>>(self, name: &str) -> Outcome<T> {
        let value = &self.0[name];
        T::read(value).ok_or_else(|| {
            let why = format!("{name} cannot be {value}");
            // No call can be made with such a number, and PyTorch's bindings refuse it as well.
            if value.as_i64().is_none() && value.as_f64().is_some_and(|x| x.abs() >= 2f64.powi(63))
            {
                return Error::new(ErrorKind::Overflow, why).into();
            }
            Failure::Broken(why)
        })
    }

    pub fn int(self, name: &str) -> Outcome<i64> {
        self.get(name)
    }

    pub fn ints(self, name: &str) -> Outcome<Vec<i64>> {
        self.get(name)
    }

    pub fn unknown<T>(self) -> Outcome<T> {
        Err(Failure::Broken("the op is unknown in this suite".into()))
    }
}

/// A type that the case format has a spelling for.
pub trait Argument<'a>: Sized {
    fn read(value: &'a Value) -> Option<Self>;
}

macro_rules! arguments {
    ($($type:ty: $value:ident => $read:expr;)+) => {$(
        impl<'a> Argument<'a> for $type {
            fn read($value: &'a Value) -> Option<Self> {
                $read
            }
        }
    )+};
}

arguments! {
    bool: value => value.as_bool();
    i64: value => value.as_i64();
    u32: value => value.as_u64()?.try_into().ok();
    usize: value => value.as_u64()?.try_into().ok();
    f64: value => value.as_f64();
    &'a str: value => value.as_str();
    Step<'a>: value => value.is_object().then_some(Step(value));
    Backend: value => value.as_str()?.parse().ok();
    Device: value => value.as_str()?.parse().ok();
    DispatchKey: value => value.as_str()?.parse().ok();
    DispatchKeySet: value => {
        u64::from_str_radix(value.as_str()?.strip_prefix("0x")?, 16).ok().map(Self::from_bits)
    };
    MemoryFormat: value => by_name(&FORMATS, value.as_str()?);
    ScalarType: value => by_name(&DTYPES, value.as_str()?);
}

impl<'a, T: Argument<'a>> Argument<'a> for Option<T> {
    fn read(value: &'a Value) -> Option<Self> {
        if value.is_null() { Some(None) } else { T::read(value).map(Some) }
    }
}

impl<'a, T: Argument<'a>> Argument<'a> for Vec<T> {
    fn read(value: &'a Value) -> Option<Self> {
        value.as_array()?.iter().map(T::read).collect()
    }
}

pub const FORMATS: [(&str, MemoryFormat); 4] = [
    ("contiguous", MemoryFormat::Contiguous),
    ("channels_last", MemoryFormat::ChannelsLast),
    ("channels_last_3d", MemoryFormat::ChannelsLast3d),
    ("preserve", MemoryFormat::Preserve),
];

pub const DTYPES: [(&str, ScalarType); 19] = [
    ("bool", ScalarType::Bool),
    ("u8", ScalarType::Byte),
    ("i8", ScalarType::Char),
    ("i16", ScalarType::Short),
    ("i32", ScalarType::Int),
    ("i64", ScalarType::Long),
    ("f16", ScalarType::Half),
    ("bf16", ScalarType::BFloat16),
    ("f32", ScalarType::Float),
    ("f64", ScalarType::Double),
    ("c64", ScalarType::ComplexFloat),
    ("c128", ScalarType::ComplexDouble),
    ("u16", ScalarType::UInt16),
    ("u32", ScalarType::UInt32),
    ("u64", ScalarType::UInt64),
    ("f8e4m3fn", ScalarType::Float8_e4m3fn),
    ("f8e5m2", ScalarType::Float8_e5m2),
    ("f8e4m3fnuz", ScalarType::Float8_e4m3fnuz),
    ("f8e5m2fnuz", ScalarType::Float8_e5m2fnuz),
];

fn by_name<T: Copy>(table: &[(&str, T)], name: &str) -> Option<T> {
    table.iter().find(|entry| entry.0 == name).map(|entry| entry.1)
}

/// The format's name for `value`.
pub fn name_in<T: PartialEq>(table: &[(&'static str, T)], value: T) -> Option<&'static str> {
    table.iter().find(|entry| entry.1 == value).map(|entry| entry.0)
}

pub fn mask(keys: DispatchKeySet) -> String {
    format!("{:#018x}", keys.bits())
}

/// The entries of both objects.
pub fn merged(mut object: Value, more: Value) -> Value {
    if let (Some(object), Value::Object(more)) = (object.as_object_mut(), more) {
        object.extend(more);
    }
    object
}
