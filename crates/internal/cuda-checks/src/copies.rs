//! The `copy.*` workloads, beside a device-to-device copy.

use std::fmt::Write;

use aten_native::{Device, Result, Tensor, cuda};
use bench::CopyCase;

use crate::{GPU, Outcome, time, time_of_copy};

const WORKLOADS: &str = "contiguous transpose_4096 transpose_4000x3001 transpose_512 transpose_f16 \
    nchw_to_nhwc nhwc_to_nchw hwc_to_chw_u8 heads rank6 step2 broadcast_row cast_f32_bf16 \
    cast_f32_f16 cast_bf16_f32 fused_chw_u8_f32 fused_transpose_bf16";

fn driver_allocations() -> Result<u64> {
    Ok(cuda::memory_stats(GPU)?.driver_allocations + cuda::pinned_memory_stats().driver_allocations)
}

/// Checks each result against the CPU's. It gives a line of JSON for each, with its layout and time.
pub fn run() -> Outcome<String> {
    println!("{:<22} {:>11} {:>11} {:>9}", "copy.", "ours, us", "memcpy, us", "of memcpy");
    let (mut record, mut warm_allocations) = (String::new(), 0);
    for name in WORKLOADS.split(' ') {
        let case = CopyCase::named(&format!("copy.{name}")).ok_or("unknown workload")?;
        let (src, to) = (case.source(GPU)?, case.to.dtype());
        let dst = Tensor::zeros(src.sizes()?, to, GPU)?;
        dst.copy_(&src)?;
        if !dst.to_device(Device::CPU)?.equal(&case.source(Device::CPU)?.to_dtype(to)?)? {
            return Err(format!("copy.{name} differs from the CPU's result").into());
        }
        let ours = time(|| dst.copy_(&src))?;

        let memcpy = time_of_copy(src.storage()?.nbytes() + dst.storage()?.nbytes())?;
        println!("{name:<22} {ours:>11.1} {memcpy:>11.1} {:>8.0}%", 100.0 * memcpy / ours);

        dst.empty_like()?;
        let before = driver_allocations()?;
        (0..3).try_for_each(|_| dst.empty_like().map(drop))?;
        warm_allocations += driver_allocations()? - before;

        let (from, sizes, strides) = (src.dtype(), src.sizes()?, src.strides()?);
        let layout = format!(
            r#""from": "{from}", "to": "{to}", "sizes": {sizes:?}, "strides": {strides:?}"#
        );
        writeln!(record, r#"{{"name": "{name}", {layout}, "microseconds": {ours}}}"#)?;
    }
    println!("driver allocations with a warm cache: {warm_allocations}");
    if warm_allocations == 0 { Ok(record) } else { Err("the cache was not used".into()) }
}
