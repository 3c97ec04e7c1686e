//! Calls of the registry's overloads, with arguments that are made from their schemas.
//!
//! A call may be refused, and must not panic. It writes only what its schema says, and nothing if
//! it is refused. One that works gives the same result on row-major copies of its tensors, and the
//! same sizes and dtypes on meta tensors.

use std::sync::LazyLock;

use aten_native::dispatch::{Parameter, Returned, Value};
use aten_native::registry::{self, Overload};
use aten_native::{Device, Generator, MemoryFormat, Scalar, ScalarType, Tensor, TensorImpl};

use crate::input::{Input, noise};

pub static OVERLOADS: LazyLock<Vec<&Overload>> = LazyLock::new(|| registry::all().collect());

/// A result may be vast and take no memory, and is then not looked at.
const MOST_ELEMENTS: i64 = 1 << 14;

/// What these give depends on the strides of their operands.
const BY_STRIDES: [&str; 8] = [
    "as_strided",
    "stride",
    "storage_offset",
    "rand",
    "normal",
    "uniform",
    "exponential",
    "bernoulli",
];
/// More elements than any memory has. Numbers between the small ones and this would only take long.
const HUGE: i64 = 1 << 47;

#[derive(Clone, Debug)]
enum Argument {
    None,
    Tensors(Vec<TensorImpl>, bool),
    Indices(Vec<Option<TensorImpl>>),
    Number(Scalar),
    Ints(Vec<i64>),
    Floats(Vec<f64>),
    Text(&'static str),
    Dtype(ScalarType),
    Device(Device),
    Format(MemoryFormat),
}

/// What most arguments of one call have in common, so that it often works.
struct Maker<'a, 'b> {
    input: &'a mut Input<'b>,
    sizes: Vec<i64>,
    dtype: ScalarType,
}

impl Maker<'_, '_> {
    fn integer(&mut self) -> i64 {
        match self.input.one_in(24) {
            true => self.input.pick(&[
                i64::MIN,
                i64::MIN + 1,
                -HUGE,
                HUGE,
                1 << 62,
                i64::MAX - 1,
                i64::MAX,
            ]),
            false => self.input.pick(&[1, 0, -1, 2, 1, 0, 3, 2, -2, 1, 5]),
        }
    }

    fn real(&mut self) -> f64 {
        self.input.pick(&[
            0.5,
            1.0,
            2.0,
            0.0,
            1e-5,
            0.25,
            -1.5,
            3.0,
            1e300,
            f64::NAN,
            f64::INFINITY,
        ])
    }

    fn tensor(&mut self, name: &str) -> TensorImpl {
        use ScalarType::*;
        let own = &self.sizes;
        let mut sizes = match self.input.below(10) {
            0..5 => own.clone(),
            5 => own.get(1..2).unwrap_or_default().to_vec(),
            6 => own[own.len().saturating_sub(1)..].to_vec(),
            7 => own[self.input.below(own.len() + 1)..].to_vec(),
            8 => Vec::new(),
            _ => sizes(self.input),
        };
        if self.input.one_in(12) && !sizes.is_empty() {
            let dim = self.input.below(sizes.len());
            sizes[dim] = self.input.pick(&[1, 0, 2, 17]);
        }
        let usual = match name {
            "mask" | "condition" => Bool,
            "index" | "indices" | "offsets" | "repeats" | "sorter" => Long,
            _ => self.dtype,
        };
        let dtype = if self.input.one_in(10) { self.input.dtype() } else { usual };
        let strides = if self.input.one_in(3) { self.input.strides(&sizes) } else { Vec::new() };
        let (seed, is_wild) = (self.input.below(256) as u64, self.input.one_in(8));
        let value = |byte: u8| match byte {
            248.. if is_wild => {
                [f64::NAN, f64::INFINITY, -f64::INFINITY, -0.0, 1e18, -1e18, -7.0, 300.0]
                    [usize::from(byte % 8)]
            }
            _ if dtype.is_integral() => (byte % 2).into(),
            _ => f64::from(byte % 9) / 8.0,
        };
        let room = 4 + 3 * sizes.iter().product::<i64>() as usize;
        let make = || {
            let mut tensor = Tensor::from_vec(
                noise(seed, room).into_iter().map(value).collect(),
                [room as i64],
            )?
            .to_dtype(dtype)?;
            tensor = tensor
                .as_strided(&sizes, &strides, 3)
                .or_else(|_| tensor.narrow(0, 0, sizes.iter().product())?.view(&sizes))?;
            if seed == 7 { tensor.conj() } else { Ok(tensor) }
        };
        make().or_else(|_| Tensor::zeros(&sizes, dtype, Device::CPU)).unwrap().into()
    }

