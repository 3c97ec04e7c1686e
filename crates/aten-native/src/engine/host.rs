//! The CPU's engine: it leases the operands and hands their addresses to [`aten_cpu`].
//!
//! The kernels run no user code and take no lease, which is what holding operator leases demands.

use aten_cpu::copy::FillValue;
use aten_cpu::copy::raw::{self, Dst, Src};
use aten_geometry::plan::{CopyPlan, IndexPlan, SegmentPlan};
use c10_core::{Access, OperatorLeases, ReadGuard, Result, list};

use super::contract::Engine;
use crate::access::Operand;

pub(super) struct Host;

impl<'a> Operand<'a> {
    #[inline]
    pub fn to_read(&self) -> Access<'a> {
        self.region.clone().shared()
    }

    #[inline]
    pub fn to_write(&self) -> Access<'a> {
        self.region.clone().exclusive()
    }

    #[inline]
    fn dst(&self, leases: &OperatorLeases<'_>) -> Dst {
        Dst::new(leases.base(self.region.storage()), self.dtype)
    }

    #[inline]
    fn src(&self, leases: &OperatorLeases<'_>) -> Src {
        Src::new(leases.base(self.region.storage()), self.dtype)
    }
}

impl Engine for Host {
    unsafe fn copy(&self, plan: &CopyPlan, dst: Operand<'_>, src: Operand<'_>) -> Result<()> {
        // SAFETY: the leases check the regions, in which the caller promises that the plan stays.
        unsafe {
            OperatorLeases::scope(&[dst.to_write(), src.to_read()], |leases| {
                raw::copy(plan, dst.dst(leases), src.src(leases));
            })
        }
    }

    unsafe fn fill(&self, plan: &CopyPlan, dst: Operand<'_>, value: &FillValue) -> Result<()> {
        // SAFETY: the plan stays in the region that the lease checks, and a fill runs no user code.
        unsafe {
            OperatorLeases::scope(&[dst.to_write()], |leases| {
                raw::fill(plan, dst.dst(leases), value)
            })
        }
    }

    unsafe fn copy_segments(
        &self,
        plan: &SegmentPlan,
        dst: Operand<'_>,
        sources: &[Operand<'_>],
        fill: &FillValue,
    ) -> Result<()> {
        let accesses = sources.iter().map(Operand::to_read).chain([dst.to_write()]);
        let accesses = list::collect(accesses.map(Ok))?;
        // SAFETY: the plan stays in the regions that the leases check, and writes nothing that it
        // reads.
        unsafe {
            let leases = OperatorLeases::acquire(&accesses)?;
            drop(accesses);
            let sources = list::collect(sources.iter().map(|source| Ok(source.src(&leases))))?;
            raw::copy_segments(plan, dst.dst(&leases), &sources, fill);
        }
        Ok(())
    }

    unsafe fn copy_indexed(
        &self,
        plan: &IndexPlan,
        dst: Operand<'_>,
        src: Operand<'_>,
        indices: Operand<'_>,
    ) -> Result<()> {
        let indices = ReadGuard::<i64>::new(indices.region)?;
        plan.check_indices(&indices)?;
        // SAFETY: the plan stays in the leased regions, and the guard keeps the indices as they
        // were checked.
        unsafe {
            let leases = OperatorLeases::acquire(&[dst.to_write(), src.to_read()])?;
            raw::copy_indexed(plan, dst.dst(&leases), src.src(&leases), &indices);
        }
        Ok(())
    }

    unsafe fn equal(&self, plan: &CopyPlan, a: Operand<'_>, b: Operand<'_>) -> Result<bool> {
        // SAFETY: the plan stays in the regions that the leases check, and both have one dtype.
        unsafe {
            let leases = OperatorLeases::acquire(&[a.to_read(), b.to_read()])?;
            Ok(raw::equal(plan, a.src(&leases), b.src(&leases)))
        }
    }
}
