use aten_native::*;
use c10_core::Int;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use crate::refusal;

fn meta(sizes: &[SymInt]) -> Tensor {
    Tensor::empty_symint(sizes, ScalarType::Float, Device::META, MemoryFormat::Contiguous).unwrap()
}

fn apply(x: &Tensor, (operator, a, b): (u8, i64, i64)) -> Result<Tensor> {
    let dim = |dim| c10_core::wrap_dim(dim, x.dim() as usize);
    let size = |dim| x.as_impl().sym_size(dim);
    match operator {
        0 => x.transpose(a, b),
        1 => x.unsqueeze(a),
        2 => x.squeeze(a),
        3 => x.narrow(a, b, 1),
        4 => x.select(a, b),
        5 => x.slice(a, b, None, 2),
        6 => x.reshape([-1, b.abs() + 1]),
        7 => x.flatten(a, b),
        8 => x.unfold(a, 2, b.abs() + 1),
        9 => x.diagonal(b, 0, a),
        10 => Ok(x.chunk(2, a)?.remove(0)),
        11 => x.unflatten(a, [-1, 2]),
        12 => x.contiguous(),
        13 => x.view_dtype(ScalarType::Half)?.view_dtype(ScalarType::Float),
        14 => x.view([b.abs() + 1, -1]),
        15 => x.permute((0..x.dim()).map(|dim| (dim + a).rem_euclid(x.dim())).collect::<Vec<_>>()),
        16 => x.movedim([a], [b]),
        17 => x.unsqueeze(0)?.expand_symint([vec![size(a)?], x.sym_sizes()?].concat()),
        18 => x.as_strided_symint([size(a)?], [x.sym_strides()?.swap_remove(dim(a)?)], None),
        19 => Ok(x.split_symint(2, a)?.remove(0)),
        20 => Ok(x.split_with_sizes_symint([1.into(), size(a)?.minus(&1.into())?], a)?.remove(1)),
        21 => x.select_symint(a, size(a)?.minus(&1.into())?),
        22 => x.slice_symint(a, None, Some(size(b)?), 1),
        23 => x.reshape_symint([size(a)?, (-1).into()]),
        24 => x.unflatten_symint(a, [1.into(), size(a)?])?.view_symint(x.sym_sizes()?),
        _ => x.to_dtype(ScalarType::Int)?.view_dtype(ScalarType::Float)?.detach(),
    }
}

/// Sizes, strides and the offset.
fn geometry(x: &Tensor) -> Vec<SymInt> {
    [x.sym_sizes().unwrap(), x.sym_strides().unwrap(), vec![x.sym_storage_offset().unwrap()]]
        .concat()
}

proptest! {
    #![proptest_config(Config { cases: if cfg!(miri) { 2 } else { 600 }, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn where_the_guards_hold_the_symbolic_result_is_the_concrete_one(
        hints in [0i64..7, 0i64..7],
        steps in prop::collection::vec((0u8..26, -2i64..3, -2i64..3), 1..5),
    ) {
        let env = ShapeEnv::new();
        let (n, m) = (env.symbol("n", 0.., Some(hints[0])).unwrap(), env.symbol("m", 0.., Some(hints[1])).unwrap());
        let run = |sizes: [SymInt; 3]| steps.iter().try_fold(meta(&sizes), |x, &step| apply(&x, step));
        let symbolic = run([n.clone(), 4.into(), m.clone()]);
        prop_assert!(env.guards_hold(&[(&n, hints[0]), (&m, hints[1])]).unwrap());

        for (n_value, m_value) in (0..7).flat_map(|n| (0..7).map(move |m| (n, m))) {
            let values = [(&n, n_value), (&m, m_value)];
            if env.guards_hold(&values).unwrap() {
                let evaluate = |x| geometry(x).iter().map(|e| env.evaluate(e, &values).unwrap().into()).collect();
                let concrete = run([n_value.into(), 4.into(), m_value.into()]);
                prop_assert_eq!(symbolic.as_ref().ok().map(evaluate), concrete.as_ref().ok().map(geometry), "at {:?}", values);
            }
        }
    }
}

#[test]
fn what_needs_a_value_is_refused_without_a_hint() -> Result<()> {
    let n = ShapeEnv::new().symbol("n", 0.., None)?;
    let x = meta(&[n.clone(), 3.into()]);
    assert_eq!(x.narrow_symint(0, 0, n.clone())?.sym_numel()?, x.sym_numel()?);
    assert_eq!(
        [refusal(x.sizes()), refusal(x.unbind(0)), refusal(x.select(0, 5))],
        [ErrorKind::Symbolic; 3]
    );
    let on_cpu =
        Tensor::empty_symint([n], ScalarType::Float, Device::CPU, MemoryFormat::Contiguous);
    assert_eq!(refusal(on_cpu), ErrorKind::Symbolic);
    Ok(())
}

#[test]
fn a_format_is_known_without_hints() -> Result<()> {
    for (format, rank) in [(MemoryFormat::ChannelsLast, 4), (MemoryFormat::ChannelsLast3d, 5)] {
        let env = ShapeEnv::new();
        let sizes = (0..rank).map(|dim| env.symbol(&format!("s{dim}"), 0.., None));
        let sizes = sizes.collect::<Result<Vec<_>>>()?;
        let made = Tensor::empty_symint(sizes, ScalarType::Float, Device::META, format)?;
        for tensor in [made.empty_like()?, made.deep_clone()?, made] {
            assert!(tensor.as_impl().is_strides_like(format)?);
            assert_eq!(tensor.suggest_memory_format()?, format);
        }
    }
    Ok(())
}