    fn argument(&mut self, parameter: &Parameter) -> Argument {
        let (name, kind) = (parameter.name(), parameter.kind());
        if kind.ends_with('?') && (self.input.one_in(2) || matches!(kind, "Layout?" | "Generator?"))
        {
            return Argument::None;
        }
        let (base, is_list) = (kind.split(['(', '[', '?']).next().unwrap(), kind.contains('['));
        let rank = self.sizes.len();
        let count = match kind.split(['[', ']']).nth(1).and_then(|it| it.parse().ok()) {
            Some(count) if !self.input.one_in(8) => count,
            _ => self.input.pick(&[1, 2, rank, 1, rank, 0, 4]),
        };
        match (base, is_list) {
            ("Tensor", true) if kind.contains('?') => Argument::Indices(
                (0..count).map(|_| (!self.input.one_in(4)).then(|| self.tensor(name))).collect(),
            ),
            ("Tensor", _) => Argument::Tensors(
                (0..if is_list { count } else { 1 }).map(|_| self.tensor(name)).collect(),
                is_list,
            ),
            ("int" | "SymInt", true)
                if (name.contains("size") || name.contains("shape")) && self.input.one_in(2) =>
            {
                Argument::Ints(self.sizes[rank.saturating_sub(count)..].to_vec())
            }
            ("int" | "SymInt", true) => {
                Argument::Ints((0..count).map(|_| self.integer()).collect())
            }
            ("int" | "SymInt", _) => Argument::Number(self.integer().into()),
            ("float", true) => Argument::Floats((0..count).map(|_| self.real()).collect()),
            ("float", _) => Argument::Number(self.real().into()),
            ("bool", _) => Argument::Number(self.input.one_in(2).into()),
            ("Scalar", _) if self.input.one_in(6) => Argument::Number(self.input.pick(&[
                0.5.into(),
                f64::NAN.into(),
                true.into(),
                u64::MAX.into(),
                aten_native::Complex64::I.into(),
            ])),
            ("Scalar", _) => Argument::Number(self.integer().into()),
            ("str", _) => Argument::Text(self.input.pick(match name {
                "equation" => &[
                    "ij,ij->i",
                    "...,...",
                    "i,i",
                    "...i->...",
                    "ii",
                    "ij,jk,kl",
                    "i->ii",
                    "é",
                    "...i...",
                    "",
                ],
                "reduce" => &["sum", "prod", "mean", "amax", "amin", "add", "multiply", ""],
                "mode" => &["constant", "reflect", "replicate", "circular", ""],
                _ => &[
                    "floor", "trunc", "none", "tanh", "same", "valid", "ij", "xy", "left", "right",
                ],
            })),
            ("ScalarType", _) => Argument::Dtype(self.input.dtype_like(self.dtype)),
            ("Device", _) => Argument::Device(Device::CPU),
            ("MemoryFormat", _) => Argument::Format(self.input.format()),
            _ => panic!("nothing makes a {kind}"),
        }
    }
}

fn sizes(input: &mut Input<'_>) -> Vec<i64> {
    // Equal sizes suit the operators that pair dimensions.
    let (rank, usual) = (input.pick(&[2, 1, 3, 4, 2, 5, 0, 3, 4]), input.pick(&[2, 3, 1, 4]));
    (0..rank).map(|_| if input.one_in(6) { input.pick(&[1, 2, 0, 3, 5]) } else { usual }).collect()
}

impl Argument {
    fn value(&self) -> Value<'_> {
        match self {
            Self::None => Value::None,
            Self::Tensors(list, true) => Value::Tensors(list),
            Self::Tensors(list, false) => Value::Tensor(&list[0]),
            Self::Indices(list) => Value::OptionalTensors(list),
            Self::Number(Scalar::Bool(truth)) => Value::Bool(*truth),
            Self::Number(number) => Value::Scalar(*number),
            Self::Ints(list) => Value::Ints(list),
            Self::Floats(list) => Value::Floats(list),
            Self::Text(text) => Value::Text(text),
            Self::Dtype(dtype) => Value::Dtype(*dtype),
            Self::Device(device) => Value::Device(*device),
            Self::Format(format) => Value::MemoryFormat(*format),
        }
    }

