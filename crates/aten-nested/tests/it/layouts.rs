use std::collections::HashSet;

use aten_geometry::overlap::Overlap;
use aten_nested::{ErrorKind, NestedLayout, Result, Strided};
use proptest::prelude::*;

use crate::{all_positions, nested_layouts, positions, seeded};

#[test]
fn a_dimension_is_ragged_even_if_its_first_size_is_zero() -> Result<()> {
    let layout = NestedLayout::from_lengths(&[0, 3], &[])?;
    assert_eq!((layout.opt_size(0)?, layout.opt_size(1)?), (Some(2), None));
    let message = layout.size(-1).unwrap_err().to_string();
    assert!(message.starts_with("dimension -1 is ragged: its sizes go from 0 to 3;"), "{message}");
    Ok(())
}

#[test]
fn packed_strides_multiply_by_a_size_of_zero() -> Result<()> {
    let layout = NestedLayout::from_sizes([[2, 0], [1, 3]])?;
    assert_eq!((layout.strides(), layout.offsets()), (&[0, 1, 3, 1][..], &[0, 0][..]));
    Ok(())
}

#[test]
fn views_share_the_matrices_that_they_keep() -> Result<()> {
    let base = NestedLayout::from_lengths(&[2, 5, 3], &[8])?;
    assert!(std::ptr::eq(base.transpose(1, 2)?.offsets(), base.offsets()));
    assert!(std::ptr::eq(base.chunk(2, -1)?[1].strides(), base.strides()));
    assert!(std::ptr::eq(base.narrow(0, 1, 2)?.sizes(), &base.sizes()[2..]));
    Ok(())
}

#[test]
fn an_empty_batch_keeps_its_width() -> Result<()> {
    let empty = NestedLayout::from_lengths(&[2, 5], &[8])?.narrow(0, 1, 0)?;
    assert_eq!(empty.view(&[0, -1, 2, 4])?.rows()?.sizes(), [0, 2, 4]);
    assert_eq!(empty.cumulative_offsets::<i32>()?, [0]);
    assert!(empty.sizes().is_empty() && empty.component(0).is_err());
    Ok(())
}

#[test]
fn slices_clamp_for_each_component() -> Result<()> {
    let base = NestedLayout::from_lengths(&[2, 5, 3], &[])?;
    assert_eq!(all_positions(&base.slice(1, Some(-3), None, 1)?), [0, 1, 4, 5, 6, 7, 8, 9]);
    assert_eq!(all_positions(&base.slice(0, None, None, 2)?), [0, 1, 7, 8, 9]);
    assert_eq!(all_positions(&base.select(1, -1)?), [1, 6, 9]);
    Ok(())
}

#[test]
fn bad_descriptions_are_refused() -> Result<()> {
    let rows = Strided::contiguous(&[5, 2])?;
    let batch = NestedLayout::from_rows(&rows, &[0, 2, 5])?;
    let cases = [
        (NestedLayout::from_sizes([&[1][..], &[1, 2]]), ErrorKind::Shape),
        (NestedLayout::from_lengths(&[1, -1], &[0]), ErrorKind::Shape),
        (NestedLayout::from_lengths(&[i64::MAX, 1], &[]), ErrorKind::Overflow),
        (NestedLayout::from_lengths(&[1], &[1; 63]), ErrorKind::Shape),
        (NestedLayout::packed(usize::MAX, 0, vec![]), ErrorKind::OutOfMemory),
        (NestedLayout::new(1, vec![2], vec![], vec![0]), ErrorKind::Shape),
        (NestedLayout::new(1, vec![2], vec![-1], vec![1]), ErrorKind::Shape),
        (NestedLayout::new(1, vec![2], vec![1], vec![i64::MAX]), ErrorKind::Overflow),
        (NestedLayout::from_rows(&rows, &[]), ErrorKind::InvalidArgument),
        (NestedLayout::from_rows(&rows, &[2, 3]), ErrorKind::InvalidArgument),
        (NestedLayout::from_rows(&rows, &[0, 6, 5]), ErrorKind::InvalidArgument),
        (batch.with_rows(&Strided::contiguous(&[4, 2])?), ErrorKind::Shape),
        (batch.permute(&[1, 0, 2]), ErrorKind::InvalidArgument),
        (batch.view(&[2, -1, 1, -1]), ErrorKind::Shape),
        (batch.shifted(-1), ErrorKind::InvalidArgument),
    ];
    for (index, (result, kind)) in cases.into_iter().enumerate() {
        assert_eq!(result.unwrap_err().kind(), kind, "case {index}");
    }
    let long = NestedLayout::from_lengths(&[1 << 31], &[])?;
    assert_eq!(long.cumulative_offsets::<i32>().unwrap_err().kind(), ErrorKind::Overflow);
    Ok(())
}

proptest! {
    #![proptest_config(seeded(2000))]

    #[test]
    fn summaries_agree_with_listing_positions(layout in nested_layouts()) {
        let all = all_positions(&layout);
        prop_assert_eq!(layout.numel(), all.len() as i64);
        let ends = all.iter().min().zip(all.iter().max());
        prop_assert_eq!(layout.span(), ends.map_or(0..0, |(&first, last)| first..last + 1));
        let repeats = all.iter().collect::<HashSet<_>>().len() < all.len();
        prop_assert_eq!(layout.overlaps_itself()?, if repeats { Overlap::Yes } else { Overlap::No });
    }

    #[test]
    fn rows_and_offsets_lead_back_to_the_same_elements(layout in nested_layouts()) {
        if let Ok(rows) = layout.rows() {
            prop_assert_eq!(positions(&rows), all_positions(&layout));
            let back = NestedLayout::from_rows(&rows, &layout.cumulative_offsets()?)?;
            prop_assert!(back.lengths().eq(layout.lengths()));
            prop_assert_eq!(all_positions(&back), all_positions(&layout));
            prop_assert_eq!(layout.with_rows(&rows)?, back);
        }
    }
}
