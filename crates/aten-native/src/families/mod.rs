//! The operators that have ATen's schemas, a family in each file.

#![allow(clippy::unit_arg, reason = "a kernel's closure returns `Ok` of a call that cannot fail")]

pub(crate) mod activations;
pub(crate) mod arithmetic;
pub(crate) mod attention;
mod common;
pub(crate) mod complex;
pub(crate) mod conversions;
pub(crate) mod convolutions;
mod einsum;
pub(crate) mod elementary;
pub(crate) mod embeddings;
pub(crate) mod factories;
pub(crate) mod indexing;
pub(crate) mod logic;
pub(crate) mod losses;
pub(crate) mod norms;
pub(crate) mod padding;
mod planes;
pub(crate) mod pooling;
pub(crate) mod products;
pub(crate) mod random;
pub(crate) mod rearranging;
pub(crate) mod recurrent;
pub(crate) mod reductions;
pub(crate) mod resizing;
pub(crate) mod sampling;
pub(crate) mod scattering;
pub(crate) mod sorting;
pub(crate) mod statistics;
pub(crate) mod views;

use crate::declare::Declaration;

pub(crate) static FAMILIES: &[&[Declaration]] = &[
    &activations::DECLARATIONS,
    &arithmetic::DECLARATIONS,
    &attention::DECLARATIONS,
    &complex::DECLARATIONS,
    &conversions::DECLARATIONS,
    &convolutions::DECLARATIONS,
    &elementary::DECLARATIONS,
    &embeddings::DECLARATIONS,
    &factories::DECLARATIONS,
    &indexing::DECLARATIONS,
    &logic::DECLARATIONS,
    &losses::DECLARATIONS,
    &norms::DECLARATIONS,
    &padding::DECLARATIONS,
    &pooling::DECLARATIONS,
    &products::DECLARATIONS,
    &random::DECLARATIONS,
    &rearranging::DECLARATIONS,
    &recurrent::DECLARATIONS,
    &reductions::DECLARATIONS,
    &resizing::DECLARATIONS,
    &sampling::DECLARATIONS,
    &scattering::DECLARATIONS,
    &sorting::DECLARATIONS,
    &statistics::DECLARATIONS,
    &views::DECLARATIONS,
];

#[test]
fn each_rust_function_gives_all_arguments_that_its_schemas_need() {
    let left_out: Vec<_> =
        FAMILIES.iter().copied().flatten().flat_map(Declaration::left_out).collect();
    assert_eq!(left_out, []);
}
