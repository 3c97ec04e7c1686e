//! `cat` and `stack`, into a new tensor or a given one.

use std::borrow::Cow;

use aten_cpu::copy::{FillValue, check_cast};
use aten_geometry::overlap::check_writable;
use aten_geometry::plan::SegmentPlan;
use aten_geometry::{output, view};
use c10_core::{Int, Result, ScalarType, Strided, TensorImpl, ensure, list};

use super::lazy::resolved;
use super::transfer::readable_beside;
use super::turn;
use crate::access::{Operand, common_device, dtype_of, operand};
use crate::engine::{self, allocate_sym, produce};

#[derive(Clone, Copy)]
pub(crate) enum Join {
    Cat,
    Stack,
}

impl Join {
    fn result_layout<I: Int>(self, inputs: &[&Strided<I>], dim: i64) -> Result<Strided<I>> {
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
        if tensors.iter().any(TensorImpl::is_symbolic) {
            let layouts = list::collect(tensors.iter().map(TensorImpl::sym_strided))?;
            let layout = self.result_layout(&list::collect(layouts.iter().map(Ok))?, dim)?;
            return allocate_sym(layout, dtype, device);
        }
        let _turn = turn::if_staged(None, tensors)?;
        let tensors = Inputs::new(tensors, resolved)?;
        let (layouts, sources) = tensors.cast_to(dtype)?;
        let (engine, layout) = (engine::on(device), self.result_layout(&layouts, dim)?);
        let plan = self.plan(&layout, &layouts, dim)?;
        // SAFETY: the pieces tile a dense layout in a new storage, and each region spans its input.
        unsafe {
            produce(engine, (layout, dtype, device), |to, _| {
                engine.copy_segments(&plan, to, &sources, &FillValue::ZERO)
            })
        }
    }

    pub fn into_given(self, out: &TensorImpl, tensors: &[TensorImpl], dim: i64) -> Result<()> {
        let device = common_device(tensors.iter().chain([out]))?;
        let (to, layout) = (operand(out)?, out.strided()?);
        let _turn = turn::if_staged(Some(out), tensors)?;
        let tensors = Inputs::new(tensors, |tensor| readable_beside(tensor, &to))?;
        let (layouts, sources) = tensors.cast_to(to.dtype)?;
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
        unsafe { engine::on(device).copy_segments(&plan, to, &sources, &FillValue::ZERO) }
    }
}

/// The tensors to join, and the copies that stand in for some of them.
pub(crate) struct Inputs<'a> {
    given: &'a [TensorImpl],
    /// By rising place.
    copies: Vec<(usize, TensorImpl)>,
}

impl<'a> Inputs<'a> {
    pub fn new(
        given: &'a [TensorImpl],
        prepare: impl Fn(&'a TensorImpl) -> Result<Cow<'a, TensorImpl>>,
    ) -> Result<Self> {
        let mut copies = Vec::new();
        for (place, tensor) in given.iter().enumerate() {
            if let Cow::Owned(copy) = prepare(tensor)? {
                list::push(&mut copies, (place, copy))?;
            }
        }
        Ok(Self { given, copies })
    }

    /// The layout and the operand of each. They must all cast to `dtype`.
    pub fn cast_to(&self, dtype: ScalarType) -> Result<(Vec<&Strided>, Vec<Operand<'_>>)> {
        let (count, mut copies) = (self.given.len(), self.copies.iter().peekable());
        let (mut layouts, mut sources) = (list::with_capacity(count)?, list::with_capacity(count)?);
        for (place, given) in self.given.iter().enumerate() {
            let tensor = copies.next_if(|(of, _)| *of == place).map_or(given, |(_, copy)| copy);
            let source = operand(tensor)?;
            check_cast(dtype, source.dtype)?;
            layouts.push(tensor.strided()?);
            sources.push(source);
        }
        Ok((layouts, sources))
    }
}
