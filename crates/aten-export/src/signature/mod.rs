//! What a program takes and gives, and whether a caller's inputs meet that.

mod guards;
mod samples;

use std::borrow::Borrow;
use std::collections::HashMap;
use std::fmt;

use aten_native::{Scalar, ScalarType, Tensor};
use c10_core::{Result, bail, ensure};
use guards::Guard;

use crate::archive::schema::{self, Argument, InputSpec, Model, OutputSpec, Size};
use crate::graph::Datum;
use crate::sizes::{Expression, Variable};
use crate::text::Shown;

/// An input or an output of a program. It prints as `input_ids: int64 [s0, 128]`.
#[derive(Clone, Debug)]
pub struct Port {
    name: String,
    dtype: ScalarType,
    sizes: Vec<Expression<String>>,
    /// For each dimension of an input, the largest size that the program's ranges allow.
    largest: Vec<Option<i64>>,
    /// If the program has a number here, its expression, as far as that is known.
    number: Option<Option<Expression<String>>>,
}

fn expression(size: &Size) -> Result<Expression<String>> {
    match size {
        Size::AsInt(size) => Ok(Expression::number(*size)),
        Size::AsExpr { expr_str, .. } => over_symbols(expr_str),
    }
}

fn over_symbols(text: &str) -> Result<Expression<String>> {
    let symbol = |it| if let Variable::Symbol(name) = it { Some(name) } else { None };
    Expression::parse(text)?
        .resolved(symbol)
        .map_or_else(|| bail!(Format, "`{}` is no size", Shown(text)), Ok)
}

impl Port {
    /// `None` for what is neither a tensor nor a number. An output's sizes are only shown, so one
    /// that is not understood does no harm.
    fn new(
        name: &str,
        given: &Argument,
        graph: &schema::Graph,
        is_input: bool,
    ) -> Result<Option<Self>> {
        let size = |size| {
            expression(size)
                .or_else(|error| if is_input { Err(error) } else { over_symbols("unknown") })
        };
        let (name, own) = (name.to_owned(), given.name().unwrap_or(""));
        if let Some(meta) = graph.tensor_values.get(own) {
            let sizes = meta.sizes.iter().map(size).collect::<Result<_>>()?;
            return Ok(Some(Self {
                name,
                dtype: schema::dtype(meta.dtype)?,
                sizes,
                largest: Vec::new(),
                number: None,
            }));
        }
        let number = graph.sym_int_values.get(own).map(size).transpose()?;
        let dtype = match crate::lowering::constant(given) {
            _ if number.is_some() => ScalarType::Long,
            Some(Datum::Number(number)) if !is_input => number.dtype(),
            None if given.name().is_some() => ScalarType::Double,
            _ => return Ok(None),
        };
        Ok(Some(Self { name, dtype, sizes: Vec::new(), largest: Vec::new(), number: Some(number) }))
    }

    /// An input's name in the program, or an output's number.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The dtype. A number is passed as a tensor without dimensions.
    pub fn dtype(&self) -> ScalarType {
        self.dtype
    }

    /// The size of each dimension, or `None` where that may vary.
    pub fn sizes(&self) -> Vec<Option<i64>> {
        self.sizes.iter().map(|it| whole(it.evaluate(|_| None))).collect()
    }

    /// The largest size that an input may have in dimension `dim`, if the program sets one.
    pub fn max_size(&self, dim: usize) -> Option<i64> {
        *self.largest.get(dim)?
    }

    fn shown_sizes(&self) -> String {
        let sizes: Vec<_> =
            self.sizes.iter().map(|it| it.show(|name| Shown(name).to_string())).collect();
        format!("[{}]", sizes.join(", "))
    }
}

impl fmt::Display for Port {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {} {}", Shown(&self.name), self.dtype, self.shown_sizes())
    }
}

fn whole(number: Option<Scalar>) -> Option<i64> {
    match number? {
        Scalar::Int(number) => Some(number),
        Scalar::Float(number) if number.fract() == 0.0 => Some(number as i64),
        _ => None,
    }
}

#[derive(Debug)]
pub(crate) struct Signature {
    pub inputs: Vec<Port>,
    pub outputs: Vec<Port>,
    places: HashMap<String, usize>,
    /// For each leaf of the exported call's arguments, the input that it is, if any.
    leaves: Vec<Option<usize>>,
    /// By symbol.
    ranges: HashMap<String, [i64; 2]>,
    guards: Vec<Guard>,
}

