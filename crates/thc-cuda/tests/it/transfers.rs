//! Copies to, from and between devices.

use c10_core::{ErrorKind, Result, ScalarType, Strided};
use thc_cuda::{Stream, copy, empty};

use crate::support::*;

#[test]
fn pinned_memory_is_leased_until_its_transfer_ends() -> Result<()> {
    let session = session!().exact();
    let (source, target, x) = (pinned(&[1; 4])?, pinned(&[0; 4])?, ints(4)?);
    assert!(thc_cuda::is_pinned(source.storage()?) && !thc_cuda::is_pinned(x.storage()?));
    let host_waits = || session.standin.map(|standin| standin.counters().host_waits);
    let before = host_waits();
    copy(&x, &source)?;
    assert_eq!(host_waits(), before);
    source.write::<i32>()?.fill(2);
    copy(&target, &x)?;
    assert_eq!(*target.read::<i32>()?, [1; 4]);

    copy(&x, &source)?;
    drop(source);
    let _reuser = pinned(&[9; 4])?;
    assert_eq!(download::<i32>(&x)?, [2; 4]);
    Ok(())
}

#[test]
fn a_download_waits_for_a_write_and_an_upload_for_a_read() -> Result<()> {
    let _session = session!().exact();
    let (stream, x, y) = (Stream::new(GPU)?, ints(2)?, ints(2)?);
    fill(&x, 1, &stream)?;
    assert_eq!(download::<i32>(&x)?, [1; 2]);
    on(&stream, || copy(&y, &x))?;
    copy(&x, &host(vec![2; 2])?)?;
    assert_eq!((download::<i32>(&y)?, download::<i32>(&x)?), (vec![1; 2], vec![2; 2]));
    Ok(())
}

#[test]
fn host_layouts_with_gaps_offsets_and_repeats() -> Result<()> {
    let _session = session!().exact();
    let (source, x) = (host((0..12i16).collect())?, empty(&[2, 3], ScalarType::Float, GPU)?);
    copy(&x, &view(&source, &[2, 3], &[0, 2], 5))?;
    assert_eq!(download::<f32>(&x)?, [5., 7., 9., 5., 7., 9.]);
    let target = host(vec![-1i64; 11])?;
    copy(&view(&target, &[2, 3], &[1, 3], 2), &x)?;
    assert_eq!(*target.read::<i64>()?, [-1, -1, 5, 5, -1, 7, 7, -1, 9, 9, -1]);
    Ok(())
}

#[test]
fn between_devices_both_sides_are_ordered() -> Result<()> {
    let _session = session!(2);
    let writer = Stream::new(GPU)?;
    for step in [1, 2] {
        for dtype in [ScalarType::Int, ScalarType::Double] {
            let (x, y) = (upload(&[0, 1, 2, 3, 4, 5], GPU)?, empty(&[3], dtype, OTHER_GPU)?);
            let reader = Stream::new(OTHER_GPU)?;
            let earlier = empty(&[3], dtype, OTHER_GPU)?;
            on(&reader, || copy(&earlier, &y))?;
            fill(&view(&x, &[1], &[1], 1), 7, &writer)?;
            copy(&y, &view(&x, &[3], &[step], 1))?;
            assert_eq!(download::<i32>(&y)?, [7, 1 + step as i32, 1 + 2 * step as i32]);
            assert_eq!(download::<i32>(&earlier)?, [0; 3]);

            // Neither the source nor a packed copy of it is overwritten too early.
            copy(&y, &view(&x, &[3], &[step], 0))?;
            fill(&x, 9, &writer)?;
            writer.synchronize()?;
            let _reusers = [upload(&[9; 3], GPU)?, upload(&[9; 3], GPU)?];
            assert_eq!(download::<i32>(&y)?, if step == 1 { [0, 7, 2] } else { [0, 2, 4] });
        }
    }
    Ok(())
}

#[test]
fn a_refused_copy_changes_nothing() -> Result<()> {
    let _session = session!().exact();
    let x = upload(&[1, 2, 3, 4], GPU)?;
    let opaque = empty(&[4], ScalarType::Bits8, GPU)?;
    let version = || x.version_counter().map(|counter| counter.get());
    let before = version();
    for (dst, src, kind) in [
        (view(&x, &[3], &[1], 1), view(&x, &[3], &[1], 0), ErrorKind::Overlap),
        (view(&x, &[2], &[0], 0), host(vec![0; 2])?, ErrorKind::Overlap),
        (view(&x, &[5], &[1], 0), host(vec![0; 5])?, ErrorKind::OutOfRange),
        (x.clone(), host(vec![0; 3])?, ErrorKind::Shape),
        (x.clone(), opaque, ErrorKind::Dtype),
        (host(vec![0])?, host(vec![0])?, ErrorKind::Device),
    ] {
        assert_eq!(copy(&dst, &src).unwrap_err().kind(), kind);
    }
    assert_eq!((download::<i32>(&x)?, version()), (vec![1, 2, 3, 4], before));
    let scalar = x.view_with(Strided::new(&[], &[], 2)?);
    assert_eq!((download::<i32>(&scalar)?, download::<i32>(&ints(0)?)?), (vec![3], vec![]));
    Ok(())
}
