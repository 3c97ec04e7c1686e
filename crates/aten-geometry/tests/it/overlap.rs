use std::collections::HashSet;

use aten_geometry::overlap::{self, Overlap, Status};
use aten_geometry::{Result, Strided, can_use_32bit_index_math, view};
use proptest::prelude::*;

use crate::{positions, seeded, strided};

fn layouts() -> impl Strategy<Value = Strided> {
    let size = prop_oneof![1 => Just(0), 20 => 1..5i64];
    (prop::collection::vec((size, 0..40i64), 0..5), 0..40i64).prop_map(|(axes, offset)| {
        let (sizes, strides): (Vec<_>, Vec<_>) = axes.into_iter().unzip();
        strided(&sizes, &strides, offset)
    })
}

fn exactly(truth: bool) -> Overlap {
    if truth { Overlap::Yes } else { Overlap::No }
}

proptest! {
    #![proptest_config(seeded(3000))]

    #[test]
    fn self_overlap_agrees_with_listing_positions(layout in layouts()) {
        let all = positions(&layout);
        let repeats = all.iter().collect::<HashSet<_>>().len() < all.len();
        prop_assert_eq!(overlap::overlaps_itself(&layout), exactly(repeats));
        prop_assert!(!repeats || overlap::may_overlap_itself(&layout));
        prop_assert_ne!(overlap::has_internal_overlap(&layout), exactly(!repeats));
    }

    #[test]
    fn sharing_agrees_with_listing_bytes(
        a in layouts(), a_size in 1..7usize, b in layouts(), b_size in 1..7usize,
    ) {
        let bytes = |layout, size| -> HashSet<_> {
            let size = size as i64;
            positions(layout).into_iter().flat_map(|at| at * size..(at + 1) * size).collect()
        };
        let shared = !bytes(&a, a_size).is_disjoint(&bytes(&b, b_size));
        prop_assert_eq!(overlap::share_memory(&a, a_size, &b, b_size), exactly(shared));
        let status = overlap::status(&a, a_size, &b, b_size);
        prop_assert!(status == Status::TooHard || (status != Status::No) == shared);
    }
}

#[test]
fn the_quick_test_looks_past_neighbouring_dimensions() {
    let layout = strided(&[2, 2, 2], &[1, 2, 3], 0);
    assert!(overlap::may_overlap_itself(&layout));
    assert_eq!(overlap::overlaps_itself(&layout), Overlap::Yes);
    assert!(!overlap::may_overlap_itself(&strided(&[2, 2, 2], &[1, 2, 4], 0)));
}

#[test]
fn large_regular_views_are_answered_exactly() -> Result<()> {
    let cache = Strided::contiguous(&[1 << 12, 1 << 20, 96, 128])?;
    let heads = |start, length| view::narrow(&cache, 2, start, length);
    assert_eq!(overlap::share_memory(&heads(0, 32)?, 2, &heads(32, 64)?, 2), Overlap::No);
    assert_eq!(overlap::share_memory(&heads(0, 33)?, 2, &heads(32, 64)?, 2), Overlap::Yes);
    let (m, n) = (1_000_003, 1_000_033);
    assert_eq!(overlap::overlaps_itself(&strided(&[m, n], &[n, m], 0)), Overlap::No);
    assert_eq!(overlap::overlaps_itself(&strided(&[m + 1, n + 1], &[n, m], 0)), Overlap::Yes);
    Ok(())
}

#[test]
fn hard_and_huge_questions_are_given_up() {
    // Unrelated strides make this a subset-sum problem.
    let strides: Vec<_> =
        (1..=36).map(|i| 3u64.wrapping_pow(41 * i) >> 7).map(|bits| bits as i64).collect();
    assert_eq!(overlap::overlaps_itself(&strided(&[2; 36], &strides, 0)), Overlap::TooHard);
    let huge = strided(&[1 << 31, 1 << 31], &[i64::MAX, i64::MAX - 1], i64::MAX);
    assert_eq!(overlap::overlaps_itself(&huge), Overlap::No);
    assert_eq!(overlap::share_memory(&huge, usize::MAX, &huge, 16), Overlap::TooHard);
    assert!(!can_use_32bit_index_math(&huge, i64::MAX));
}

#[test]
fn status_is_what_pytorch_refuses_copies_by() -> Result<()> {
    let square = Strided::contiguous(&[4, 4])?;
    let narrow = |dim, start| view::narrow(&square, dim, start, 2);
    let cases = [
        (square.clone(), square.clone(), Status::Full),
        (square.clone(), view::transpose(&square, 0, 1)?, Status::Partial),
        (narrow(0, 0)?, narrow(0, 1)?, Status::Partial),
        (narrow(0, 0)?, narrow(0, 2)?, Status::No),
        (narrow(1, 0)?, narrow(1, 1)?, Status::TooHard),
    ];
    for (a, b, status) in cases {
        assert_eq!(overlap::status(&a, 4, &b, 4), status, "{a:?} and {b:?}");
    }
    Ok(())
}

#[test]
fn index_width_counts_distance_as_well_as_elements() {
    let limit = i64::from(i32::MAX);
    assert!(!can_use_32bit_index_math(&strided(&[10], &[1 << 29], 0), limit));
    let doubles = strided(&[1 << 30], &[1], 1 << 40);
    assert!(can_use_32bit_index_math(&doubles, limit));
    assert!(!can_use_32bit_index_math(&doubles, limit / 8));
}
