//! Between nested tensors and padded ones.

use aten_cpu::copy::FillValue;
use aten_geometry::overlap::check_writable;
use aten_nested::{NestedLayout, PadSide, plan};
use c10_core::{Result, Scalar, ScalarType, Strided, TensorImpl, bail, list};

use super::{layout_of, operand, produce_packed, readable_beside, resolved};
use crate::access::{self, device_of};
use crate::engine::{self, produce};
use crate::kernels::{factories, lazy, scalars, turn};

fn side(is_left: bool) -> PadSide {
    if is_left { PadSide::Left } else { PadSide::Right }
}

pub(crate) fn to_padded(
    tensor: &TensorImpl,
    padding: Scalar,
    is_left: bool,
    sizes: Option<&[i64]>,
) -> Result<TensorImpl> {
    let tensor = resolved(tensor)?;
    let (from, layout) = (operand(&tensor)?, layout_of(&tensor)?);
    let padded =
        sizes.map_or_else(|| Strided::contiguous(&layout.padded_sizes()), Strided::contiguous)?;
    let (plan, value) =
        (plan::pad(&padded, layout, side(is_left))?, scalars::exact_element(padding, from.dtype)?);
    let engine = engine::on(from.device());
    // SAFETY: the plan writes each element of a contiguous layout once, and reads within the span.
    unsafe {
        produce(engine, (padded, from.dtype, from.device()), |to, _| {
            engine.copy_segments(&plan, to, &[from], &value)
        })
    }
}

pub(crate) fn pad_(
    dst: &TensorImpl,
    src: &TensorImpl,
    padding: Scalar,
    is_left: bool,
) -> Result<()> {
    let (to, padded) = (access::operand(dst)?, dst.strided()?);
    let value = scalars::exact_element(padding, to.dtype)?;
    check_writable(padded)?;
    let _turn = turn::if_staged(Some(dst), [src])?;
    let src = readable_beside(src, &to)?;
    let (from, plan) = (operand(&src)?, plan::pad(padded, layout_of(&src)?, side(is_left))?);
    // SAFETY: the plan writes each element of a layout without overlap once, and the source lies
    // apart from it.
    unsafe { engine::on(to.device()).copy_segments(&plan, to, &[from], &value) }
}

pub(crate) fn mask(
    tensor: &TensorImpl,
    is_left: bool,
    sizes: Option<&[i64]>,
) -> Result<TensorImpl> {
    let (layout, device) = (layout_of(tensor)?, device_of(tensor)?);
    let smallest = layout.padded_sizes();
    let marks = Strided::contiguous(sizes.unwrap_or(&smallest[..smallest.len().min(2)]))?;
    let plan = plan::mask(&marks, layout, side(is_left))?;
    let truth = factories::full(&[], true.into(), ScalarType::Bool, device)?;
    let (engine, from) = (engine::on(device), access::operand(&truth)?);
    // SAFETY: the plan writes each element of a contiguous layout once, and reads position 0 only.
    unsafe {
        produce(engine, (marks, ScalarType::Bool, device), |to, _| {
            engine.copy_segments(&plan, to, &[from], &FillValue::ZERO)
        })
    }
}

/// `sizes` is a matrix with a row for each entry of the first dimension of `padded`.
pub(crate) fn from_padded(padded: &TensorImpl, sizes: &[i64], is_left: bool) -> Result<TensorImpl> {
    let padded = lazy::resolved(padded)?;
    let (from, frame) = (access::operand(&padded)?, padded.strided()?);
    let layout = match frame.sizes() {
        [] => bail!(Shape, "a scalar has no dimension for the components"),
        [0, _, inner @ ..] if sizes.is_empty() => NestedLayout::from_lengths(&[], inner)?,
        [count, inner @ ..] => {
            NestedLayout::packed(*count as usize, inner.len(), list::copy_of(sizes)?)?
        }
    };
    let plan = plan::unpad(&layout, frame, side(is_left))?;
    // SAFETY: the plan writes each component, from within the padded layout that the region spans.
    unsafe { produce_packed((layout, from.dtype, from.device()), &plan, &[from]) }
}
