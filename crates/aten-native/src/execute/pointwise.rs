//! A pointwise function with its operands: type promotion, broadcasting, overlap and the call.

use std::borrow::Cow;

use aten_cpu::Function;
use aten_cpu::copy::FillValue;
use aten_cpu::copy::raw::{Dst, Src};
use aten_geometry::overlap::{self, Overlap, Status, check_writable};
use aten_geometry::plan::LoopPlan;
use aten_geometry::{pointwise, view};
use c10_core::{
    Device, OperatorLeases, Promotion, Result, Scalar, ScalarType, Strided, SymInt, TensorImpl, ensure,
};
use smallvec::SmallVec;

use super::{check_destination, device_of_all, lane_of};
use crate::Tensor;
use crate::access::{Operand, operand};
use crate::engine::{self, allocate, allocate_sym, produce};
use crate::kernels::{lazy, transfer};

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
                Self::Tensor(tensor) => promotion.add_tensor(tensor.dtype(), tensor.dim() as usize)?,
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

/// An operand on the CPU, whose bytes are its values.
enum Staged<'a> {
    Tensor(Cow<'a, TensorImpl>),
    Number(FillValue, ScalarType),
}

impl<'a> Pointwise<'a> {
    /// The result has the dtype that `inputs` promote to.
    pub fn new<const N: usize>(function: Function, inputs: [Input<'a>; N]) -> Result<Self> {
        let common = Input::promote(&inputs)?;
        Ok(Self { function, inputs: inputs.into_iter().collect(), common, result: common, rounds: false })
    }

    /// Adds an operand that has no say in the dtype.
    pub fn with(mut self, input: impl Into<Input<'a>>) -> Result<Self> {
        let (input, common) = (input.into(), self.common);
        let fits = input.dtype().can_cast(common) || (common == ScalarType::Bool && input.dtype().is_integral());
        ensure!(fits, Dtype, "an argument of {} does not go with tensors of {common}", input.dtype());
        self.inputs.push(input);
        Ok(self)
    }

    /// Computes in `dtype`, which the result has too.
    pub fn in_dtype(self, dtype: ScalarType) -> Result<Self> {
        Ok(Self { common: dtype, result: dtype, ..self })
    }

    /// Takes integers as floats.
    pub fn floating(self) -> Result<Self> {
        if self.common.can_cast(ScalarType::Long) { self.in_dtype(ScalarType::Float) } else { Ok(self) }
    }

    pub fn giving(self, result: ScalarType) -> Result<Self> {
        Ok(Self { result, rounds: true, ..self })
    }

    /// The result is `Bool`.
    pub fn truth(self) -> Result<Self> {
        self.giving(ScalarType::Bool)
    }

    /// The result of complex operands is real.
    pub fn real(self) -> Result<Self> {
        Ok(Self { result: real_dtype(self.common), ..self })
    }

    pub fn not_for_bool(self) -> Result<Self> {
        ensure!(self.common != ScalarType::Bool, Dtype, "it is not defined for bool");
        Ok(self)
    }

    pub fn common(&self) -> ScalarType {
        self.common
    }

    fn tensors(&self) -> impl Iterator<Item = &'a Tensor> + Clone {
        self.inputs.iter().filter_map(|input| input.tensor())
    }

    fn lane(&self) -> Result<ScalarType> {
        let lane = lane_of(self.common)?;
        let is_defined = aten_cpu::pointwise::is_defined(self.function, lane);
        ensure!(is_defined, Dtype, "it is not defined for {}", self.common);
        Ok(lane)
    }

    fn layout(&self) -> Result<Strided> {
        let layouts = self.tensors().map(|tensor| tensor.as_impl().strided());
        pointwise::layout(&layouts.collect::<Result<SmallVec<[_; 4]>>>()?)
    }

    /// Runs it into a new tensor.
    pub fn run(&self) -> Result<Tensor> {
        let (lane, device) = (self.lane()?, device_of_all(self.tensors())?);
        if self.tensors().any(|tensor| tensor.as_impl().is_symbolic()) {
            let broadcast = |sizes: Vec<SymInt>, tensor: &Tensor| {
                Ok(view::broadcast_sizes(&sizes, &tensor.sym_sizes()?)?.to_vec())
            };
            let sizes: Result<_> = self.tensors().try_fold(Vec::new(), broadcast);
            return allocate_sym(Strided::contiguous(&sizes?)?, self.result, device)?.try_into();
        }
        let layout = self.layout()?;
        if device.is_meta() {
            return allocate(layout, self.result, device)?.try_into();
        }
        let staged = self.staged(lane)?;
        // SAFETY: the layout is dense, in a new storage, and the plan visits each of its elements.
        let result = unsafe {
            produce(engine::on(Device::CPU), (layout, self.result, Device::CPU), |to, layout| {
                self.write(lane, (to, layout), &staged)
            })
        }?;
        match device.is_cpu() {
            true => result.try_into(),
            false => transfer::copied(&result, result.strided()?.clone(), self.result, device)?.try_into(),
        }
    }

