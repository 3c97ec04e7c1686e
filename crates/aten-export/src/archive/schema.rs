//! The JSON in an archive, as far as we use it. `torch/_export/serde/schema.py` defines it.

use std::collections::{BTreeMap, HashMap};

use c10_core::{Result, ScalarType, bail};
use serde::Deserialize;
use serde::de::IgnoredAny;

#[derive(Deserialize)]
pub(crate) struct Versioned {
    pub schema_version: Version,
}

#[derive(Deserialize)]
pub(crate) struct Version {
    pub major: u32,
    pub minor: u32,
}

#[derive(Deserialize)]
pub(crate) struct Model {
    pub graph_module: Module,
    pub range_constraints: BTreeMap<String, Range>,
    pub schema_version: Version,
    #[serde(default)]
    pub torch_version: String,
    #[serde(default)]
    pub guards_code: Vec<String>,
}

#[derive(Clone, Copy, Deserialize)]
pub(crate) struct Range {
    pub min_val: Option<i128>,
    pub max_val: Option<i128>,
}

#[derive(Deserialize)]
pub(crate) struct Module {
    pub graph: Graph,
    pub signature: Signature,
    pub module_call_graph: Vec<CallEntry>,
}

#[derive(Deserialize)]
pub(crate) struct CallEntry {
    pub signature: Option<CallSignature>,
}

#[derive(Deserialize)]
pub(crate) struct CallSignature {
    /// The JSON of a version and a [`Tree`].
    pub in_spec: String,
    pub forward_arg_names: Option<Vec<String>>,
}

/// How the inputs are nested in tuples, lists and dictionaries.
#[derive(Deserialize)]
pub(crate) struct Tree {
    #[serde(rename = "type")]
    pub kind: Option<String>,
    pub context: serde_json::Value,
    pub children_spec: Vec<Tree>,
}

#[derive(Deserialize)]
pub(crate) struct Signature {
    pub input_specs: Vec<InputSpec>,
    pub output_specs: Vec<OutputSpec>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum InputSpec {
    UserInput {
        arg: Argument,
    },
    ConstantInput {
        name: String,
        value: Argument,
    },
    #[serde(alias = "parameter", alias = "tensor_constant")]
    Buffer {
        #[serde(rename = "buffer_name", alias = "parameter_name", alias = "tensor_constant_name")]
        name: String,
    },
    #[serde(alias = "token")]
    CustomObj(IgnoredAny),
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum OutputSpec {
    #[serde(
        alias = "loss_output",
        alias = "gradient_to_parameter",
        alias = "gradient_to_user_input"
    )]
    UserOutput(IgnoredAny),
    #[serde(alias = "parameter_mutation")]
    BufferMutation {
        #[serde(rename = "buffer_name", alias = "parameter_name")]
        name: String,
    },
    UserInputMutation {
        user_input_name: String,
    },
    Token(IgnoredAny),
}

#[derive(Deserialize)]
pub(crate) struct Graph {
    pub inputs: Vec<Argument>,
    pub outputs: Vec<Argument>,
    pub nodes: Vec<Node>,
    pub tensor_values: HashMap<String, TensorMeta>,
    #[serde(default)]
    pub sym_int_values: HashMap<String, Size>,
}

#[derive(Deserialize)]
pub(crate) struct Node {
    pub target: String,
    pub inputs: Vec<NamedArgument>,
    pub outputs: Vec<Argument>,
}

#[derive(Deserialize)]
pub(crate) struct NamedArgument {
    pub name: String,
    pub arg: Argument,
}

#[derive(Deserialize)]
pub(crate) struct Named {
    pub name: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(clippy::enum_variant_names, reason = "the format's names")]
