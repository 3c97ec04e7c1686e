//! Uses on several streams, with no synchronisation by hand. The stand-in runs nothing until it is
//! waited for, so each of these fails there if its wait is missing.

use std::sync::Arc;

use c10_core::modes::ThreadState;
use c10_core::{DataPtr, Device, ErrorKind, Result, ScalarType, Storage, Strided, TensorImpl};
use thc_cuda::launch::{self, Buffer};
use thc_cuda::{Stream, copy, current_device, enter_device};

use crate::support::*;

#[test]
fn a_read_waits_for_a_write() -> Result<()> {
    let _session = session!();
    let ((a, b), x, y) = (two_streams()?, ints(4)?, ints(4)?);
    fill(&x, 7, &a)?;
    on(&b, || copy(&y, &x))?;
    assert_eq!(download::<i32>(&y)?, [7; 4]);
    Ok(())
}

#[test]
fn a_write_waits_for_every_read() -> Result<()> {
    let _session = session!();
    let x = upload(&[1; 4], GPU)?;
    let streams = (0..20).map(|_| Stream::new(GPU)).collect::<Result<Vec<_>>>()?;
    let copies = streams.iter().map(|stream| {
        let y = ints(4)?;
        on(stream, || copy(&y, &x)).map(|()| y)
    });
    let copies = copies.collect::<Result<Vec<_>>>()?;
    fill(&x, 2, &Stream::new(GPU)?)?;
    assert_eq!(download::<i32>(&x)?, [2; 4]);
    for y in copies {
        assert_eq!(download::<i32>(&y)?, [1; 4]);
    }
    Ok(())
}

#[test]
fn a_write_waits_for_a_write_and_for_the_zeroing() -> Result<()> {
    let _session = session!();
    let ((a, b), x) = (two_streams()?, ints(4)?);
    fill(&x, 1, &a)?;
    fill(&x, 2, &b)?;
    b.synchronize()?;
    thc_cuda::synchronize(GPU)?;
    assert_eq!(download::<i32>(&x)?, [2; 4]);
    Ok(())
}

#[test]
fn a_use_waits_for_no_more_than_it_must() -> Result<()> {
    let session = session!();
    let ((a, b), x, y, z) = (two_streams()?, ints(4)?, ints(4)?, ints(4)?);
    fill(&x, 1, &a)?;
    on(&a, || copy(&y, &x))?;
    let later = a.record()?;
    on(&b, || copy(&z, &x))?;
    assert_eq!(download::<i32>(&z)?, [1; 4]);
    assert!(session.standin.is_none() || !later.is_done()?);
    later.synchronize()?;
    assert!(later.is_done()?);
    Ok(())
}

#[test]
fn growth_waits_for_the_data_and_keeps_the_old_block_until_it_is_copied() -> Result<()> {
    let _session = session!();
    let ((a, b), mut x) = (two_streams()?, ints(2)?);
    fill(&x, 5, &a)?;
    on(&b, || thc_cuda::legacy::resize(&mut x, &[4], None))?;
    a.synchronize()?;
    let _reuser = upload(&[9; 2], GPU)?;
    assert_eq!(download::<i32>(&x)?, [5, 5, 0, 0]);
    Ok(())
}

#[test]
fn a_block_dropped_while_another_stream_reads_it_is_not_reused() -> Result<()> {
    let _session = session!();
    let (stream, x, y) = (Stream::new(GPU)?, upload(&[3; 4], GPU)?, ints(4)?);
    let freed = address(&x);
    on(&stream, || copy(&y, &x))?;
    drop(x);
    let _next = upload(&[9; 4], GPU)?;
    assert_eq!(download::<i32>(&y)?, [3; 4]);
    let (first, second) = (ints(4)?, ints(4)?);
    assert!([&_next, &first, &second].map(address).contains(&freed));
    Ok(())
}

#[test]
fn a_block_in_use_is_not_reused_even_if_the_cache_has_no_other() -> Result<()> {
    let _session = session!();
    let whole_segment = || Result::<_>::Ok(view(&ints(3 << 20)?, &[4], &[1], 0));
    let (stream, x, y) = (Stream::new(GPU)?, whole_segment()?, ints(4)?);
    fill(&x, 4, &Stream::current(GPU)?)?;
    on(&stream, || copy(&y, &x))?;
    drop(x);
    assert_eq!(download::<i32>(&whole_segment()?)?, [0; 4]);
    assert_eq!(download::<i32>(&y)?, [4; 4]);
    Ok(())
}

