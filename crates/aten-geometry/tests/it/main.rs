//! Tests through the public API.

mod extremes;
mod overlap;
mod symbolic;
mod tensor_geometry;
mod views;

use aten_geometry::Strided;
use proptest::test_runner::{Config, RngSeed};

fn seeded(cases: u32) -> Config {
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::with_cases(cases) }
}

fn strided(sizes: &[i64], strides: &[i64], offset: i64) -> Strided {
    Strided::new(sizes, strides, offset).unwrap()
}

/// The position of every element, in row-major order of the indices.
fn positions(layout: &Strided) -> Vec<i64> {
    let axes = layout.sizes().iter().zip(layout.strides());
    axes.fold(vec![layout.offset()], |starts, (&size, &stride)| {
        starts.iter().flat_map(|start| (0..size).map(move |i| start + i * stride)).collect()
    })
}
