//! Times the library on a CUDA device, beside the hardware's limits, and prints tables.
//!
//! - `cuda-bench copies FILE` and `cuda-bench operators FILE` also write their cases and times to
//!   FILE, from which `torch_peer.py` times the same in PyTorch.
//! - `cuda-bench program FILE` prints the microseconds of a run of an archive on its samples.

mod copies;
mod operators;

use std::time::Instant;

use aten_export::{LoadOptions, Profile};
use aten_native::cuda::{self, Stream};
use aten_native::{Device, Result, ScalarType, Tensor};

type Outcome<T> = Result<T, Box<dyn std::error::Error>>;

const GPU: Device = Device::cuda(0);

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

/// The time of the driver's own copy that reads and writes so many bytes together.
fn time_of_copy(bytes: usize) -> Result<f64> {
    let plain = || Tensor::zeros([bytes as i64 / 2], ScalarType::Byte, GPU);
    let (a, b) = (plain()?, plain()?);
    time(|| a.copy_(&b))
}

fn time_program(path: &str) -> Outcome<f64> {
    let (program, mut profile) = (LoadOptions::new().device(GPU).load(path)?, Profile::default());
    let samples =
        program.sample_inputs()?.into_iter().map(|(name, it)| Ok((name, it.to_device(GPU)?)));
    let inputs = samples.collect::<Result<Vec<_>>>()?;
    program.profile(&mut profile, inputs.clone())?;
    if profile.nodes_on_host().next().is_some() {
        return Err(format!("it needs the host:\n{profile}").into());
    }
    let run = || program.run(inputs.clone()).map(drop);
    // The second run is recorded, and the later ones are replayed.
    run().and_then(|()| run())?;
    Ok(time(run)?)
}

fn main() -> Outcome<()> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [job, path] = &arguments[..] else { return Err("give a job and a file".into()) };
    if job == "program" {
        return time_program(path).map(|it| println!("{it}"));
    }
    println!("device: {}", cuda::device_name(GPU)?);
    let record = match job.as_str() {
        "copies" => copies::run()?,
        "operators" => operators::run()?,
        _ => return Err("the jobs are `copies`, `operators` and `program`".into()),
    };
    Ok(std::fs::write(path, record)?)
}