/// Memory that has not even been zeroed, so that only the allocator can order its first use.
fn uninit_ints(length: i64) -> Result<TensorImpl> {
    use c10_core::Allocator;
    // SAFETY: the callers fill it before they read it.
    let data = unsafe { thc_cuda::CudaAllocator.allocate_uninit(GPU, length as usize * 4) }?;
    TensorImpl::dense(Storage::fixed(data), ScalarType::Int.into(), Strided::contiguous(&[length])?)
}

#[test]
fn a_reused_block_waits_for_its_last_owners_even_after_a_merge() -> Result<()> {
    let _session = session!();
    let (result, first, second) = (ints(128)?, upload(&[1; 128], GPU)?, upload(&[2; 128], GPU)?);
    copy(&result, &second)?;
    let freed = address(&first);
    drop(second);
    drop(first);
    let (stream, next) = (Stream::new(GPU)?, uninit_ints(256)?);
    assert_eq!(address(&next), freed);
    fill(&next, 9, &stream)?;
    stream.synchronize()?;
    assert_eq!(download::<i32>(&result)?, [2; 128]);
    Ok(())
}

#[test]
fn another_stream_takes_a_segment_over_only_when_it_is_idle() -> Result<()> {
    let _session = session!();
    let ((a, b), result) = (two_streams()?, pinned(&[0; 4])?);
    on(&a, || copy(&result, &upload(&[4; 4], GPU)?))?;
    let kept = on(&b, || upload(&[9; 4], GPU))?;
    assert_eq!(*result.read::<i32>()?, [4; 4]);
    drop(kept);
    thc_cuda::synchronize(GPU)?;
    let before = thc_cuda::memory_stats(GPU)?.driver_allocations;
    on(&Stream::new(GPU)?, || ints(4))?;
    assert_eq!(thc_cuda::memory_stats(GPU)?.driver_allocations, before);
    Ok(())
}

#[test]
fn emptying_the_cache_waits_for_work_on_dropped_tensors() -> Result<()> {
    let _session = session!();
    for stream in [Stream::default_of(GPU)?, Stream::new(GPU)?] {
        let (result, x) = (pinned(&[0; 4])?, upload(&[6; 4], GPU)?);
        on(&stream, || copy(&result, &x))?;
        drop(x);
        thc_cuda::empty_cache()?;
        assert_eq!(thc_cuda::memory_stats(GPU)?.reserved_bytes, 0);
        assert_eq!(*result.read::<i32>()?, [6; 4]);
    }
    Ok(())
}

/// `owner`'s memory as another library's, of which we know nothing.
fn adopted(owner: &TensorImpl, token: Arc<()>) -> Result<TensorImpl> {
    // SAFETY: the tensor keeps its memory, and no work on it is pending.
    let data = unsafe { thc_cuda::adopt(address(owner), 16, GPU, (owner.clone(), token)) }?;
    TensorImpl::dense(Storage::fixed(data), ScalarType::Int.into(), Strided::contiguous(&[4])?)
}

#[test]
fn adopted_memory_goes_back_once_and_after_our_work() -> Result<()> {
    let _session = session!();
    let (owner, token) = (upload(&[0; 4], GPU)?, Arc::new(()));
    let ours = adopted(&owner, token.clone())?;
    fill(&ours, 8, &Stream::new(GPU)?)?;
    assert_eq!(Arc::strong_count(&token), 2);
    drop(ours);
    assert_eq!((Arc::strong_count(&token), download::<i32>(&owner)?), (1, vec![8; 4]));
    Ok(())
}

#[test]
fn memory_of_an_unknown_allocator_is_used_synchronously() -> Result<()> {
    let _session = session!();
    let owner = upload(&[0; 4], GPU)?;
    let pointer = std::ptr::without_provenance_mut(address(&owner) as usize);
    // SAFETY: the tensor keeps its memory, and no work on it is pending.
    let storage = Storage::fixed(unsafe { DataPtr::from_raw(pointer, 16, GPU, owner) });
    let unknown = TensorImpl::dense(storage, ScalarType::Int.into(), Strided::contiguous(&[4])?)?;
    let x = upload(&[2; 4], GPU)?;
    on(&Stream::new(GPU)?, || copy(&unknown, &x))?;
    assert_eq!(download::<i32>(&unknown)?, [2; 4]);
    Ok(())
}

