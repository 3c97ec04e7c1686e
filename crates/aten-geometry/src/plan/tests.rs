use std::collections::BTreeSet;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::{ErrorKind, Strided};

fn layout(sizes: &[i64], strides: &[i64]) -> Strided {
    Strided::new(sizes, strides, 0).unwrap()
}

/// Every pair of positions that the loops visit.
fn visits(dims: impl IntoIterator<Item = Dim>, start: (i64, i64)) -> Vec<(i64, i64)> {
    dims.into_iter().fold(vec![start], |inner, dim| {
        let step =
            |i| inner.iter().map(move |at| (at.0 + i * dim.dst_stride, at.1 + i * dim.src_stride));
        (0..dim.size).flat_map(step).collect()
    })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn plans_visit_what_the_layouts_do(
        dims in prop::collection::vec((0..4i64, 0..10i64, 0..10i64), 0..5),
        offsets in (0..3i64, 0..3i64),
    ) {
        let sizes: Vec<_> = dims.iter().map(|dim| dim.0).collect();
        let (to, from): (Vec<_>, Vec<_>) = dims.iter().map(|dim| (dim.1, dim.2)).unzip();
        let dst = Strided::new(&sizes, &to, offsets.0)?;
        let src = Strided::new(&sizes, &from, offsets.1)?;
        let expected = BTreeSet::from_iter(visits(copy::pair_dims(&sizes, &to, &from), offsets));

        let plan = CopyPlan::new(&dst, &src)?;
        let mut visited = visits(plan.dims().iter().copied(), offsets);
        visited.truncate(plan.numel() as usize);
        prop_assert_eq!(&BTreeSet::from_iter(visited.iter().copied()), &expected);
        prop_assert_eq!(plan.dst_extent(), dst.storage_length()?);
        prop_assert_eq!(plan.src_extent(), src.storage_length()?);
        let written = BTreeSet::from_iter(visited.iter().map(|at| at.0));
        prop_assert!(!plan.has_distinct_writes() || written.len() == visited.len());

        let mut segments = SegmentPlan::builder(1, 0)?;
        segments.copy(0, &sizes, (&to, offsets.0), (&from, offsets.1))?;
        let segments = segments.finish();
        prop_assert_eq!(segments.numel(), plan.numel());
        prop_assert_eq!(segments.dst_extent(), plan.dst_extent());
        prop_assert_eq!(segments.src_extents(), [plan.src_extent()]);
        let loops = if plan.class() == CopyClass::Run { &[] } else { plan.dims() };
        prop_assert_eq!(segments.dims(0), loops);
    }
}

#[test]
fn copies_are_classed_by_their_innermost_loop() {
    let dst = layout(&[2, 1, 3, 4], &[12, 12, 4, 1]);
    for (strides, class, loops) in [
        ([12, 7, 4, 1], CopyClass::Run, 1),
        ([15, 0, 5, 1], CopyClass::Rows, 2),
        ([0, 0, 0, 1], CopyClass::Rows, 2),
        ([3, 0, 1, 6], CopyClass::Transpose { src_inner: 1 }, 2),
        ([3, 0, 1, 0], CopyClass::Broadcast, 2),
        ([24, 0, 8, 2], CopyClass::General, 1),
    ] {
        let plan = CopyPlan::new(&dst, &layout(dst.sizes(), &strides)).unwrap();
        assert_eq!((plan.class(), plan.dims().len()), (class, loops), "{strides:?}");
    }
}

#[test]
fn a_fill_writes_an_expanded_dimension_once() {
    let plan = CopyPlan::fill(&layout(&[1 << 40, 4], &[0, 1])).unwrap();
    assert_eq!((plan.numel(), plan.class(), plan.src_extent()), (4, CopyClass::Broadcast, 1));
}

#[test]
fn the_index_width_counts_strides_and_bytes() {
    let width = |layout: Strided, item| CopyPlan::fill(&layout).unwrap().index_width(item, item);
    assert_eq!(width(layout(&[10], &[1 << 29]), 1), IndexWidth::Bits64);
    assert_eq!(width(layout(&[1 << 30], &[1]), 1), IndexWidth::Bits32);
    assert_eq!(width(layout(&[1 << 30], &[1]), 8), IndexWidth::Bits64);
}

#[test]
fn adjacent_runs_join_and_equal_loops_are_shared() {
    let mut plan = SegmentPlan::builder(2, 0).unwrap();
    plan.copy_run(0, 2, 0, 5).unwrap();
    plan.copy(0, &[2, 2], (&[2, 1], 2), (&[2, 1], 7)).unwrap();
    plan.fill_run(0, 6).unwrap();
    plan.fill_run(1, 6).unwrap();
    plan.fill(&[3], (&[1], 7)).unwrap();
    plan.copy(1, &[2, 2], (&[2, 1], 10), (&[1, 2], 0)).unwrap();
    plan.copy(1, &[2, 2], (&[2, 1], 14), (&[1, 2], 4)).unwrap();
    let plan = plan.finish();
    assert_eq!(plan.segments().iter().map(|s| s.end).collect::<Vec<_>>(), [6, 10, 14, 18]);
    assert_eq!((plan.dim_table().len(), plan.dims(3).len()), (2, 2));
    assert_eq!((plan.dst_extent(), plan.src_extents()), (18, &[11, 8][..]));
    assert!(plan.has_fill() && plan.has_distinct_writes());
    assert_eq!(size_of::<Segment>(), 32);
}

#[test]
fn a_refused_segment_leaves_the_plan_as_it_was() {
    let mut plan = SegmentPlan::builder(1, 0).unwrap();
    plan.copy_run(0, 1, 0, 0).unwrap();
    let before = plan.clone().finish();
    for (result, kind) in [
        (plan.copy_run(1, 1, 0, 0), ErrorKind::OutOfRange),
        (plan.copy_run(0, -1, 0, 0), ErrorKind::InvalidArgument),
        (plan.copy_run(0, 2, 0, i64::MAX), ErrorKind::Overflow),
        (plan.fill(&[3], (&[i64::MAX], 0)), ErrorKind::Overflow),
        (plan.fill(&[3], (&[-1], 9)), ErrorKind::Shape),
        (plan.fill(&[3], (&[], 0)), ErrorKind::Shape),
    ] {
        assert_eq!(result.unwrap_err().kind(), kind);
    }
    assert_eq!(plan.finish(), before);
}

#[test]
fn an_index_plan_knows_its_slices_and_checks_indices() {
    let (table, picked) = (layout(&[5, 4], &[4, 1]), layout(&[2, 4], &[4, 1]));
    let plan = IndexPlan::gather(&picked, &table, -2).unwrap();
    assert_eq!((plan.slice().numel(), plan.steps().size, plan.bound()), (4, 2, 5));
    assert_eq!((plan.dst_extent(), plan.src_extent()), (8, 20));
    assert!(plan.check_indices(&[4, 0]).is_ok());
    for wrong in [&[0][..], &[0, 5], &[-1, 0]] {
        assert!(plan.check_indices(wrong).is_err());
    }
    assert_eq!(IndexPlan::scatter(&table, &picked, 0).unwrap().bound(), 5);
    assert_eq!(IndexPlan::gather(&picked, &table, 1).unwrap_err().kind(), ErrorKind::Shape);
}
