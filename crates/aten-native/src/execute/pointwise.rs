//! A pointwise function with its operands, and the dtypes that follow from those.

use aten_cpu::Function;
use aten_cpu::pointwise::Step;
use c10_core::{Promotion, Result, Scalar, ScalarType, TensorImpl, ensure};
use smallvec::SmallVec;

use super::lane_of;
use super::program::Program;
use crate::Tensor;

/// A tensor, or a number in the place of one.
#[derive(Clone, Copy)]
pub(crate) enum Input<'a> {
    Tensor(&'a Tensor),
    Number(Scalar),
}

impl<'a> From<&'a Tensor> for Input<'a> {
    fn from(tensor: &'a Tensor) -> Self {
        Self::Tensor(tensor)
    }
}

impl<T: Into<Scalar>> From<T> for Input<'_> {
    fn from(number: T) -> Self {
        Self::Number(number.into())
    }
}

impl<'a> Input<'a> {
    pub fn tensor(self) -> Option<&'a Tensor> {
        if let Self::Tensor(tensor) = self { Some(tensor) } else { None }
    }

    pub fn dtype(self) -> ScalarType {
        match self {
            Self::Tensor(tensor) => tensor.dtype(),
            Self::Number(number) => number.dtype(),
        }
    }

    /// The dtype that all of `inputs` promote to.
    pub fn promote(inputs: &[Self]) -> Result<ScalarType> {
        let mut promotion = Promotion::default();
        for input in inputs {
            match *input {
                Self::Tensor(tensor) => {
                    promotion.add_tensor(tensor.dtype(), tensor.dim() as usize)?
                }
                Self::Number(number) => promotion.add_number(number)?,
            }
        }
        Ok(promotion.result())
    }
}

/// The dtype of a complex one's parts, or any other itself.
pub(crate) fn real_dtype(dtype: ScalarType) -> ScalarType {
    match dtype {
        ScalarType::ComplexHalf => ScalarType::Half,
        ScalarType::ComplexFloat => ScalarType::Float,
        ScalarType::ComplexDouble => ScalarType::Double,
        _ => dtype,
    }
}

/// A call that has yet to run.
pub(crate) struct Pointwise<'a> {
    function: Function,
    inputs: SmallVec<[Input<'a>; 4]>,
    common: ScalarType,
    result: ScalarType,
    /// Whether operands lose the digits that a narrow common float does not have.
    rounds: bool,
}

