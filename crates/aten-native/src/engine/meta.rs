//! The engine of the meta device.

use aten_cpu::copy::FillValue;
use aten_geometry::plan::{CopyPlan, IndexPlan, SegmentPlan};
use c10_core::{Result, bail};

use super::contract::Engine;
use crate::access::Operand;

/// The device whose tensors have no data, so that there is nothing to do.
pub(super) struct Meta;

impl Engine for Meta {
    unsafe fn copy(&self, _: &CopyPlan, _: Operand<'_>, _: Operand<'_>) -> Result<()> {
        Ok(())
    }

    unsafe fn fill(&self, _: &CopyPlan, _: Operand<'_>, _: &FillValue) -> Result<()> {
        Ok(())
    }

    unsafe fn copy_segments(
        &self,
        _: &SegmentPlan,
        _: Operand<'_>,
        _: &[Operand<'_>],
        _: &FillValue,
    ) -> Result<()> {
        Ok(())
    }

    unsafe fn copy_indexed(
        &self,
        _: &IndexPlan,
        _: Operand<'_>,
        _: Operand<'_>,
        _: Operand<'_>,
    ) -> Result<()> {
        Ok(())
    }

    unsafe fn equal(&self, _: &CopyPlan, _: Operand<'_>, _: Operand<'_>) -> Result<bool> {
        bail!(Device, "meta tensors have no values to compare")
    }
}
