use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use crate::{ErrorKind, Int, Result, ShapeEnv, SymInt};

#[test]
fn constants_hold_any_i64() -> Result<()> {
    for value in [i64::MIN, -1, 0, i64::MAX] {
        assert_eq!(SymInt::from(value).as_constant(), Some(value));
    }
    assert!(SymInt::from(i64::MIN).less_than(&i64::MAX.into())?);
    assert_eq!(SymInt::from(i64::MAX).plus(&1.into()).unwrap_err().kind(), ErrorKind::Overflow);
    Ok(())
}

#[test]
fn simplifies_without_guards() -> Result<()> {
    let env = ShapeEnv::new();
    let (a, b) = (env.symbol("a", 2.., None)?, env.symbol("b", 1..=8, None)?);
    let area = a.minus(&1.into())?.times(&b)?;
    let cases = [
        (area.clone(), "a*b - b"),
        (area.floor_div(&a.minus(&1.into())?)?, "b"),
        (area.modulo(&b)?, "0"),
        (area.max_with(&b)?, "a*b - b"),
        (b.min_with(&9.into())?, "b"),
        (b.floor_div(&9.into())?, "0"),
        (a.times(&4.into())?.plus(&b)?.floor_div(&2.into())?, "(b // 2) + 2*a"),
        (a.min_with(&b)?.minus(&b.min_with(&a)?)?, "0"),
    ];
    for (expression, text) in cases {
        assert_eq!(expression.to_string(), text);
    }
    assert!(!a.times(&2.into())?.is(7)?);
    assert!(env.guards().is_empty());
    Ok(())
}

#[test]
fn records_each_guard_once() -> Result<()> {
    let env = ShapeEnv::new();
    let (a, b) = (env.symbol("a", 0.., Some(6))?, env.symbol("b", 0.., Some(4))?);
    assert!(b.less_than(&a)? && !a.at_most(&b)?);
    assert_eq!((b.guard_int()?, b.guard_int()?), (4, 4));
    assert!(b.less_than(&5.into())?);
    assert!(a.sym_eq(&6.into())?.or(&a.sym_lt(&2.into())?)?.guard_bool()?);
    assert_eq!(format!("{:?}", env.guards()), "[b < a, b == 4, [a >= 2] + [a != 6] != 2]");
    assert!(env.guards_hold(&[])? && !env.guards_hold(&[(&a, 7)])?);
    Ok(())
}

#[test]
fn refuses_with_a_reason() -> Result<()> {
    let env = ShapeEnv::new();
    let (free, large) = (env.symbol("free", 0.., None)?, env.symbol("large", .., Some(1 << 40))?);
    let foreign = ShapeEnv::new().symbol("foreign", 1.., Some(1))?;
    assert_eq!(
        free.is(3).unwrap_err().to_string(),
        "cannot decide free == 3: the symbol free has no value; give it a hint or a narrower range"
    );
    let cases = [
        (free.guard_int().map(drop), ErrorKind::Symbolic),
        (free.plus(&foreign).map(drop), ErrorKind::Symbolic),
        (env.evaluate(&foreign, &[]).map(drop), ErrorKind::Symbolic),
        (env.evaluate(&free, &[(&1.into(), 1)]).map(drop), ErrorKind::InvalidArgument),
        (large.times(&large).map(drop), ErrorKind::Overflow),
        (free.floor_div(&0.into()).map(drop), ErrorKind::InvalidArgument),
        (large.sym_eq(&1.into())?.expect_true(), ErrorKind::InvalidArgument),
        (env.symbol("free", .., None).map(drop), ErrorKind::InvalidArgument),
        (env.symbol("none", 3..3, None).map(drop), ErrorKind::InvalidArgument),
        (env.symbol("outside", 3.., Some(2)).map(drop), ErrorKind::OutOfRange),
    ];
    for (result, kind) in cases {
        assert_eq!(result.unwrap_err().kind(), kind);
    }
    assert!(env.guards().is_empty());
    Ok(())
}

#[test]
fn deep_and_wide_expressions_stay_small() -> Result<()> {
    let env = ShapeEnv::new();
    let x = env.symbol("x", 0.., Some(5))?;
    let (mut deep, mut expected) = (x.clone(), 5);
    for _ in 0..3000 {
        deep = deep.times(&deep)?.plus(&x)?.modulo(&1009.into())?;
        expected = (expected * expected + 5) % 1009;
    }
    assert_eq!(env.evaluate(&deep, &[])?, expected);
    assert!(deep.to_string().len() < 5000);

    let mut wide = SymInt::from(1);
    for i in 0..40 {
        wide = wide.times(&env.symbol(&format!("s{i}"), 0.., Some(1))?.plus(&1.into())?)?;
    }
    assert_eq!(wide.hint(), Some(1 << 40));
    Ok(())
}

/// Appends the result of each step to `stack`. Comparisons steer which value that is.
fn run<I: Int>(mut stack: Vec<I>, steps: &[(u8, usize, usize)]) -> Result<Vec<I>> {
    for &(operation, a, b) in steps {
        let (a, b) = (&stack[a % stack.len()], &stack[b % stack.len()]);
        stack.push(match operation {
            0 => a.plus(b)?,
            1 => a.minus(b)?,
            2 => a.times(b)?,
            3 if I::from(0).less_than(b)? => a.floor_div(b)?,
            4 if I::from(0).less_than(b)? => a.modulo(b)?,
            5 => a.max_with(b)?,
            6 => a.min_with(b)?,
            7 => i64::from(a.equals(b)?).into(),
            _ => i64::from(a.less_than(b)?).into(),
        });
    }
    Ok(stack)
}

proptest! {
    #![proptest_config(Config {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::with_cases(500)
    })]

    #[test]
    fn agrees_with_i64_wherever_the_guards_hold(
        hints in (-4..6i64, 0..6i64),
        steps in prop::collection::vec((0..9u8, 0..99usize, 0..99usize), 1..12),
    ) {
        let env = ShapeEnv::new();
        let x = env.symbol("x", -4..6, Some(hints.0))?;
        let y = env.symbol("y", 0.., Some(hints.1))?;
        let symbolic = run(vec![x.clone(), y.clone(), 2.into(), 3.into()], &steps)?;
        prop_assert!(env.guards_hold(&[])?);
        for (a, b) in (-5..7).flat_map(|a| (-1..7).map(move |b| (a, b))) {
            let values = [(&x, a), (&y, b)];
            if env.guards_hold(&values)? {
                let evaluated = symbolic.iter().map(|value| env.evaluate(value, &values));
                let evaluated = evaluated.collect::<Result<Vec<_>>>()?;
                prop_assert_eq!(evaluated, run(vec![a, b, 2, 3], &steps)?);
            }
        }
    }
}