pub(crate) enum Argument {
    AsNone(IgnoredAny),
    AsTensor(Named),
    AsName(String),
    AsInt(i64),
    AsFloat(Float),
    AsBool(bool),
    AsComplex {
        real: Float,
        imag: Float,
    },
    AsString(String),
    AsScalarType(u32),
    AsMemoryFormat(u32),
    AsLayout(u32),
    AsDevice(IgnoredAny),
    AsGraph {
        graph: Box<Graph>,
    },
    #[serde(alias = "as_sym_float", alias = "as_sym_bool", alias = "as_optional_tensor")]
    AsSymInt(Box<Argument>),
    AsTensors(Vec<Named>),
    AsInts(Vec<i64>),
    AsFloats(Vec<Float>),
    #[serde(alias = "as_sym_floats", alias = "as_sym_bools", alias = "as_optional_tensors")]
    AsSymInts(Vec<Argument>),
    /// These are for operators that we lack, which are to be named first.
    #[serde(
        alias = "as_strings",
        alias = "as_bools",
        alias = "as_operator",
        alias = "as_nested_tensors"
    )]
    #[serde(alias = "as_int_lists", alias = "as_float_lists", alias = "as_string_to_argument")]
    AsCustomObj(IgnoredAny),
}

impl Argument {
    /// The name of the one value that it stands for.
    pub fn name(&self) -> Option<&str> {
        match self {
            Self::AsTensor(Named { name }) | Self::AsName(name) => Some(name),
            Self::AsSymInt(inner) => inner.name(),
            _ => None,
        }
    }
}

#[derive(Deserialize)]
#[serde(untagged)]
pub(crate) enum Float {
    Finite(f64),
    Named(NamedFloat),
}

#[derive(Deserialize)]
pub(crate) enum NamedFloat {
    Infinity,
    #[serde(rename = "-Infinity")]
    MinusInfinity,
    NaN,
}

impl Float {
    pub fn get(&self) -> f64 {
        match self {
            Self::Finite(number) => *number,
            Self::Named(NamedFloat::Infinity) => f64::INFINITY,
            Self::Named(NamedFloat::MinusInfinity) => f64::NEG_INFINITY,
            Self::Named(NamedFloat::NaN) => f64::NAN,
        }
    }
}

#[derive(Deserialize)]
pub(crate) struct TensorMeta {
    pub dtype: u32,
    pub sizes: Vec<Size>,
    pub strides: Vec<Size>,
    pub storage_offset: Size,
    pub layout: u32,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Size {
    AsInt(i64),
    AsExpr { expr_str: String, hint: Option<Argument> },
}

impl Size {
    pub fn fixed(&self) -> Option<i64> {
        if let Self::AsInt(size) = *self { Some(size) } else { None }
    }

    pub fn spelt(&self) -> String {
        match self {
            Self::AsInt(size) => size.to_string(),
            Self::AsExpr { expr_str, .. } => expr_str.clone(),
        }
    }

    /// What it was during the export.
    pub fn hint(&self) -> Option<i64> {
        match *self {
            Self::AsInt(size) | Self::AsExpr { hint: Some(Argument::AsInt(size)), .. } => {
                Some(size)
            }
            Self::AsExpr { .. } => None,
        }
    }
}

#[derive(Deserialize)]
pub(crate) struct Payloads {
    pub config: HashMap<String, Payload>,
}

#[derive(Deserialize)]
pub(crate) struct Payload {
    pub path_name: String,
    pub use_pickle: bool,
    pub tensor_meta: Option<TensorMeta>,
}

/// The code of the layout of dense tensors.
pub(crate) const STRIDED: u32 = 7;

pub(crate) fn dtype(code: u32) -> Result<ScalarType> {
    use ScalarType::*;
    let first = [
        Byte,
        Char,
        Short,
        Int,
        Long,
        Half,
        Float,
        Double,
        ComplexHalf,
        ComplexFloat,
        ComplexDouble,
        Bool,
        BFloat16,
    ];
    let later = [
        UInt16,
        Float8_e4m3fn,
        Float8_e5m2,
        Float8_e4m3fnuz,
        Float8_e5m2fnuz,
        Float8_e8m0fnu,
        UInt32,
        UInt64,
    ];
    match code {
        1..=13 => Ok(first[code as usize - 1]),
        28..=35 => Ok(later[code as usize - 28]),
        _ => bail!(Format, "it has the unknown dtype {code}"),
    }
}
