//! How the cost of nested operators and of live guards grows from 10⁵ components to 10⁶.
//!
//! It prints a Markdown table. Each figure is the median of several calls, on one thread. The first
//! row moves as many bytes with no operator, and so shows what the caches alone do to the ratio.
#![forbid(unsafe_code)]

use std::time::Instant;

use aten_native::{Device, NestedLayout, PadSide, Result, ScalarType, Tensor};

const WIDTH: i64 = 4;
const LONGEST: i64 = 4;
const ROUNDS: usize = 9;

/// Nanoseconds for each of `count` components. Dropping the result is part of the work.
fn time<T>(count: i64, work: impl Fn() -> Result<T>) -> Result<f64> {
    let mut samples = Vec::new();
    for _ in 0..ROUNDS {
        let start = Instant::now();
        std::hint::black_box(work()?);
        samples.push(start.elapsed().as_secs_f64() * 1e9 / count as f64);
    }
    samples.sort_by(f64::total_cmp);
    Ok(samples[ROUNDS / 2])
}

fn measure(count: i64) -> Result<Vec<(&'static str, f64)>> {
    let lengths: Vec<_> = (0..count).map(|index| 1 + index * 7 % LONGEST).collect();
    let layout = NestedLayout::from_lengths(&lengths, &[WIDTH])?;
    let batch = Tensor::nested_zeros(&layout, ScalarType::Float, Device::CPU)?;
    batch.fill_(1)?;
    let (buffer, sizes, parts) = (batch.values()?, batch.nested_sizes()?, batch.unbind(0)?);
    let (padded, transposed) = (batch.to_padded(0)?, batch.transpose(1, 2)?);
    let steps = Tensor::zeros([LONGEST * count * WIDTH], ScalarType::Float, Device::CPU)?;
    let into_time_major = || {
        let strides = [count * WIDTH, 1].repeat(count as usize);
        let offsets = (0..count).map(|index| index * WIDTH).collect();
        let layout = NestedLayout::new(2, layout.sizes().to_vec(), strides, offsets)?;
        Tensor::nested_from_buffer(&steps, &layout)?.copy_(&batch)
    };
    let epoch = || {
        let slice = |start| batch.narrow(0, start, 100)?.to_dtype(ScalarType::Half).map(drop);
        (0..count).step_by(100).try_for_each(slice)
    };
    let guards = || parts.iter().map(Tensor::write::<f32>).collect::<Result<Vec<_>>>();
    let unpad = || Tensor::nested_from_padded(&padded, &layout, PadSide::Right);
    Ok(vec![
        ("A dense copy of the values", time(count, || buffer.deep_clone())?),
        ("`nested_from_sizes`", time(count, || Tensor::nested_from_sizes(&buffer, &sizes))?),
        ("`nested`", time(count, || Tensor::nested(&parts))?),
        ("`unbind`", time(count, || batch.unbind(0))?),
        ("`transpose`", time(count, || batch.transpose(1, 2))?),
        ("`contiguous`", time(count, || transposed.contiguous())?),
        ("`cat`", time(count, || Tensor::cat(&[batch.clone(), batch.clone()], 0))?),
        ("`to_padded`", time(count, || batch.to_padded(0))?),
        ("`padding_mask`", time(count, || batch.padding_mask(PadSide::Right, None))?),
        ("`nested_from_padded`", time(count, unpad)?),
        ("`copy_` into a new time-major view", time(count, into_time_major)?),
        ("`to_dtype` of each slice of 100", time(count, epoch)?),
        ("A live write guard on each", time(count, guards)?),
    ])
}

fn main() -> Result<()> {
    aten_native::set_num_threads(1);
    let (small, large) = (measure(100_000)?, measure(1_000_000)?);
    println!("| | 10⁵, ns each | 10⁶, ns each | Growth |\n|---|---|---|---|");
    for ((name, small), (_, large)) in small.into_iter().zip(large) {
        println!("| {name} | {small:.1} | {large:.1} | {:.1} |", 10.0 * large / small);
    }
    Ok(())
}
