use aten_geometry::Strided;
use aten_geometry::plan::{CopyPlan, IndexPlan, SegmentPlan};
use c10_core::{ErrorKind, Result};

use crate::copy;

#[test]
fn each_kind_of_plan_runs_on_slices_and_checks_their_lengths() -> Result<()> {
    let out_of_range = |result: Result<()>| result.unwrap_err().kind() == ErrorKind::OutOfRange;
    let (mut dst, three) = ([0i32; 5], Strided::contiguous(&[3])?);

    let every_other = CopyPlan::fill(&Strided::new(&[3], &[2], 0)?)?;
    assert!(out_of_range(copy::fill(&every_other, &mut dst[..4], 9)));
    assert!(out_of_range(copy::copy(&CopyPlan::new(&three, &three)?, &mut dst, &[1u8, 2])));
    copy::fill(&every_other, &mut dst, 7)?;
    assert_eq!(dst, [7, 0, 7, 0, 7]);

    let gather = IndexPlan::gather(&three, &Strided::contiguous(&[2])?, 0)?;
    assert!(out_of_range(copy::copy_indexed(&gather, &mut dst, &[1.5f32, 2.5], &[1, 2, 0])));
    copy::copy_indexed(&gather, &mut dst, &[1.5f32, 2.5], &[1, 1, 0])?;
    assert_eq!(dst, [2, 2, 1, 0, 7]);

    let mut pad = SegmentPlan::builder(1, 2)?;
    pad.copy_run(0, 2, 0, 1)?;
    pad.fill_run(3, 2)?;
    let pad = pad.finish();
    assert!(out_of_range(copy::copy_segments(&pad, &mut dst, &[&[4u8, 5]], -1)));
    assert!(copy::copy_segments::<_, u8>(&pad, &mut dst, &[], -1).is_err());
    copy::copy_segments(&pad, &mut dst, &[&[4u8, 5, 6]], -1)?;
    assert_eq!(dst, [5, 6, -1, -1, -1]);
    Ok(())
}
