//! Tests through the public API.

mod extremes;
mod layouts;
mod plans;
mod tensor_impl;

use aten_nested::{NestedLayout, Strided};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

fn seeded(cases: u32) -> Config {
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::with_cases(cases) }
}

/// The position of every element, in row-major order of the indices.
fn positions(layout: &Strided) -> Vec<i64> {
    let axes = layout.sizes().iter().zip(layout.strides());
    axes.fold(vec![layout.offset()], |starts, (&size, &stride)| {
        starts.iter().flat_map(|start| (0..size).map(move |i| start + i * stride)).collect()
    })
}

/// The position of every element, one component after another.
fn all_positions(layout: &NestedLayout) -> Vec<i64> {
    layout.components().flat_map(|component| positions(&component.unwrap())).collect()
}

/// Layouts with any strides and offsets, packed ones, and slices of those.
fn nested_layouts() -> impl Strategy<Value = NestedLayout> {
    let entries = |range, length| prop::collection::vec(range, length);
    (0..4usize, 0..4usize)
        .prop_flat_map(move |(count, rank)| {
            let matrices = (
                entries(0..4i64, count * rank),
                entries(0..9, count * rank),
                entries(0..40, count),
            );
            (matrices, entries(0..4, count), entries(1..4, rank), 0..4).prop_map(
                move |((sizes, strides, offsets), lengths, inner, kind)| {
                    let rows = NestedLayout::from_lengths(&lengths, &inner)?;
                    match kind {
                        0 => NestedLayout::new(rank, sizes, strides, offsets),
                        1 => NestedLayout::packed(count, rank, sizes),
                        2 => rows.slice(0, Some(1), None, 1),
                        _ => rows.slice(-1, None, None, 2),
                    }
                },
            )
        })
        .prop_map(Result::unwrap)
}
