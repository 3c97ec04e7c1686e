//! Each plan, against the same work done component by component.

use std::collections::BTreeMap;

use aten_geometry::plan::{Segment, SegmentPlan};
use aten_geometry::view;
use aten_nested::{NestedLayout, PadSide, Result, Strided, plan};
use proptest::prelude::*;

use crate::{all_positions, nested_layouts, positions, seeded};

/// For each position written, the source and the position read; `None` for a fill.
type Writes = BTreeMap<i64, Option<(u32, i64)>>;

fn writes(plan: &SegmentPlan) -> Writes {
    let (mut writes, mut before) = (Writes::new(), 0);
    for (index, segment) in plan.segments().iter().enumerate() {
        for element in 0..segment.end - before {
            let (mut rest, mut to, mut from) = (element, segment.dst_offset, segment.src_offset);
            for dim in plan.dims(index) {
                to += rest % dim.size * dim.dst_stride;
                from += rest % dim.size * dim.src_stride;
                rest /= dim.size;
            }
            let read = (segment.source != Segment::FILL).then_some((segment.source, from + rest));
            assert!(writes.insert(to + rest, read).is_none(), "a position is written twice");
        }
        before = segment.end;
    }
    writes
}

fn copies(to: Vec<i64>, from: Vec<i64>) -> Writes {
    to.into_iter().zip(from.into_iter().map(|from| Some((0, from)))).collect()
}

/// The positions of `padded` that the components take.
fn corners(padded: &Strided, layout: &NestedLayout, side: PadSide) -> Result<Vec<i64>> {
    let mut all = Vec::new();
    for (slot, component) in view::unbind(padded, 0)?.zip(layout.components()) {
        let mut corner = slot?;
        for (dim, &size) in component?.sizes().iter().enumerate().take(corner.rank()) {
            let start = if side == PadSide::Left { corner.sizes()[dim] - size } else { 0 };
            corner = view::narrow(&corner, dim as i64, start, size)?;
        }
        all.extend(positions(&corner));
    }
    Ok(all)
}

fn with_fills(padded: &Strided, copies: Writes) -> Writes {
    positions(padded).into_iter().map(|at| (at, copies.get(&at).copied().flatten())).collect()
}

proptest! {
    #![proptest_config(seeded(1500))]

    #[test]
    fn padding_follows_offsets_and_strides(
        layout in nested_layouts(),
        margins in prop::collection::vec(prop_oneof![3 => Just(0), 1 => 1..3i64], 5),
        is_left: bool,
        is_transposed: bool,
    ) {
        let side = if is_left { PadSide::Left } else { PadSide::Right };
        let mut sizes: Vec<_> = layout.padded_sizes().iter().zip(margins).map(|(a, b)| a + b).collect();
        let last = if is_transposed { sizes.len() - 1 } else { 0 };
        sizes.swap(0, last);
        let padded = view::transpose(&Strided::contiguous(&sizes)?, 0, last as i64)?.with_offset(3)?;
        let taken = corners(&padded, &layout, side)?;
        let expected = with_fills(&padded, copies(taken.clone(), all_positions(&layout)));
        prop_assert_eq!(writes(&plan::pad(&padded, &layout, side)?), expected);

        let packed = layout.to_packed()?;
        let exact = view::narrow(&padded, 0, 0, layout.count() as i64)?;
        prop_assert_eq!(writes(&plan::unpad(&packed, &exact, side)?), copies(all_positions(&packed), taken));

        let mask = Strided::contiguous(&padded.sizes()[..padded.rank().min(2)])?;
        let marked = corners(&mask, &layout, side)?;
        let expected = with_fills(&mask, copies(marked.clone(), vec![0; marked.len()]));
        prop_assert_eq!(writes(&plan::mask(&mask, &layout, side)?), expected);
    }

    #[test]
    fn packing_follows_offsets_and_strides(layout in nested_layouts()) {
        let packed = layout.to_packed()?;
        let to = all_positions(&packed);
        prop_assert_eq!(writes(&plan::copy(&packed, &layout)?), copies(to.clone(), all_positions(&layout)));

        let sources = layout.components().collect::<Result<Vec<_>>>()?;
        let reads = (0..).zip(&sources).flat_map(|(source, from)| {
            positions(from).into_iter().map(move |at| Some((source, at)))
        });
        prop_assert_eq!(writes(&plan::pack(&packed, sources.iter())?), to.into_iter().zip(reads).collect::<Writes>());

        let gapped = packed.slice(-1, None, None, 2)?;
        let fills: Writes = all_positions(&gapped).into_iter().map(|at| (at, None)).collect();
        prop_assert_eq!(writes(&plan::fill(&gapped)?), fills);
    }
}

#[test]
fn sizes_that_do_not_match_are_refused() -> Result<()> {
    let layout = NestedLayout::from_lengths(&[2, 3], &[4])?;
    for sizes in [&[][..], &[2, 3], &[1, 3, 4], &[2, 2, 4], &[2, 3, 4, 1]] {
        let padded = Strided::contiguous(sizes)?;
        assert!(plan::pad(&padded, &layout, PadSide::Right).is_err());
        assert!(plan::unpad(&layout, &padded, PadSide::Right).is_err());
        assert!(plan::pack(&layout, [&padded; 2].into_iter()).is_err());
    }
    assert!(plan::unpad(&layout, &Strided::contiguous(&[3, 3, 4])?, PadSide::Right).is_err());
    assert!(plan::copy(&layout, &NestedLayout::from_lengths(&[3, 2], &[4])?).is_err());
    Ok(())
}
