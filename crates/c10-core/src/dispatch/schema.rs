//! An operator's signature, as ATen spells it.

use std::fmt;

use super::Value;
use crate::{Error, ErrorKind, MemoryFormat, Result, ScalarType, ensure};

/// A signature such as `aten::softmax.int(Tensor self, int dim, ScalarType? dtype=None) -> Tensor`.
#[derive(Clone, Debug)]
#[doc(alias = "FunctionSchema")]
pub struct Schema {
    text: &'static str,
    name: &'static str,
    parameters: Vec<Parameter>,
}

/// One parameter of a [`Schema`].
#[derive(Clone, Debug)]
pub struct Parameter {
    name: &'static str,
    kind: &'static str,
    default: Option<Literal>,
}

#[derive(Clone, Debug)]
enum Literal {
    None,
    Bool(bool),
    Int(i64),
    Float(f64),
    Ints(Vec<i64>),
    Text(&'static str),
    Dtype(ScalarType),
    Format(MemoryFormat),
}

impl Schema {
    /// Reads a signature as PyTorch prints it.
    ///
    /// # Errors
    /// It is spelled otherwise.
    pub fn parse(text: &'static str) -> Result<Self> {
        let parse = || {
            let (name, list) = text.split_once(") -> ")?.0.split_once('(')?;
            // Within a default or an alias set, the next word after a comma is no type.
            let starts = list.match_indices(", ").map(|(at, _)| at).filter(|&at| {
                !list[at + 2..].starts_with(|next: char| next.is_ascii_digit() || next == '-')
            });
            let (mut parameters, mut start) = (Vec::new(), 0);
            for end in starts.chain([list.len()]) {
                if !matches!(&list[start..end], "" | "*") {
                    parameters.push(Parameter::parse(&list[start..end])?);
                }
                start = end + 2;
            }
            Some(Self { text, name, parameters })
        };
        parse()
            .ok_or_else(|| Error::new(ErrorKind::InvalidArgument, format!("`{text}` is no schema")))
    }

    /// The operator's name with its overload, such as `aten::softmax.int`.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// The parameters, in order.
    pub fn parameters(&self) -> &[Parameter] {
        &self.parameters
    }

    /// Adds the defaults of the parameters after those that `arguments` has.
    ///
    /// # Errors
    /// There are too many, or one without a default is missing.
    pub fn complete<'a>(&'a self, arguments: &mut Vec<Value<'a>>) -> Result<()> {
        let (given, most) = (arguments.len(), self.parameters.len());
        ensure!(given <= most, InvalidArgument, "it takes {most} arguments, and got {given}");
        for parameter in &self.parameters[given..] {
            let missing = || {
                Error::new(ErrorKind::InvalidArgument, format!("`{}` is missing", parameter.name))
            };
            arguments.push(parameter.default().ok_or_else(missing)?);
        }
        Ok(())
    }
}

impl fmt::Display for Schema {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.text)
    }
}

impl Parameter {
    fn parse(text: &'static str) -> Option<Self> {
        let (declared, default) = text.split_once('=').map_or((text, None), |(a, b)| (a, Some(b)));
        let (kind, name) = declared.rsplit_once(' ')?;
        let default = match default {
            Some(text) => Some(Literal::parse(text, kind)?),
            None => None,
        };
        Some(Self { name, kind, default })
    }

    /// Its name.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// Its type, such as `Tensor?` or `int[2]`.
    pub fn kind(&self) -> &'static str {
        self.kind
    }

    /// Whether the operator writes to it.
    pub fn is_written(&self) -> bool {
        self.kind.contains('!')
    }

    /// What it is if it is not given.
    pub fn default(&self) -> Option<Value<'_>> {
        Some(match self.default.as_ref()? {
            Literal::None => Value::None,
            Literal::Bool(value) => Value::Bool(*value),
            Literal::Int(value) => Value::Int(*value),
            Literal::Float(value) => Value::Float(*value),
            Literal::Ints(values) => Value::Ints(values),
            Literal::Text(text) => Value::Text(text),
            Literal::Dtype(dtype) => Value::Dtype(*dtype),
            Literal::Format(format) => Value::MemoryFormat(*format),
        })
    }
}

impl Literal {
    fn parse(text: &'static str, kind: &str) -> Option<Self> {
        Some(match (kind.trim_end_matches('?'), text) {
            (_, "None") => Self::None,
            (_, "True" | "False") => Self::Bool(text == "True"),
            // Enums are printed as their numbers.
            ("ScalarType", "4") => Self::Dtype(ScalarType::Long),
            ("MemoryFormat", "0") => Self::Format(MemoryFormat::Contiguous),
            ("str", _) => Self::Text(text.trim_matches('"')),
            _ if text.starts_with('[') => {
                let items =
                    text.trim_matches(['[', ']']).split(", ").filter(|item| !item.is_empty());
                Self::Ints(items.map(|item| item.parse().ok()).collect::<Option<_>>()?)
            }
            _ => text.parse().map(Self::Int).or_else(|_| text.parse().map(Self::Float)).ok()?,
        })
    }
}
