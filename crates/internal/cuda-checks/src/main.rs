//! Times the `copy.*` workloads on a CUDA device, beside a device-to-device copy.
//!
//! `cuda-bench [FILE]` checks each result against the CPU's and prints a table. It writes the
//! layouts and times to FILE, from which `torch_peer.py` times the same copies in PyTorch.
#![forbid(unsafe_code)]

use std::error::Error;
use std::fmt::Write;
use std::time::Instant;

use aten_native::cuda::{self, Stream};
use aten_native::{Device, Result, ScalarType, Tensor};
use bench::CopyCase;

const GPU: Device = Device::cuda(0);
const WORKLOADS: &str = "contiguous transpose_4096 transpose_4000x3001 transpose_512 transpose_f16 \
    nchw_to_nhwc nhwc_to_nchw hwc_to_chw_u8 heads rank6 step2 broadcast_row cast_f32_bf16 \
    cast_f32_f16 cast_bf16_f32 fused_chw_u8_f32 fused_transpose_bf16";

/// Microseconds for one call, from batches that are long beside the wait at their end.
fn time(call: impl Fn() -> Result<()>) -> Result<f64> {
    let stream = Stream::current(GPU)?;
    let batch = |calls: u32| {
        let start = Instant::now();
        (0..calls).try_for_each(|_| call())?;
        stream.synchronize()?;
        Result::<_>::Ok(start.elapsed().as_secs_f64() * 1e6 / f64::from(calls))
    };
    stream.synchronize()?;
    let first = batch(1)?;
    let calls = (10e3 / first).clamp(1.0, 500.0) as u32;
    let batches = (150e3 / first).clamp(1.0, 15.0) as usize;
    let mut samples = (0..batches).map(|_| batch(calls)).collect::<Result<Vec<_>>>()?;
    samples.sort_by(f64::total_cmp);
    Ok(samples[samples.len() / 2])
}

fn driver_allocations() -> Result<u64> {
    Ok(cuda::memory_stats(GPU)?.driver_allocations + cuda::pinned_memory_stats().driver_allocations)
}

fn main() -> Result<(), Box<dyn Error>> {
    println!("device: {}", cuda::device_name(GPU)?);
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

        let bytes = (src.storage()?.nbytes() + dst.storage()?.nbytes()) as i64 / 2;
        let plain = || Tensor::zeros([bytes], ScalarType::Byte, GPU);
        let (a, b) = (plain()?, plain()?);
        let memcpy = time(|| a.copy_(&b))?;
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
    if let Some(path) = std::env::args_os().nth(1) {
        std::fs::write(path, record)?;
    }
    if warm_allocations == 0 { Ok(()) } else { Err("the cache was not used".into()) }
}