    fn map(&self, device: Device, change: impl Fn(Tensor) -> Tensor) -> Self {
        let change = |it: &TensorImpl| change(it.clone().try_into().unwrap()).into();
        match self {
            Self::Tensors(list, is_list) => {
                Self::Tensors(list.iter().map(change).collect(), *is_list)
            }
            Self::Indices(list) => {
                Self::Indices(list.iter().map(|it| it.as_ref().map(change)).collect())
            }
            Self::Device(_) => Self::Device(device),
            other => other.clone(),
        }
    }

    fn bytes(&self) -> Vec<Vec<u8>> {
        self.value()
            .tensors()
            .iter()
            .map(|it| it.storage().unwrap().read_bytes().unwrap().to_vec())
            .collect()
    }
}

fn call(overload: &'static Overload, arguments: &[Argument]) -> aten_native::Result<Vec<Tensor>> {
    let _seeded = Generator::new(1).enter();
    Ok(match overload.call(arguments.iter().map(Argument::value).collect())? {
        Returned::Tensor(tensor) => vec![tensor.try_into()?],
        Returned::Tensors(tensors) => {
            tensors.into_iter().map(|it| it.try_into().unwrap()).collect()
        }
        _ => Vec::new(),
    })
}

fn outline(results: &[Tensor]) -> Vec<(ScalarType, Vec<i64>)> {
    results.iter().map(|it| (it.dtype(), it.sizes().unwrap().to_vec())).collect()
}

fn are_close(a: &Tensor, b: &Tensor) -> bool {
    let wide = |it: &Tensor| it.to_dtype(ScalarType::ComplexDouble);
    match (wide(a), wide(b)) {
        // Sums of vast terms depend on their order.
        (Ok(a), Ok(b)) if a.numel().unwrap() > 0 => {
            a.allclose_with(&b, 0.02, 0.02, true).unwrap()
                || !a.abs().unwrap().lt(1e4).unwrap().all(..).unwrap().item::<bool>().unwrap()
        }
        _ => true,
    }
}

/// Makes one call of `overload`, and returns whether it worked.
pub fn run(overload: &'static Overload, input: &mut Input<'_>, is_traced: bool) -> bool {
    use ScalarType::*;
    let dtype =
        input.pick(&[Float, Float, Long, Float, Double, Bool, BFloat16, Byte, ComplexFloat, Float]);
    let (name, parameters) = (overload.name(), overload.schema().parameters());
    let mut maker = Maker { sizes: sizes(input), input, dtype };
    let arguments: Vec<_> = parameters.iter().map(|it| maker.argument(it)).collect();
    if is_traced {
        eprintln!("{name} {arguments:?}");
    }
    let packed = |it: Tensor| it.deep_clone_in(MemoryFormat::Contiguous).unwrap();
    let on_meta = |it: Tensor| it.to_device(Device::META).unwrap();
    let copies: Vec<_> = arguments.iter().map(|it| it.map(Device::CPU, packed)).collect();
    let before: Vec<_> = arguments.iter().map(Argument::bytes).collect();

    let results = call(overload, &arguments);
    let outs = parameters.iter().filter(|it| it.is_written()).count();
    for ((parameter, argument), before) in parameters.iter().zip(&arguments).zip(before) {
        // Of several destinations, a later one may be the cause of a refusal.
        let is_written = parameter.is_written() && (results.is_ok() || outs > 1)
            || parameter.name().starts_with("running_");
        assert!(is_written || argument.bytes() == before, "{name} wrote `{}`", parameter.name());
    }
    let from_meta =
        call(overload, &copies.iter().map(|it| it.map(Device::META, on_meta)).collect::<Vec<_>>());
    let results = match results {
        Ok(results) => results,
        Err(error) => {
            let message = error.to_string();
            assert!(
                !message.contains("the argument list") && !message.contains("is no `"),
                "{name} does not fit its schema: {message}"
            );
            return false;
        }
    };
    let is_small =
        results.iter().all(|it| it.numel().unwrap() <= MOST_ELEMENTS && it.device().is_cpu());
    if let (Ok(again), true) = (
        call(overload, &copies),
        is_small && !BY_STRIDES.iter().any(|it| name.contains(it)) && !name.contains("dropout"),
    ) {
        assert_eq!(outline(&results), outline(&again), "{name} on copies");
        assert!(
            results.iter().zip(&again).all(|(a, b)| are_close(a, b)),
            "{name} on copies: {results:?} {again:?}"
        );
        if let Ok(from_meta) = from_meta {
            assert_eq!(outline(&results), outline(&from_meta), "{name} on meta");
        }
    }
    true
}
