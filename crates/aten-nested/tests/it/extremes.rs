//! Entries at the edges of `i64` give a result or an error, never a panic.

use aten_nested::{NestedLayout, PadSide, Strided, plan};
use proptest::prelude::*;

use crate::seeded;

fn entries(length: usize) -> impl Strategy<Value = Vec<i64>> {
    let edges = prop::sample::select(vec![-1, i64::MIN, 1 << 31, 1 << 62, i64::MAX]);
    prop::collection::vec(prop_oneof![6 => 0..3i64, 1 => edges], length)
}

proptest! {
    #![proptest_config(seeded(3000))]

    #[test]
    fn views_and_plans_stay_within_their_base(
        (count, rank) in (0..3usize, 0..4usize),
        (sizes, strides, offsets, n) in (entries(6), entries(6), entries(2), entries(5)),
        is_packed: bool,
    ) {
        let matrix = |entries: &[i64]| entries[..count * rank].to_vec();
        let base = match is_packed {
            true => NestedLayout::packed(count, rank, matrix(&sizes)),
            false => NestedLayout::new(rank, matrix(&sizes), matrix(&strides), offsets[..count].to_vec()),
        };
        let Ok(base) = base else { return Ok(()) };
        let views = [
            base.select(n[0], n[1]),
            base.narrow(n[0], n[1], n[2]),
            base.slice(n[0], Some(n[1]), Some(n[2]), n[3]),
            base.view(&n[..rank + 1]),
            base.unsqueeze(n[0]),
            base.rows().and_then(|rows| base.with_rows(&rows)),
        ];
        for view in views.into_iter().flatten().filter(|view| view.numel() > 0) {
            prop_assert!(base.span().start <= view.span().start && view.span().end <= base.span().end);
        }
        base.overlaps_itself()?;

        let sizes = base.padded_sizes();
        let frames = [Strided::contiguous(&sizes), Strided::new(&sizes, &n[..=rank], n[4])];
        for padded in frames.into_iter().flatten() {
            for side in [PadSide::Left, PadSide::Right] {
                if let Ok(plan) = plan::pad(&padded, &base, side) {
                    prop_assert!(plan.dst_extent() <= padded.storage_length()?);
                    prop_assert!(plan.src_extents()[0] <= base.span().end);
                }
                if let Ok(plan) = plan::unpad(&base, &padded, side) {
                    prop_assert!(plan.src_extents()[0] <= padded.storage_length()?);
                }
            }
        }
    }
}
