//! `cat` and `stack`, into a new tensor or a given one.

use std::borrow::Cow;

use aten_geometry::plan::SegmentPlan;
use aten_geometry::{output, view};
use c10_core::{Result, ScalarType, Strided, TensorImpl, ensure};

use super::lazy::resolved;
use super::transfer::{check_writable, common_device, dtype_of, operand, produce, readable_beside};
use crate::cpu::{Value, check_cast};
use crate::engine::{self, Operand};

#[derive(Clone, Copy)]
pub(crate) enum Join {
    Cat,
    Stack,
}

impl Join {
    fn result_layout(self, inputs: &[&Strided], dim: i64) -> Result<Strided> {
        match self {
            Self::Cat => output::cat(inputs, dim),
            Self::Stack => output::stack(inputs, dim),
        }
    }

    /// Copies each input to its own piece of `result`. The pieces tile it.
    fn plan(self, result: &Strided, inputs: &[&Strided], dim: i64) -> Result<SegmentPlan> {
        let mut plan = SegmentPlan::builder(inputs.len(), inputs.len())?;
        let mut add = |(source, piece): (usize, Result<Strided>)| {
            let (piece, input) = (piece?, inputs[source]);
            if input.numel() == 0 {
                return Ok(());
            }
            plan.copy(
                source,
                input.sizes(),
                (piece.strides(), piece.offset()),
                (input.strides(), input.offset()),
            )
        };
        match self {
            Self::Cat => {
                output::cat_pieces(result, inputs, dim)?.enumerate().try_for_each(&mut add)
            }
            Self::Stack => view::unbind(result, dim)?.enumerate().try_for_each(&mut add),
        }?;
        Ok(plan.finish())
    }

    pub fn into_new(self, tensors: &[TensorImpl], dim: i64) -> Result<TensorImpl> {
        let device = common_device(tensors)?;
        let dtype = tensors
            .iter()
            .try_fold(dtype_of(&tensors[0])?, |all, one| all.promote(dtype_of(one)?))?;
        let tensors = tensors.iter().map(resolved).collect::<Result<Vec<_>>>()?;
        let (layouts, sources) = inputs(&tensors, dtype)?;
        let (engine, layout) = (engine::on(device), self.result_layout(&layouts, dim)?);
        let plan = self.plan(&layout, &layouts, dim)?;
        // SAFETY: the pieces tile a dense layout in a new storage, and each region spans its input.
        unsafe {
            produce(engine, (layout, dtype, device), |to, _| {
                engine.copy_segments(&plan, to, &sources, &Value::ZERO)
            })
        }
    }

    pub fn into_given(self, out: &TensorImpl, tensors: &[TensorImpl], dim: i64) -> Result<()> {
        let device = common_device(tensors.iter().chain([out]))?;
        let (to, layout) = (operand(out)?, out.strided()?);
        let tensors = tensors
            .iter()
            .map(|tensor| readable_beside(tensor, &to))
            .collect::<Result<Vec<_>>>()?;
        let (layouts, sources) = inputs(&tensors, to.dtype)?;
        let joined = self.result_layout(&layouts, dim)?;
        let (given, needed) = (layout.sizes(), joined.sizes());
        ensure!(
            given == needed,
            Shape,
            "the destination has sizes {given:?}, and the result needs {needed:?}"
        );
        check_writable(layout)?;
        let plan = self.plan(layout, &layouts, dim)?;
        // SAFETY: the pieces tile a layout without overlap, from which the sources lie apart.
        unsafe { engine::on(device).copy_segments(&plan, to, &sources, &Value::ZERO) }
    }
}

/// The layout and the operand of each of `tensors`, which must all cast to `dtype`.
pub(crate) fn inputs<'a>(
    tensors: &'a [Cow<'_, TensorImpl>],
    dtype: ScalarType,
) -> Result<(Vec<&'a Strided>, Vec<Operand<'a>>)> {
    let input = |tensor: &'a Cow<'_, TensorImpl>| {
        let source = operand(tensor)?;
        check_cast(dtype, source.dtype)?;
        Ok((tensor.strided()?, source))
    };
    tensors.iter().map(input).collect()
}