#[test]
fn a_foreign_stream_is_ordered_in_both_directions() -> Result<()> {
    let _session = session!();
    let ((ours, theirs), x) = (two_streams()?, ints(4)?);
    fill(&x, 1, &ours)?;
    let tail = aten_geometry::plan::CopyPlan::fill(&Strided::new(&[2], &[1], 2)?)?;
    // SAFETY: the stream is alive, and the fill is ordered by the calls around it.
    unsafe {
        thc_cuda::wait_on_raw_stream(x.storage()?, theirs.as_raw())?;
        launch::fill(
            &tail,
            Buffer::new(address(&x), ScalarType::Int),
            &2i32.to_ne_bytes(),
            &theirs,
        )?;
        thc_cuda::record_raw_stream(x.storage()?, theirs.as_raw())?;
    }
    assert_eq!(download::<i32>(&x)?, [1, 1, 2, 2]);
    ours.synchronize()?;
    assert_eq!(download::<i32>(&x)?, [1, 1, 2, 2]);
    Ok(())
}

#[test]
fn raw_handles_of_default_streams_are_recognised() -> Result<()> {
    let _session = session!();
    // SAFETY: the handles are those of default streams.
    let from_raw = |raw| unsafe { Stream::from_raw(GPU, std::ptr::without_provenance_mut(raw)) };
    assert_eq!([from_raw(0)?, from_raw(1)?], [Stream::default_of(GPU)?, Stream::current(GPU)?]);
    assert_eq!(from_raw(2).unwrap_err().kind(), ErrorKind::Unsupported);
    Ok(())
}

#[test]
fn a_worker_enters_the_captured_stream() -> Result<()> {
    let _session = session!();
    let stream = Stream::new(GPU)?;
    let state = on(&stream, || Ok(ThreadState::capture()))?;
    let worker = std::thread::spawn(move || {
        let before = Stream::current(Device::CUDA)?;
        let _scope = state.enter();
        Result::<_>::Ok([before, Stream::current(Device::CUDA)?])
    });
    assert_eq!(worker.join().unwrap()?, [Stream::current(GPU)?, stream]);
    Ok(())
}

#[test]
fn guards_restore_the_drivers_context_in_any_order() -> Result<()> {
    let _session = session!(2);
    let context = || cudarc::driver::result::ctx::get_current().unwrap();
    let (before, stream) = (context(), Stream::new(GPU)?);
    let outer = stream.enter()?;
    let first = context();
    let inner = enter_device(OTHER_GPU)?;
    let second = context();
    assert!(first.is_some() && second.is_some() && first != second);
    assert_eq!(ints(1)?.device()?, OTHER_GPU);
    assert_eq!(Stream::current(GPU)?, stream);
    upload(&[1], GPU)?;
    drop(outer);
    assert_eq!((current_device(), context()), (OTHER_GPU, second));
    assert_eq!(Stream::current(GPU)?, Stream::default_of(GPU)?);
    drop(inner);
    assert_eq!((current_device(), context()), (GPU, before));
    Ok(())
}

#[test]
fn threads_share_a_tensor_from_streams_of_their_own() -> Result<()> {
    let _session = session!();
    let shared = ints(64)?;
    let work = |value| {
        let stream = Stream::new(GPU)?;
        let _scope = stream.enter()?;
        (0..20).try_for_each(|_| {
            let own = ints(64)?;
            fill(&own, value, &stream)?;
            copy(&shared, &own)?;
            let seen = download::<i32>(&shared)?;
            assert!(seen[0] > 0 && seen.iter().all(|&other| other == seen[0]), "{seen:?}");
            Ok(())
        })
    };
    std::thread::scope(|scope| {
        let threads = [1, 2, 3].map(|value| scope.spawn(move || work(value)));
        threads.into_iter().try_for_each(|thread| thread.join().unwrap())
    })
}
