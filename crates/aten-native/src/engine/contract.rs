//! What a device must be able to do, so that every operator that moves data is written once.

use aten_cpu::copy::FillValue;
use aten_geometry::plan::{CopyPlan, IndexPlan, SegmentPlan};
use c10_core::Result;

use crate::access::Operand;

/// Runs plans on one kind of device. An engine leases the operands itself, all or none.
///
/// # Safety
/// For every method: the plan stays inside the operands' regions, and no position is both read and
/// written. Only a fill writes one twice. Each pair of dtypes passes `check_cast`. The operands are
/// on the engine's device; only `copy` may have one of them on the CPU or on a sibling device.
pub(crate) trait Engine {
    /// Whether success means that every planned position was written, so that a result need not be
    /// cleared first.
    fn is_trusted(&self) -> bool {
        true
    }

    /// Whether [`copy_indexed`](Self::copy_indexed) takes indices on the CPU, and also any on its
    /// own device that others can reach.
    fn takes_any_indices(&self) -> bool {
        false
    }

    unsafe fn copy(&self, plan: &CopyPlan, dst: Operand<'_>, src: Operand<'_>) -> Result<()>;

    unsafe fn fill(&self, plan: &CopyPlan, dst: Operand<'_>, value: &FillValue) -> Result<()>;

    unsafe fn copy_segments(
        &self,
        plan: &SegmentPlan,
        dst: Operand<'_>,
        sources: &[Operand<'_>],
        fill: &FillValue,
    ) -> Result<()>;

    /// `indices` is a whole storage of `i64`, one for each step, that nobody else has. If one is out
    /// of range, the engine fails or has a read of `dst` fail, and a scatter writes nothing.
    unsafe fn copy_indexed(
        &self,
        plan: &IndexPlan,
        dst: Operand<'_>,
        src: Operand<'_>,
        indices: Operand<'_>,
    ) -> Result<()>;

    /// `a` takes the place of the plan's destination. Both have one dtype.
    unsafe fn equal(&self, plan: &CopyPlan, a: Operand<'_>, b: Operand<'_>) -> Result<bool>;
}
