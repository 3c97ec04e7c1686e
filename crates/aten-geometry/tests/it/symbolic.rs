//! Random chains of views, over symbols and over plain integers.

use aten_geometry::{Int, MemoryFormat, Result, ShapeEnv, Strided, layout, output, view};
use proptest::prelude::*;

use crate::seeded;

/// An operator, two dimensions, and two picks from a pool of integers.
type Step = (u8, i64, i64, usize, usize);

fn apply<I: Int>(base: &Strided<I>, pool: &[I], step: Step) -> Result<Strided<I>> {
    let (operator, dim0, dim1, x, y) = step;
    let (x, y) = (pool[x % pool.len()].clone(), pool[y % pool.len()].clone());
    let last = |piece: Option<Result<Strided<I>>>| piece.unwrap_or_else(|| Ok(base.clone()));
    match operator {
        0 => view::view(base, &view::flatten_sizes(base.sizes(), dim0, dim1)?),
        1 => view::view(base, &view::unflatten_sizes(base.sizes(), dim0, &[x, (-1).into()])?),
        2 => view::transpose(base, dim0, dim1),
        3 => view::movedim(base, &[dim0], &[dim1]),
        4 => view::squeeze(base, dim0),
        5 => view::squeeze_all(base),
        6 => view::unsqueeze(base, dim0),
        7 => view::narrow(base, dim0, x, y),
        8 => view::select(base, dim0, x),
        9 => view::slice(base, dim0, Some(x), Some(y), (dim1 + 3).into()),
        10 => view::slice(base, dim0, None, None, x),
        11 => view::expand(base, &view::broadcast_sizes(base.sizes(), &[x, y])?),
        12 => view::unfold(base, dim0, x, y),
        13 => view::diagonal(base, x, dim0, dim1),
        14 => last(view::split(base, x, dim0)?.last()),
        15 => last(view::chunk(base, dim1 + 2, dim0)?.last()),
        16 => last(view::unbind(base, dim0)?.last()),
        17 => view::view_dtype(base, 4, 1 << (dim0 + 2)),
        18 => output::like(base, MemoryFormat::Preserve),
        19 => output::like(base, layout::suggest_memory_format(base.sizes(), base.strides())?),
        20 => output::cat(&[base, base], dim0),
        _ => output::stack(&[base, base], dim0),
    }
}

/// The outcome of each step; a refused one leaves the layout as it was.
fn run<I: Int>(a: I, b: I, steps: &[Step]) -> Result<Vec<Option<Strided<I>>>> {
    let mut base = Strided::contiguous(&[a.clone(), 4.into(), b.clone()])?;
    let pool = [a.minus(&b)?, a, b, (-1).into(), 0.into(), 1.into(), 2.into()];
    let outcomes = steps.iter().map(|&step| {
        base = apply(&base, &pool, step).ok()?;
        Some(base.clone())
    });
    Ok(outcomes.collect())
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn symbolic_views_equal_plain_ones_wherever_the_guards_hold(
        hints in (0..7i64, 0..7i64),
        steps in prop::collection::vec((0..22u8, -2..3i64, -2..3i64, 0..7usize, 0..7usize), 1..7),
    ) {
        let env = ShapeEnv::new();
        let a = env.symbol("a", 0.., Some(hints.0))?;
        let b = env.symbol("b", 0.., Some(hints.1))?;
        let symbolic = run(a.clone(), b.clone(), &steps)?;
        prop_assert!(env.guards_hold(&[])?);
        for (x, y) in (0..9).flat_map(|x| (0..9).map(move |y| (x, y))) {
            let values = [(&a, x), (&b, y)];
            if env.guards_hold(&values)? {
                let evaluate = |layout: &Strided<_>| layout.try_map(|n| env.evaluate(n, &values)).unwrap();
                let evaluated: Vec<_> = symbolic.iter().map(|layout| layout.as_ref().map(evaluate)).collect();
                prop_assert_eq!(evaluated, run(x, y, &steps)?, "guards {:?}", env.guards());
            }
        }
    }
}

#[test]
fn attention_shapes_need_no_guard() -> Result<()> {
    let env = ShapeEnv::new();
    let (batch, tokens) = (env.symbol("b", 2.., None)?, env.symbol("t", 2.., None)?);
    let qkv = Strided::contiguous(&[batch.clone(), tokens, 2304.into()])?;
    let keys = view::narrow(&qkv, -1, 768.into(), 768.into())?;
    let heads = view::view(&keys, &[batch, (-1).into(), 12.into(), 64.into()])?;
    let last = view::select(&view::permute(&heads, &[0, 2, 1, 3])?, 2, (-1).into())?;
    assert_eq!(
        format!("{last:?}"),
        "sizes [b, 12, 64], strides [2304*t, 64, 1], offset 2304*t - 1536"
    );
    assert!(env.guards().is_empty());
    Ok(())
}
