//! A driver that is missing, or fails. Each case needs a process of its own.

use std::collections::BTreeSet;
use std::env;

use aten_geometry::plan::{CopyPlan, IndexPlan};
use c10_core::{Device, ErrorKind, Result, ScalarType, Strided};
use cuda_standin::{Driver, StandIn};
use thc_cuda::launch::{self, Buffer};
use thc_cuda::{KernelGuard, Stream, copy};

use crate::support::*;

/// In a child, the number of the call that fails.
const CHILD: &str = "THC_TEST_FAILING_CALL";

/// Makes every kind of driver call, starting with no stream but the default one.
fn scenario() -> Result<()> {
    thc_cuda::device_name(GPU)?;
    drop(pinned(&[0u8])?);
    thc_cuda::mem_get_info(GPU)?;
    thc_cuda::empty_cache()?;
    let (source, mut x) = (pinned(&[1i16, 2, 3, 4])?, ints(4)?);
    copy(&x, &source)?;
    source.write::<i16>()?.fill(0);
    let stream = Stream::new(GPU)?;
    let _scope = stream.enter()?;
    thc_cuda::legacy::resize(&mut x, &[6], None)?;

    let y = ints(3)?;
    let (written, read) = (KernelGuard::write(&y, &stream)?, KernelGuard::read(&x, &stream)?);
    let [dst, src] = [&written, &read].map(|guard| Buffer::new(guard.device_ptr(), guard.dtype()));
    let gather = IndexPlan::gather(y.strided()?, x.strided()?, 0)?;
    // SAFETY: the guards cover the plans, on this stream.
    unsafe {
        launch::copy_indexed_from_host(&gather, dst, src, &[3, 5, 1], &stream)?;
        assert!(!launch::equal(&CopyPlan::new(y.strided()?, y.strided()?)?, dst, src, &stream)?);
    }
    drop((written, read));
    fill(&view(&y, &[1], &[1], 0), 5, &Stream::default_of(GPU)?)?;

    let z = thc_cuda::empty(&[2], ScalarType::Double, OTHER_GPU)?;
    copy(&z, &y.view_with(Strided::new(&[2], &[2], 0)?))?;
    assert_eq!(download::<f64>(&z)?, [5., 2.]);
    thc_cuda::synchronize(GPU)
}

fn survive_failure(standin: StandIn, nth: u64) -> Result<()> {
    standin.fail_call(nth);
    let outcome = scenario().and_then(|()| thc_cuda::empty_cache());
    standin.fail_call(0);
    let failed = standin.failed_call();
    if let Err(error) = outcome {
        assert_eq!(error.kind(), ErrorKind::Device);
        assert!(error.to_string().contains(failed.unwrap()), "{error}");
    }
    scenario()?;
    thc_cuda::empty_cache()?;
    assert_eq!(standin.counters().live_objects, 0);
    println!("\nfailed call: {}", failed.unwrap_or("none"));
    Ok(())
}

#[test]
fn each_driver_call_fails_in_turn() -> Result<()> {
    let Some(Driver::StandIn(standin)) = cuda_standin::install() else {
        skip::<()>("only the stand-in can be made to fail");
        return Ok(());
    };
    if let Ok(nth) = env::var(CHILD) {
        return survive_failure(standin, nth.parse().unwrap());
    }
    let fail = |nth: u64| {
        let child = this_test().env(CHILD, nth.to_string()).output().unwrap();
        let [out, errors] =
            [&child.stdout, &child.stderr].map(|text| String::from_utf8_lossy(text));
        assert!(child.status.success(), "call {nth}: {out}{errors}");
        out.lines().find_map(|line| line.strip_prefix("failed call: ")).unwrap().to_owned()
    };
    let failed: BTreeSet<_> = (1..).map(fail).take_while(|name| name != "none").collect();
    // All that the library calls, but for the two that describe an error.
    assert_eq!(failed.len(), 36, "{failed:?}");
    Ok(())
}

#[test]
fn a_process_that_uses_the_second_device_starts_no_other() -> Result<()> {
    let Some(Driver::StandIn(standin)) = cuda_standin::install() else {
        skip::<()>("only the stand-in counts contexts");
        return Ok(());
    };
    if env::var_os(CHILD).is_none() {
        let child = this_test().env(CHILD, "0").output().unwrap();
        assert!(child.status.success(), "{child:?}");
        return Ok(());
    }
    thc_cuda::device_name(GPU)?;
    let early = pinned(&[1i32, 2])?;
    assert_eq!(standin.counters().contexts, 0);

    let on_device = upload(&[3i32, 4], OTHER_GPU)?;
    let (_late, waits) = (pinned(&[0u8; 2 << 20])?, standin.counters().host_waits);
    copy(&early, &on_device)?;
    // A download into memory that is not locked would have waited.
    assert_eq!((standin.counters().contexts, standin.counters().host_waits), (1, waits));
    assert_eq!(*early.read::<i32>()?, [3, 4]);
    Ok(())
}

#[test]
fn without_a_driver_there_are_no_devices() {
    if env::var_os(CHILD).is_none() && cuda_standin::install().is_some() {
        let mut child = this_test();
        child.env(CHILD, "0").env("CUDA_VISIBLE_DEVICES", "").env_remove("LD_LIBRARY_PATH");
        let child = child.output().unwrap();
        return assert!(child.status.success(), "{child:?}");
    }
    assert_eq!(thc_cuda::device_count(), 0);
    let error = thc_cuda::empty(&[1], ScalarType::Float, Device::CUDA).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Device);
    assert!(error.to_string().contains("driver"), "{error}");
    assert_eq!(Stream::new(GPU).unwrap_err().kind(), ErrorKind::Device);
    assert_eq!(pinned(&[0]).unwrap_err().kind(), ErrorKind::Device);
    assert!(thc_cuda::empty_cache().is_ok());
}
