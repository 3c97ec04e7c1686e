//! What a device must be able to do, so that every operator can be written once.

#[cfg(feature = "cuda")]
mod cuda;
mod foreign;
mod host;

use aten_cpu::copy::FillValue;
use aten_geometry::plan::{CopyPlan, IndexPlan, SegmentPlan};
use c10_core::{
    Allocator, Device, DeviceType, Region, Result, ScalarType, allocator_for, bail, ensure,
};

/// The part of a storage that a plan reads or writes. Plans count from the storage's start.
#[derive(Clone, Debug)]
pub(crate) struct Operand<'a> {
    pub region: Region<'a>,
    pub dtype: ScalarType,
}

impl Operand<'_> {
    #[inline]
    pub fn device(&self) -> Device {
        self.region.storage().device()
    }

    /// Whether the two ranges of bytes intersect.
    #[inline]
    pub fn meets(&self, other: &Operand<'_>) -> bool {
        let (a, b) = (self.region.bytes(), other.region.bytes());
        self.region.storage().is_alias_of(other.region.storage())
            && a.start.max(b.start) < a.end.min(b.end)
    }
}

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

    /// Where [`copy_indexed`](Self::copy_indexed) wants the indices for data on `device`.
    fn index_device(&self, device: Device) -> Device {
        device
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

    /// `indices` is a whole storage of `i64`, one for each step, that nobody else has. The engine
    /// checks their range before it writes anything.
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

/// The engine of a device.
#[inline]
pub(crate) fn on(device: Device) -> &'static dyn Engine {
    match device.device_type() {
        DeviceType::Cpu => &host::Host,
        DeviceType::Meta => &Meta,
        #[cfg(feature = "cuda")]
        DeviceType::Cuda => &cuda::Cuda,
        _ => &foreign::Foreign,
    }
}

/// The default allocator of a device. CUDA's is set when its first device starts.
#[inline]
pub(crate) fn allocator(device: Device) -> Result<&'static dyn Allocator> {
    if device.is_cuda() {
        #[cfg(feature = "cuda")]
        thc_cuda::check_device(device)?;
        #[cfg(not(feature = "cuda"))]
        return allocator_for(DeviceType::Cuda).or_else(|_| {
            bail!(Device, "`{device}` is not available; build aten-native with its `cuda` feature")
        });
    }
    allocator_for(device.device_type())
}

/// The engine that copies from one device to another.
#[inline]
pub(crate) fn between(dst: Device, src: Device) -> Result<&'static dyn Engine> {
    if dst.is_meta() || src.is_cpu() || dst.device_type() == src.device_type() {
        return Ok(on(dst));
    }
    ensure!(!src.is_meta(), Device, "a meta tensor has no data to copy to `{dst}`");
    ensure!(
        dst.is_cpu(),
        Device,
        "there is no direct copy from `{src}` to `{dst}`; go through the CPU"
    );
    Ok(on(src))
}

/// The device whose tensors have no data, so that there is nothing to do.
struct Meta;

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
