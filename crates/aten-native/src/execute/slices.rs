//! Gives a kernel its operands as slices of one type, and makes a tensor of what it writes.

use std::borrow::Cow;
use std::mem::MaybeUninit;

use aten_cpu::Fresh;
use bytemuck::Pod;
use c10_core::{
    Device, Element, ErrorKind, Footprint, OperatorLeases, Result, ScalarType, Strided, TensorImpl,
};
use smallvec::SmallVec;

use super::{Source, device_of_all};
use crate::Tensor;
use crate::access::{Operand, dtype_of};
use crate::engine::{self, allocate, produce};
use crate::kernels::transfer;

/// Evaluates `$body` with `$T` as the type that `$dtype` computes in, if that is of the kind named.
macro_rules! with_lane {
    (real, $($rest:tt)+) => { $crate::execute::with_lane!([Float f32, Double f64] $($rest)+) };
    (ordered, $($rest:tt)+) => { $crate::execute::with_lane!([Float f32, Double f64, Long i64] $($rest)+) };
    (any, $($rest:tt)+) => {
        $crate::execute::with_lane!([Float f32, Double f64, Long i64, ComplexDouble $crate::Complex64] $($rest)+)
    };
    ([$($name:ident $type:ty),+] $dtype:expr, |$T:ident| $body:expr) => {
        match $crate::execute::lane_of($dtype)? {
            $($crate::ScalarType::$name => {
                type $T = $type;
                $body
            })+
            _ => c10_core::bail!(Dtype, "it is not defined for {}", $dtype),
        }
    };
}
pub(crate) use with_lane;

/// The leased operands, in the order of their sources.
pub(crate) struct Slices<'a>(SmallVec<[(&'a [u8], Option<&'a Strided>); 4]>);

impl<'a> Slices<'a> {
    /// From its first element to its last.
    pub fn get<T: Pod>(&self, source: usize) -> &'a [T] {
        let bytes = self.0[source].0;
        if bytes.is_empty() { &[] } else { bytemuck::cast_slice(bytes) }
    }

    pub fn layout(&self, source: usize) -> Option<&'a Strided> {
        self.0[source].1
    }
}

/// A row-major tensor of `sizes` and `dtype`, from what `kernel` writes. That runs under the
/// leases, so it calls no operator, and it does not run for an empty result.
pub(crate) fn compute<U: Element + Pod>(
    sources: &[Source<'_>],
    (sizes, dtype): (&[i64], ScalarType),
    mut kernel: impl FnMut(&Slices<'_>, &mut Fresh<'_, U>) -> Result<()>,
) -> Result<Tensor> {
    let mut fill = |slices: &Slices<'_>, first: *mut u8, len: usize| {
        // SAFETY: `run` gives `len` aligned places for a `U`, which nobody else has.
        let mut out = Fresh::new(unsafe {
            std::slice::from_raw_parts_mut(first.cast::<MaybeUninit<U>>(), len)
        });
        kernel(slices, &mut out).map(|()| _ = out.finish())
    };
    // SAFETY: `finish` has initialised all that `fill` is given, if it succeeds.
    unsafe { run(sources, (sizes, dtype), U::DTYPE, &mut fill) }?.try_into()
}

fn without_gaps(tensor: &TensorImpl) -> Result<Cow<'_, TensorImpl>> {
    if !tensor.strided()?.has_gaps() {
        return Ok(Cow::Borrowed(tensor));
    }
    transfer::packed_copy(tensor, dtype_of(tensor)?, Device::CPU).map(Cow::Owned)
}

/// # Safety
/// If `fill` succeeds, it has written each element of `lane` that it was given.
unsafe fn run(
    sources: &[Source<'_>],
    (sizes, dtype): (&[i64], ScalarType),
    lane: ScalarType,
    fill: &mut dyn FnMut(&Slices<'_>, *mut u8, usize) -> Result<()>,
) -> Result<TensorImpl> {
    let device = device_of_all(sources.iter().filter_map(|it| it.tensor))?;
    let layout = Strided::contiguous(sizes)?;
    if device.is_meta() || layout.numel() == 0 {
        return allocate(layout, dtype, device);
    }
    let staged = sources.iter().map(|it| it.staged(Device::CPU));
    let staged: SmallVec<[_; 4]> = staged.collect::<Result<_>>()?;
    let mut write_from = |staged: &[Option<Cow<'_, TensorImpl>>], to: &Operand<'_>, len: usize| {
        let mut accesses: SmallVec<[_; 5]> = smallvec::smallvec![to.to_write()];
        for tensor in staged.iter().flatten() {
            accesses.push(tensor.region()?.shared());
        }
        // SAFETY: the kernels of `aten_cpu` take no lease and run no code of the user's.
        let leases = unsafe { OperatorLeases::acquire(&accesses) }?;
        let mut slices = Slices(SmallVec::new());
        for tensor in staged {
            let Some(tensor) = tensor else {
                slices.0.push((&[], None));
                continue;
            };
            let region = tensor.region()?;
            let (base, bytes) = (leases.base(region.storage()), region.bytes());
            let data = match bytes.is_empty() {
                true => &[],
                // SAFETY: the lease has checked these bytes, and keeps writers away from them.
                false => unsafe { std::slice::from_raw_parts(base.add(bytes.start), bytes.len()) },
            };
            // The storage may have been replaced since it was staged.
            let is_aligned =
                data.is_empty() || data.as_ptr().addr() % tensor.dtype().item_size().min(8) == 0;
            c10_core::ensure!(is_aligned, Misaligned, "an operand's memory is not aligned");
            slices.0.push((data, Some(tensor.strided()?)));
        }
        let first = leases.base(to.region.storage());
        c10_core::ensure!(
            first.addr() % lane.item_size().min(8) == 0,
            Misaligned,
            "the allocator's memory is not aligned"
        );
        fill(&slices, first, len)
    };
    let write = |to: Operand<'_>, layout: &Strided| {
        let len = layout.numel() as usize;
        match write_from(&staged, &to, len) {
            // A slice has an operand's gaps too, and a guard may hold just those.
            Err(error) if error.kind() == ErrorKind::Busy => {
                let packed = staged.iter().map(|it| it.as_deref().map(without_gaps).transpose());
                write_from(&packed.collect::<Result<Vec<_>>>()?, &to, len)
            }
            outcome => outcome,
        }
    };
    // SAFETY: the caller promises that `fill` writes every element of the row-major layout.
    let result = unsafe { produce(engine::on(Device::CPU), (layout, lane, Device::CPU), write) }?;
    if (dtype, device) == (lane, Device::CPU) {
        Ok(result)
    } else {
        transfer::packed_copy(&result, dtype, device)
    }
}