/// The value of each symbol, and the input that it came from.
type Symbols<'a> = HashMap<&'a str, (i64, &'a Port)>;

impl Signature {
    pub fn new(model: &Model) -> Result<Self> {
        let (module, mut inputs, mut leaves) = (&model.graph_module, Vec::new(), Vec::new());
        for spec in &module.signature.input_specs {
            let port = match spec {
                InputSpec::UserInput { arg } => {
                    Port::new(arg.name().unwrap_or(""), arg, &module.graph, true)?
                }
                InputSpec::ConstantInput { .. } => None,
                _ => continue,
            };
            leaves.push(port.as_ref().map(|_| inputs.len()));
            inputs.extend(port);
        }
        let mut outputs = Vec::new();
        for (spec, given) in module.signature.output_specs.iter().zip(&module.graph.outputs) {
            if let OutputSpec::UserOutput(_) = spec {
                outputs.extend(Port::new(&outputs.len().to_string(), given, &module.graph, false)?);
            }
        }
        let range = |range: &schema::Range| {
            let clamped = |end: i128| end.clamp(i64::MIN.into(), i64::MAX.into()) as i64;
            // PyTorch writes 2 for a size that it has assumed to be neither 0 nor 1, and lets those
            // pass.
            [
                range.min_val.filter(|&least| least > 2).map_or(i64::MIN, clamped),
                range.max_val.map_or(i64::MAX, clamped),
            ]
        };
        let ranges: HashMap<_, _> =
            model.range_constraints.iter().map(|(name, it)| (name.clone(), range(it))).collect();
        // PyTorch lets an input's size only grow with its symbol.
        let most = |name: &String| ranges.get(name).map(|it| it[1]).filter(|&it| it < i64::MAX);
        for port in &mut inputs {
            let largest =
                port.sizes.iter().map(|it| whole(it.evaluate(|it| most(it).map(Scalar::Int))));
            port.largest = largest.collect();
        }
        let places =
            inputs.iter().enumerate().map(|(place, it)| (it.name.clone(), place)).collect();
        Ok(Self {
            guards: guards::read(model, &inputs, &leaves)?,
            inputs,
            outputs,
            places,
            leaves,
            ranges,
        })
    }

    /// What the sizes must meet, beyond what the ports show.
    pub fn constraints(&self) -> Vec<String> {
        let mut symbols: Vec<_> = self
            .inputs
            .iter()
            .flat_map(|it| it.sizes.iter().chain(it.number.iter().flatten()))
            .flat_map(Expression::variables)
            .collect();
        symbols.sort();
        symbols.dedup();
        let ranges = symbols.into_iter().filter_map(|it| shown_range(it, *self.ranges.get(it)?));
        ranges.chain(self.guards.iter().map(|it| it.show(&self.inputs))).collect()
    }

    /// The given tensors in the order of the inputs, once they are checked.
    pub fn bind<N: AsRef<str>, T: Borrow<Tensor>>(
        &self,
        given: impl IntoIterator<Item = (N, T)>,
    ) -> Result<Vec<Datum>> {
        let mut tensors = vec![None; self.inputs.len()];
        for (name, tensor) in given {
            let Some(&place) = self.places.get(name.as_ref()) else {
                let names: Vec<_> = self.inputs.iter().map(Port::name).collect();
                bail!(
                    InvalidArgument,
                    "the program has no input `{}`; it takes {}",
                    Shown(name.as_ref()),
                    Shown(&names.join(", "))
                )
            };
            let is_new = tensors[place].replace(tensor.borrow().clone()).is_none();
            ensure!(is_new, InvalidArgument, "the input `{}` is given twice", Shown(name.as_ref()));
        }
        let data = self
            .inputs
            .iter()
            .zip(tensors)
            .map(|(port, tensor)| accept(port, tensor))
            .collect::<Result<Vec<_>>>()?;
        self.check_sizes(&data)?;
        self.guards.iter().try_for_each(|guard| guard.check(&self.inputs, &data))?;
        Ok(data)
    }

    fn check_sizes(&self, data: &[Datum]) -> Result<()> {
        let mut sizes = Vec::new();
        for (port, datum) in self.inputs.iter().zip(data) {
            match (datum, &port.number) {
                (Datum::Tensor(tensor), _) => sizes.extend(
                    port.sizes
                        .iter()
                        .zip(tensor.sizes()?)
                        .map(|(wanted, &size)| (port, datum, wanted, size)),
                ),
                (&Datum::Number(Scalar::Int(number)), Some(Some(wanted))) => {
                    sizes.push((port, datum, wanted, number))
                }
                _ => {}
            }
        }
        // A bare symbol gives its value more surely than an expression does.
        sizes.sort_by_key(|it| !it.2.is_variable());
        let mut symbols = Symbols::new();
        for (port, datum, wanted, size) in sizes {
            let refuse = |reason: String| {
                let (name, wanted) = (Shown(&port.name), port.shown_sizes());
                match datum {
                    Datum::Tensor(tensor) => bail!(
                        Shape,
                        "the input `{name}` has sizes {:?}, and must have {wanted}{reason}",
                        tensor.sizes()?
                    ),
                    _ => bail!(Shape, "the input `{name}` is {size}, which does not fit{reason}"),
                }
            };
            let value_with = |symbols: &Symbols<'_>, unknown: i64| {
                whole(wanted.evaluate(|name| {
                    Some(symbols.get(name.as_str()).map_or(unknown, |it| it.0).into())
                }))
            };
            if let Some(name) = wanted.variables().find(|it| !symbols.contains_key(it.as_str())) {
                // PyTorch allows only `a · symbol + b`.
                let solve = || {
                    size.checked_sub(value_with(&symbols, 0)?)?.checked_div(
                        value_with(&symbols, 1)?.checked_sub(value_with(&symbols, 0)?)?,
                    )
                };
                let (value, range) = (
                    solve().unwrap_or(0),
                    self.ranges.get(name).copied().unwrap_or([i64::MIN, i64::MAX]),
                );
                if !(range[0]..=range[1]).contains(&value) {
                    return refuse(format!(
                        ", where {}",
                        shown_range(name, range).unwrap_or_default()
                    ));
                }
                symbols.insert(name, (value, port));
            }
            if value_with(&symbols, 0) != Some(size) {
                let known = wanted
                    .variables()
                    .filter_map(|name| symbols.get(name.as_str()).map(|it| (name, it)));
                return refuse(
                    known
                        .map(|(name, (value, from))| {
                            format!(
                                ", where `{}` has made {} {value}",
                                Shown(&from.name),
                                Shown(name)
                            )
                        })
                        .collect(),
                );
            }
        }
        Ok(())
    }
}

