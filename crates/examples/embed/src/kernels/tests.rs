//! Each kernel beside `f64`, at every length around a vector's, on each instruction set at hand.

use aten_native::{Device, ScalarType, Tensor};
use pulp::{Simd, WithSimd};

use super::activation::Apply;
use super::rows::{layer_norm_with, normalize_with, softmax_with};
use super::{Activation, Product, matmul};

fn on_each_instruction_set(check: impl WithSimd<Output = ()> + Copy) {
    Simd::vectorize(pulp::Scalar::new(), check);
    #[cfg(target_arch = "x86_64")]
    if let Some(avx2) = pulp::x86::V3::try_new() {
        Simd::vectorize(avx2, check);
    }
    pulp::Arch::new().dispatch(check);
}

#[track_caller]
fn assert_close(found: &[f32], wanted: impl Iterator<Item = f64>) {
    let wanted: Vec<_> = wanted.collect();
    assert_eq!(found.len(), wanted.len());
    for (&found, wanted) in found.iter().zip(wanted) {
        let error = (f64::from(found) - wanted).abs();
        assert!(error <= 1e-6 * wanted.abs().max(1.0), "{found} is not {wanted}");
    }
}

#[test]
fn row_kernels_count_every_element_once() {
    #[derive(Clone, Copy)]
    struct Check;
    impl WithSimd for Check {
        type Output = ();
        fn with_simd<S: Simd>(self, simd: S) {
            for length in 1..50 {
                // All negative, so that a zero from beyond the end would be the largest.
                let row: Vec<_> = (0..length).map(|i| (i * 7 % 11) as f32 * 30.0 - 500.0).collect();
                let exact = || row.iter().map(|&x| f64::from(x));
                let after = |kernel: &dyn Fn(&mut [f32])| {
                    let mut row = row.clone();
                    kernel(&mut row);
                    row
                };

                let total: f64 = exact().map(f64::exp).sum();
                assert_close(
                    &after(&|it| softmax_with(simd, it)),
                    exact().map(|x| x.exp() / total),
                );

                let norm = exact().map(|x| x * x).sum::<f64>().sqrt();
                assert_close(&after(&|it| normalize_with(simd, it)), exact().map(|x| x / norm));

                let mean = exact().sum::<f64>() / length as f64;
                let variance = exact().map(|x| (x - mean).powi(2)).sum::<f64>() / length as f64;
                let (gain, bias) = (vec![0.5; length], vec![3.0; length]);
                assert_close(
                    &after(&|it| layer_norm_with(simd, it, &gain, &bias, 4.0)),
                    exact().map(|x| (x - mean) / (variance + 4.0).sqrt() * 0.5 + 3.0),
                );
            }
        }
    }
    on_each_instruction_set(Check);
}

/// By Simpson's rule, which owes nothing to the kernel's formula.
fn normal_cdf(x: f64) -> f64 {
    let step = x.clamp(-9.0, 9.0) / 200.0;
    let density = |at: f64| (-(at * step).powi(2) / 2.0).exp() / std::f64::consts::TAU.sqrt();
    let panel = |i: f64| (density(i) + 4.0 * density(i + 0.5) + density(i + 1.0)) * step / 6.0;
    0.5 + (0..200).map(f64::from).map(panel).sum::<f64>()
}

#[test]
fn activations_hold_from_zero_to_far_out() {
    #[derive(Clone, Copy)]
    struct Check;
    impl WithSimd for Check {
        type Output = ();
        fn with_simd<S: Simd>(self, simd: S) {
            let near = (-200..=200).map(|i| i as f32 / 20.0);
            let inputs: Vec<_> = near.chain([-1e6, -100.0, 1e-30, 100.0, 1e6]).collect();
            let check = |activation, gate: fn(f64) -> f64| {
                let mut row = vec![0.0; inputs.len()];
                Apply { activation, row: &mut row, bias: &inputs }.with_simd(simd);
                assert_close(&row, inputs.iter().map(|&x| f64::from(x) * gate(x.into())));
            };
            check(Activation::Gelu, normal_cdf);
            check(Activation::Silu, |x| 1.0 / (1.0 + (-x).exp()));
            check(Activation::GeluNew, |x| {
                let inner = std::f64::consts::FRAC_2_PI.sqrt() * (x + 0.044715 * x.powi(3));
                (1.0 + inner.tanh()) / 2.0
            });
        }
    }
    on_each_instruction_set(Check);
}

#[test]
fn matmul_follows_strides_and_refuses_sizes_that_disagree() -> anyhow::Result<()> {
    let matrix = Tensor::from_vec(vec![1f32, 2., 3., 4., 5., 6.], [2, 3])?;
    let (left, right) = (matrix.read_strided()?, matrix.t()?.read_strided()?);
    let out = Tensor::ones([2, 3], ScalarType::Float, Device::CPU)?;
    matmul(&mut out.narrow(1, 1, 2)?.write_strided()?, Product::Adds, 2.0, &left, &right)?;
    assert_eq!(out.to_vec::<f32>()?, [1., 29., 65., 1., 65., 155.]);
    assert!(matmul(&mut out.write_strided()?, Product::Adds, 1.0, &left, &right).is_err());
    assert!(matmul(&mut out.write_strided()?, Product::Adds, 1.0, &left, &left).is_err());
    Ok(())
}
