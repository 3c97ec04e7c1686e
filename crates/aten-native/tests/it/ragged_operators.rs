//! An operator on a nested tensor equals the dense one on each component.

use aten_native::{Generator, Result, ScalarType, Tensor, functional as F};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::refusal;

/// It gets `[batch, length, 4]` and 1, or `[length, 4]` and 0: the number of the ragged dimension.
type Operator = fn(&Tensor, i64) -> Result<Tensor>;

fn ramp(sizes: &[i64]) -> Tensor {
    Tensor::linspace(-1, 2, sizes.iter().product()).unwrap().view(sizes).unwrap()
}

fn heads(x: &Tensor, ragged: i64) -> Result<Tensor> {
    x.unflatten(-1, [2, 2])?.transpose(ragged, ragged + 1)
}

const OPERATORS: &[(&str, Operator)] = &[
    ("exp", |x, _| x.exp()),
    ("gelu", |x, _| F::gelu(x)),
    ("with a number", |x, _| 1.5 - x),
    ("with another", |x, _| x * x.sin()?),
    ("with a row", |x, _| x + ramp(&[4])),
    ("with its own column", |x, _| x / x.abs()?.sum_with(-1, true, None)?.add(1)?),
    ("with its own mean", |x, ragged| x - x.mean_with(ragged, true, None)?),
    ("where", |x, _| Tensor::r#where(&x.gt(0)?, x, -1)),
    ("masked_fill", |x, _| x.masked_fill(&x.lt(0)?, 9)),
    ("in place", |x, _| x.deep_clone().and_then(|it| it.mul_(ramp(&[4])).map(|()| it))),
    ("transposed", |x, ragged| x.transpose(ragged, -1)?.tanh()),
    ("linear", |x, _| F::linear(x, &ramp(&[3, 4]), Some(&ramp(&[3])))),
    ("embedding", |x, _| F::embedding(&x.gt(0)?.to_dtype(ScalarType::Long)?, &ramp(&[2, 3]))),
    ("layer_norm", |x, _| F::layer_norm(x, [4], Some(&ramp(&[4])), None)),
    ("rms_norm", |x, _| F::rms_norm(x, [4], None)),
    ("softmax of rows", |x, _| x.softmax(-1)),
    ("softmax of columns", |x, ragged| x.log_softmax(ragged)),
    ("sum of rows", |x, _| x.sum(-1)),
    ("mean of columns", |x, ragged| x.mean(ragged)),
    ("amax of both", |x, ragged| x.amax([ragged, -1])),
    ("argmax", |x, ragged| x.argmax(ragged)?.to_dtype(ScalarType::Float)),
    ("max_dim", |x, _| Ok(x.max_dim(-1)?.0)),
    ("var", |x, _| x.var(-1)),
    ("cumsum", |x, ragged| x.cumsum(ragged)),
    ("matmul by a matrix", |x, _| x.matmul(&ramp(&[4, 5]))),
    ("matmul by itself", |x, ragged| x.matmul(&x.transpose(ragged, -1)?)),
    ("attention", |x, ragged| {
        let heads = heads(x, ragged)?;
        F::scaled_dot_product_attention_with(&heads, &heads, &heads, None, 0.0, true, None, false)
    }),
    ("index_select", |x, _| x.index_select(-1, &Tensor::from_vec(vec![3i64, 0, 3], [3])?)),
    ("flatten", |x, ragged| x.flatten(ragged, -1)),
    ("flatten of a transposed", |x, ragged| heads(x, ragged)?.flatten(-2, -1)),
    ("cat of lengths", |x, ragged| Tensor::cat(&[x.clone(), x.neg()?], ragged)),
    ("cat of features", |x, _| Tensor::cat(&[x.clone(), x.neg()?], -1)),
    ("unbind", |x, _| Ok(x.unbind(-1)?.remove(2))),
];

proptest! {
    #![proptest_config(ProptestConfig { cases: 24, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn each_equals_the_dense_operator_on_every_component(lengths in prop::collection::vec(1..9i64, 1..5), seed: u64) {
        let _seeded = Generator::new(seed).enter();
        let components: Vec<_> = lengths.iter().map(|&length| Tensor::randn([length, 4]).unwrap()).collect();
        let batch = Tensor::nested(&components).unwrap();
        for (name, operator) in OPERATORS {
            let results = operator(&batch, 1).unwrap_or_else(|error| panic!("{name}: {error}")).unbind(0).unwrap();
            prop_assert_eq!(results.len(), components.len());
            for (found, component) in results.iter().zip(&components) {
                let wanted = operator(component, 0).unwrap();
                prop_assert_eq!(found.sizes().unwrap(), wanted.sizes().unwrap(), "{}", name);
                prop_assert!(found.allclose_with(&wanted, 1e-5, 1e-6, false).unwrap(), "{}", name);
            }
        }
    }
}

#[test]
fn a_result_is_dense_once_the_lengths_are_reduced_away() -> Result<()> {
    let batch = Tensor::nested(&[ramp(&[2, 4]), ramp(&[0, 4]), ramp(&[3, 4])])?;
    assert_eq!(batch.sum(1)?.sizes()?, [3, 4]);
    assert!(batch.sum(2)?.is_nested());
    assert_eq!(batch.sum(..)?.item::<f32>()?.round(), 10.0);
    assert_eq!(refusal(batch.sum(0)), aten_native::ErrorKind::Unsupported);
    let picked = batch.index_select(0, &Tensor::from_vec(vec![2i64, 2, 0], [3])?)?;
    assert_eq!(picked.nested_sizes()?.to_vec::<i64>()?, [3, 4, 3, 4, 2, 4]);
    Ok(())
}
