//! A new copy of the bytes that a tensor stores.

use aten_cpu::copy::check_cast;
use aten_geometry::plan::CopyPlan;
use c10_core::{Device, Result, ScalarType, Strided, TensorImpl, ensure};

use crate::access::operand;
use crate::engine::{self, produce};

/// `src` has no lazy bit. `layout` has the sizes of `src`, and is dense at offset 0.
#[inline]
pub(crate) fn copy_of(
    src: &TensorImpl,
    layout: Strided,
    dtype: ScalarType,
    device: Device,
) -> Result<TensorImpl> {
    let from = operand(src)?;
    check_cast(dtype, from.dtype)?;
    let (engine, plan) =
        (engine::between(device, from.device())?, CopyPlan::new(&layout, src.strided()?)?);
    ensure!(
        plan.has_distinct_writes()
            && plan.dst_extent() == plan.numel()
            && plan.numel() == layout.numel(),
        Shape,
        "a result cannot have gaps or overlap, as {layout:?} does"
    );
    // SAFETY: the plan pairs the two layouts, and writes each position of the new storage once.
    unsafe { produce(engine, (layout, dtype, device), |to, _| engine.copy(&plan, to, from)) }
}