impl<'a> Pointwise<'a> {
    /// The result has the dtype that `inputs` promote to.
    pub fn new<const N: usize>(function: Function, inputs: [Input<'a>; N]) -> Result<Self> {
        let common = Input::promote(&inputs)?;
        Ok(Self {
            function,
            inputs: inputs.into_iter().collect(),
            common,
            result: common,
            rounds: false,
        })
    }

    /// Adds an operand that has no say in the dtype.
    pub fn with(mut self, input: impl Into<Input<'a>>) -> Result<Self> {
        let (input, common) = (input.into(), self.common);
        let fits = input.dtype().can_cast(common)
            || (common == ScalarType::Bool && input.dtype().is_integral());
        ensure!(
            fits,
            Dtype,
            "an argument of {} does not go with tensors of {common}",
            input.dtype()
        );
        self.inputs.push(input);
        Ok(self)
    }

    /// Computes in `dtype`, which the result has too.
    pub fn in_dtype(self, dtype: ScalarType) -> Result<Self> {
        Ok(Self { common: dtype, result: dtype, ..self })
    }

    /// Takes integers as floats.
    pub fn floating(self) -> Result<Self> {
        if self.common.can_cast(ScalarType::Long) {
            self.in_dtype(ScalarType::Float)
        } else {
            Ok(self)
        }
    }

    pub fn giving(self, result: ScalarType) -> Result<Self> {
        Ok(Self { result, rounds: true, ..self })
    }

    /// The result is `Bool`.
    pub fn truth(self) -> Result<Self> {
        let common = if self.common == ScalarType::ComplexHalf {
            ScalarType::ComplexFloat
        } else {
            self.common
        };
        Self { common, ..self }.giving(ScalarType::Bool)
    }

    /// The result of complex operands is real.
    pub fn real(self) -> Result<Self> {
        Ok(Self { result: real_dtype(self.common), ..self })
    }

    pub fn not_for_bool(self) -> Result<Self> {
        ensure!(self.common != ScalarType::Bool, Dtype, "it is not defined for bool");
        Ok(self)
    }

    pub fn not_for_complex(self) -> Result<Self> {
        ensure!(!self.common.is_complex(), Dtype, "it is not defined for {}", self.common);
        Ok(self)
    }

    pub fn common(&self) -> ScalarType {
        self.common
    }

    /// The function, its operands with their numbers rounded, and the dtype of its result. It is
    /// `None` unless it computes in `f32` on the tensors as they are.
    pub fn in_floats(&self) -> Option<(Function, Vec<Input<'a>>, ScalarType)> {
        let lane = self.lane().ok().filter(|&it| it == ScalarType::Float)?;
        let is_plain = self
            .inputs
            .iter()
            .filter_map(|it| it.tensor())
            .all(|it| self.rounding(lane, it.dtype()).is_none());
        is_plain.then(|| {
            (
                self.function,
                self.inputs.iter().map(|&it| self.rounded(lane, it)).collect(),
                self.result,
            )
        })
    }

    fn lane(&self) -> Result<ScalarType> {
        let lane = lane_of(self.common)?;
        let is_defined = aten_cpu::pointwise::is_defined(self.function, lane);
        ensure!(is_defined, Dtype, "it is not defined for {}", self.common);
        Ok(lane)
    }

    /// The dtype that an operand of `dtype` must pass through on its way to `lane`, if any.
    fn rounding(&self, lane: ScalarType, dtype: ScalarType) -> Option<ScalarType> {
        let is_narrow = self.common != lane && (self.rounds || lane == ScalarType::Long);
        (is_narrow && dtype != self.common && dtype != ScalarType::Bool).then_some(self.common)
    }

    fn rounded(&self, lane: ScalarType, input: Input<'a>) -> Input<'a> {
        match (input, self.rounding(lane, input.dtype())) {
            (Input::Number(number), Some(dtype)) => Input::Number(aten_cpu::rounded(number, dtype)),
            _ => input,
        }
    }

    fn with_program<R>(
        &self,
        run: impl FnOnce(&Program<'_>, &[&Tensor]) -> Result<R>,
    ) -> Result<R> {
        let (lane, mut steps) = (self.lane()?, [Step::Apply(self.function, [0, 1, 2, 3]); 5]);
        let (mut tensors, mut casts) = (SmallVec::<[&Tensor; 4]>::new(), Vec::new());
        for (step, &input) in steps.iter_mut().zip(&self.inputs) {
            *step = match self.rounded(lane, input) {
                Input::Number(number) => Step::Number(number),
                Input::Tensor(tensor) => {
                    if let Some(dtype) = self.rounding(lane, tensor.dtype()) {
                        casts.push((tensors.len(), tensor.to_dtype(dtype)?));
                    }
                    tensors.push(tensor);
                    Step::Source
                }
            };
        }
        let mut tensors: SmallVec<[&Tensor; 4]> = SmallVec::from_slice(&tensors);
        casts.iter().for_each(|(place, cast)| tensors[*place] = cast);
        run(&Program { steps: &steps[..=self.inputs.len()], lane, result: self.result }, &tensors)
    }

    /// Runs it into a new tensor.
    pub fn run(&self) -> Result<Tensor> {
        self.with_program(|program, tensors| program.run(tensors))
    }

    /// Runs it into `dst`, as if the operands were read first.
    pub fn run_into(&self, dst: &TensorImpl) -> Result<()> {
        self.with_program(|program, tensors| program.run_into(dst, tensors))
    }
}