fn shown_range(symbol: &str, range: [i64; 2]) -> Option<String> {
    match (range, Shown(symbol)) {
        ([i64::MIN, i64::MAX], _) => None,
        ([i64::MIN, most], symbol) => Some(format!("{symbol} <= {most}")),
        ([least, i64::MAX], symbol) => Some(format!("{symbol} >= {least}")),
        ([least, most], symbol) => Some(format!("{least} <= {symbol} <= {most}")),
    }
}

fn accept(port: &Port, tensor: Option<Tensor>) -> Result<Datum> {
    let (name, wanted) = (Shown(&port.name), port.dtype);
    let Some(tensor) = tensor else {
        bail!(
            InvalidArgument,
            "the input `{name}` is missing; it is {wanted} with sizes {}",
            port.shown_sizes()
        )
    };
    let sizes =
        tensor.sizes().map_err(|error| error.context(format_args!("the input `{name}`")))?;
    ensure!(
        tensor.dtype() == wanted,
        Dtype,
        "the input `{name}` is {}, and must be {wanted}",
        tensor.dtype()
    );
    ensure!(
        sizes.len() == port.sizes.len(),
        Shape,
        "the input `{name}` has sizes {sizes:?}, and must have {}",
        port.shown_sizes()
    );
    Ok(match (&port.number, wanted) {
        (None, _) => Datum::Tensor(tensor),
        (Some(_), ScalarType::Long) => Datum::Number(tensor.item::<i64>()?.into()),
        (Some(_), _) => Datum::Number(tensor.item::<f64>()?.into()),
    })
}