    /// Runs it into `dst`, as if the operands were read first.
    pub fn run_into(&self, dst: &TensorImpl) -> Result<()> {
        let (lane, to, layout) = (self.lane()?, operand(dst)?, dst.strided()?);
        check_destination(dst, self.layout()?.sizes(), self.result)?;
        check_writable(layout)?;
        let device = device_of_all(self.tensors())?;
        // A narrow result is rounded before it is widened.
        if !(device.is_cpu() && to.device().is_cpu()) || (to.dtype != self.result && self.result != lane) {
            return transfer::copy_into(dst, self.run()?.as_impl());
        }
        let mut staged = self.staged(lane)?;
        for input in &mut staged {
            let Staged::Tensor(tensor) = input else { continue };
            let (from, own) = (operand(tensor)?, tensor.strided()?);
            if !to.meets(&from) || (to.dtype == from.dtype && own == layout) {
                continue;
            }
            let (dst_item, src_item) = (to.dtype.item_size(), from.dtype.item_size());
            ensure!(
                overlap::status(layout, dst_item, own, src_item) != Status::Partial,
                Overlap,
                "an operand ({own:?}) partly overlaps the destination ({layout:?}); use its `deep_clone`"
            );
            if overlap::share_memory(layout, dst_item, own, src_item) != Overlap::No {
                *tensor = Cow::Owned(transfer::packed_copy(tensor, from.dtype, Device::CPU)?);
            }
        }
        // SAFETY: `dst` does not overlap itself, and each source is apart from it or is just it.
        unsafe { self.write(lane, (to, layout), &staged) }
    }

    fn staged(&self, lane: ScalarType) -> Result<SmallVec<[Staged<'a>; 4]>> {
        let rounds = self.common != lane && (self.rounds || lane == ScalarType::Long);
        let stage = |input: &Input<'a>| match *input {
            Input::Number(number) => {
                let dtype = if rounds { self.common } else { lane };
                Ok(Staged::Number(FillValue::new(number, dtype)?, dtype))
            }
            Input::Tensor(tensor) => {
                let keeps = !rounds || tensor.dtype() == ScalarType::Bool;
                let dtype = if keeps { tensor.dtype() } else { self.common };
                let values = lazy::resolved(tensor.as_impl())?;
                Ok(Staged::Tensor(match dtype == tensor.dtype() && values.storage()?.device().is_cpu() {
                    true => values,
                    false => Cow::Owned(transfer::packed_copy(&values, dtype, Device::CPU)?),
                }))
            }
        };
        self.inputs.iter().map(stage).collect()
    }

    /// # Safety
    /// The destination is on the CPU, and its region spans its layout, which does not overlap itself.
    /// A source shares no memory with it, or has its very positions and dtype.
    unsafe fn write(&self, lane: ScalarType, (to, layout): (Operand<'_>, &Strided), staged: &[Staged<'_>]) -> Result<()> {
        let number = Strided::contiguous(&[])?;
        let (mut accesses, mut layouts) = (SmallVec::<[_; 5]>::new(), SmallVec::<[_; 4]>::new());
        accesses.push(to.to_write());
        for input in staged {
            let Staged::Tensor(tensor) = input else {
                layouts.push(&number);
                continue;
            };
            accesses.push(operand(tensor)?.to_read());
            layouts.push(tensor.strided()?);
        }
        let plan = LoopPlan::new(layout, &layouts)?;
        // SAFETY: the kernel takes no lease and runs no code of the user's.
        let leases = unsafe { OperatorLeases::acquire(&accesses) }?;
        let source = |input: &Staged<'_>| match input {
            Staged::Number(value, dtype) => Ok(Src::new(value.bytes().as_ptr(), *dtype)),
            Staged::Tensor(tensor) => operand(tensor).map(|it| Src::new(leases.base(it.region.storage()), it.dtype)),
        };
        let sources = staged.iter().map(source).collect::<Result<SmallVec<[_; 4]>>>()?;
        let dst = Dst::new(leases.base(to.region.storage()), to.dtype);
        // SAFETY: the leases have checked the regions, in which the plan stays, and the caller the overlap.
        unsafe { aten_cpu::pointwise::run(self.function, lane, &plan, dst, &sources) }
    }
}
