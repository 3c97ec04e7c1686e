//! Guards for a user's own kernels.

use c10_core::{ErrorKind, Result};
use thc_cuda::{KernelGuard, Stream, copy};

use crate::support::*;

#[test]
fn the_record_merges_dimensions_and_keeps_their_order() -> Result<()> {
    let _session = session!();
    let (stream, x) = (Stream::current(GPU)?, ints(100)?);
    type Dims<'a> = (&'a [i64], &'a [i64]);
    let cases: [(Dims, Dims); 5] = [
        ((&[2, 1, 3, 4], &[12, 7, 4, 1]), (&[24], &[1])),
        ((&[2, 3, 4], &[3, 1, 6]), (&[6, 4], &[1, 6])),
        ((&[2, 3, 4], &[0, 0, 2]), (&[6, 4], &[0, 2])),
        ((&[], &[]), (&[1], &[1])),
        ((&[3, 0], &[1, 1]), (&[0], &[1])),
    ];
    for ((sizes, strides), (merged_sizes, merged_strides)) in cases {
        let info = KernelGuard::read(&view(&x, sizes, strides, 5), &stream)?.info32()?;
        let used = |all: [u32; 25]| all.map(i64::from)[..info.rank as usize].to_vec();
        assert_eq!(
            (&used(info.sizes)[..], &used(info.strides)[..]),
            (merged_sizes, merged_strides)
        );
        assert_eq!(i64::from(info.numel), sizes.iter().product());
        assert_eq!(info.data, if info.numel == 0 { 0 } else { address(&x) + 20 });
    }
    let huge = KernelGuard::read(&view(&x, &[1 << 31], &[0], 0), &stream)?;
    assert_eq!(huge.info32().unwrap_err().kind(), ErrorKind::Overflow);
    assert_eq!(huge.info64()?.numel, 1 << 31);
    Ok(())
}

#[test]
fn conflicts_fail_at_once() -> Result<()> {
    let _session = session!();
    let (stream, x, y) = (Stream::new(GPU)?, ints(4)?, ints(4)?);
    let reading = KernelGuard::read(&x, &stream)?;
    copy(&y, &x)?;
    assert_eq!(copy(&x, &y).unwrap_err().kind(), ErrorKind::Busy);
    assert_eq!(x.storage()?.resize(64).unwrap_err().kind(), ErrorKind::Busy);
    drop(reading);
    let _writing = KernelGuard::write(&x, &stream)?;
    assert_eq!(x.version_counter().map(|counter| counter.get()), Some(1));
    for (tensor, kind) in [
        (x.clone(), ErrorKind::Busy),
        (view(&y, &[2], &[0], 0), ErrorKind::Overlap),
        (view(&y, &[5], &[1], 0), ErrorKind::OutOfRange),
        (host(vec![0])?, ErrorKind::Device),
    ] {
        assert_eq!(KernelGuard::write(&tensor, &stream).unwrap_err().kind(), kind);
    }
    assert_eq!(y.read::<i32>().unwrap_err().kind(), ErrorKind::Device);
    Ok(())
}
