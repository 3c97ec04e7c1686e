//! Several pointwise operators as one pass over memory.

use aten_cpu::Function;
use aten_cpu::pointwise::{MOST_REGISTERS, MOST_SOURCES, Step};
use c10_core::dispatch::Value;
use c10_core::{Result, Scalar, ScalarType};

use crate::Tensor;
use crate::declare::Overload;
use crate::execute::{Input, Pointwise, Program};

/// What one call of a pointwise operator does in `f32`.
#[derive(Clone, Debug)]
pub struct Formula {
    function: Function,
    /// The place of an argument, or a number.
    operands: Vec<Result<usize, Scalar>>,
    result: ScalarType,
}

/// A function of one tensor, which a layer can apply to its results while they are in the cache.
#[derive(Clone, Copy, Debug)]
pub struct Activation(pub(super) aten_cpu::Activation);

impl Activation {
    pub(super) fn apply(activation: Option<Self>, x: Tensor) -> Result<Tensor> {
        let Some(Self(activation)) = activation else { return Ok(x) };
        let (function, numbers) = activation.parts();
        let of_x = Pointwise::new(function, [(&x).into()])?;
        numbers.iter().try_fold(of_x, |all, &it| all.with(f64::from(it)))?.run()
    }
}

impl Formula {
    /// That of calls like this one, whose tensors may be on the meta device. Only their dtypes
    /// count, and whether they have dimensions.
    pub fn of(overload: &Overload, arguments: &[Value<'_>]) -> Option<Self> {
        let (function, inputs, result) = overload.pointwise(arguments)?.in_floats()?;
        let operand = |input: Input<'_>| match input {
            Input::Number(number) => Some(Err(number)),
            Input::Tensor(tensor) => arguments
                .iter()
                .position(
                    |it| matches!(it, Value::Tensor(it) if std::ptr::eq(*it, tensor.as_impl())),
                )
                .map(Ok),
        };
        let is_plain = matches!(
            result,
            ScalarType::Float | ScalarType::Half | ScalarType::BFloat16 | ScalarType::Bool
        );
        Some(Self {
            function,
            operands: inputs
                .into_iter()
                .map(operand)
                .collect::<Option<_>>()
                .filter(|_| is_plain)?,
            result,
        })
    }

    /// The dtype of its result.
    pub fn dtype(&self) -> ScalarType {
        self.result
    }

    /// Whether it just adds its first two arguments.
    pub fn is_sum(&self) -> bool {
        self.function == Function::Add && self.operands == [Ok(0), Ok(1)]
    }

    /// Whether it just multiplies its first two arguments.
    pub fn is_product(&self) -> bool {
        self.function == Function::Mul && self.operands == [Ok(0), Ok(1)]
    }

    /// It, if it is a function from floats to floats of its first argument, and of numbers.
    pub fn activation(&self) -> Option<Activation> {
        let [Ok(0), others @ ..] = &self.operands[..] else { return None };
        let numbers = others.iter().map(|it| it.err());
        let activation =
            aten_cpu::Activation::new(self.function, &numbers.collect::<Option<Vec<_>>>()?);
        activation.filter(|_| self.result != ScalarType::Bool).map(Activation)
    }
}

/// A value in a [`Chain`].
#[derive(Clone, Copy, Debug)]
pub struct Register(u8);

/// Formulas of which each takes tensors, or the results of earlier ones.
#[derive(Clone, Debug, Default)]
pub struct Chain {
    steps: Vec<Step>,
    /// The dtype of the last formula, and how many steps there are before its rounding.
    end: Option<(ScalarType, usize)>,
}

impl Chain {
    fn push(&mut self, step: Step) -> Option<Register> {
        self.steps.push(step);
        (self.steps.len() <= MOST_REGISTERS).then(|| Register(self.steps.len() as u8 - 1))
    }

    /// Adds the next of the tensors that it runs on. After a `None`, the chain is too long to use.
    pub fn source(&mut self) -> Option<Register> {
        let count = self.steps.iter().filter(|it| matches!(it, Step::Source)).count();
        self.push(Step::Source).filter(|_| count < MOST_SOURCES)
    }

    /// Adds `formula`, with a register for each argument that is a tensor.
    pub fn apply(&mut self, formula: &Formula, arguments: &[Option<Register>]) -> Option<Register> {
        let mut operands = [0; 4];
        for (operand, given) in operands.iter_mut().zip(&formula.operands) {
            *operand = given
                .map_or_else(
                    |number| self.push(Step::Number(number)),
                    |place| *arguments.get(place)?,
                )?
                .0;
        }
        let result = self.push(Step::Apply(formula.function, operands))?;
        self.end = Some((formula.result, self.steps.len()));
        match formula.result {
            ScalarType::BFloat16 => self.push(Step::Apply(Function::ToBFloat16, [result.0; 4])),
            ScalarType::Half => self.push(Step::Apply(Function::ToHalf, [result.0; 4])),
            _ => Some(result),
        }
    }

    /// The result of the last formula.
    ///
    /// # Errors
    /// The tensors do not broadcast, or there are too few.
    pub fn run(&self, tensors: &[&Tensor]) -> Result<Tensor> {
        let (result, count) = self.end.unwrap_or((ScalarType::Float, 0));
        Program { steps: &self.steps[..count], lane: ScalarType::Float, result }.run(tensors)
    }
}
