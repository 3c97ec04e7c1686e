//! Arguments at the edges of `i64` give a result or an error, never a panic.

use aten_geometry::{MemoryFormat, Strided, output, overlap, view};
use proptest::prelude::*;

use crate::seeded;

fn integers() -> impl Strategy<Value = i64> + Clone {
    let edges = [i64::MIN, i64::MIN + 1, 1 << 31, 1 << 32, 1 << 62, i64::MAX - 1, i64::MAX];
    prop_oneof![4 => -2..4i64, 1 => prop::sample::select(edges.to_vec())]
}

fn layouts() -> impl Strategy<Value = Strided> {
    let natural = integers().prop_map(i64::saturating_abs);
    let axes = prop::collection::vec((natural.clone(), natural.clone()), 0..5);
    (axes, natural).prop_filter_map("too many elements", |(axes, offset)| {
        Strided::from_fn(axes.len(), offset, |dim| Ok(axes[dim])).ok()
    })
}

proptest! {
    #![proptest_config(seeded(3000))]

    #[test]
    fn views_never_reach_beyond_their_base(
        base in layouts(),
        other in layouts(),
        [a, b, c, d] in prop::array::uniform4(integers()),
        list in prop::collection::vec(integers(), 0..5),
    ) {
        let views = [
            view::view(&base, &list),
            view::expand(&base, &list),
            view::permute(&base, &list),
            view::movedim(&base, &[a, b], &[c, d]),
            view::transpose(&base, a, b),
            view::squeeze(&base, a),
            view::unsqueeze(&base, a),
            view::narrow(&base, a, b, c),
            view::select(&base, a, b),
            view::slice(&base, a, Some(b), Some(c), d),
            view::unfold(&base, a, b, c),
            view::diagonal(&base, a, b, c),
        ];
        let mut pieces = Vec::from(views);
        pieces.extend(view::split(&base, b, a).into_iter().flatten().take(3));
        pieces.extend(view::chunk(&base, b, a).into_iter().flatten().take(3));
        pieces.extend(view::split_with_sizes(&base, &list, a).into_iter().flatten());
        for piece in pieces.into_iter().flatten().filter(|piece| piece.numel() > 0) {
            if let Ok(length) = base.storage_length() {
                prop_assert!(piece.offset() >= base.offset() && piece.storage_length()? <= length);
            }
        }

        let copies = [
            output::like(&base, MemoryFormat::Preserve),
            output::cat(&[&base, &other], a),
            output::stack(&[&base, &base], a),
        ];
        for copy in copies.into_iter().flatten() {
            prop_assert_eq!(overlap::overlaps_itself(&copy), overlap::Overlap::No);
        }
        prop_assert_eq!(overlap::share_memory(&base, 2, &other, 8), overlap::share_memory(&other, 8, &base, 2));
        prop_assert!(overlap::overlaps_itself(&base) == overlap::Overlap::No || overlap::may_overlap_itself(&base));
    }
}
