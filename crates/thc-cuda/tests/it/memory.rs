//! The caching allocator.

use c10_core::{Device, ErrorKind, Result, ScalarType, Storage};
use thc_cuda::{Stream, empty_cache, memory_stats, set_memory_limit};

use crate::support::*;

const MIB: usize = 1 << 20;

fn bytes(count: usize) -> Result<c10_core::TensorImpl> {
    thc_cuda::empty(&[count as i64], ScalarType::Byte, GPU)
}

#[test]
fn blocks_are_rounded_split_and_merged() -> Result<()> {
    let _session = session!();
    let [a, b, c] = [bytes(1)?, bytes(513)?, bytes(512)?];
    let start = address(&a);
    assert_eq!([address(&b), address(&c)], [start + 512, start + 1536]);
    let stats = memory_stats(GPU)?;
    assert_eq!((stats.allocated_bytes, stats.reserved_bytes), (2048, 2 * MIB as u64));
    drop((a, b));
    assert_eq!(address(&bytes(1536)?), start);
    empty_cache()?;
    assert_eq!(memory_stats(GPU)?.reserved_bytes, 2 * MIB as u64);
    drop(c);
    empty_cache()?;
    let stats = memory_stats(GPU)?;
    assert_eq!((stats.allocated_bytes, stats.reserved_bytes), (0, 0));
    assert!(stats.peak_allocated_bytes >= 2048);
    Ok(())
}

#[test]
fn a_warm_cache_asks_the_driver_for_nothing() -> Result<()> {
    let _session = session!();
    let (stream, staging) = (Stream::new(GPU)?, pinned(&[0u8; 64])?);
    let round = || {
        let _live = [bytes(100)?, bytes(3 * MIB)?, on(&stream, || bytes(11 * MIB))?];
        thc_cuda::copy(&pinned(&[0f32; 64])?, &bytes(64)?)?;
        thc_cuda::copy(&bytes(64)?, &staging)?;
        let device = memory_stats(GPU)?.driver_allocations;
        Result::<_>::Ok((device, thc_cuda::pinned_memory_stats().driver_allocations))
    };
    let warm = round()?;
    assert_eq!([round()?, round()?], [warm; 2]);
    Ok(())
}

#[test]
fn new_memory_reads_as_zero_even_when_it_is_reused() -> Result<()> {
    let _session = session!();
    drop((upload(&[7; 100], GPU)?, pinned(&[7; 100])?));
    assert_eq!(
        on(&Stream::new(GPU)?, || download::<i32>(&on(&Stream::default_of(GPU)?, || ints(100))?))?,
        [0; 100]
    );
    let staging = pinned(&[1u8])?;
    staging.storage()?.resize(3)?;
    assert_eq!(*staging.storage()?.read_bytes()?, [1, 0, 0]);
    assert!(thc_cuda::is_pinned(staging.storage()?));
    assert_eq!(Storage::new(0, Device::CUDA)?.device(), GPU);
    Ok(())
}

#[test]
fn the_limit_refuses_with_figures_and_then_recovers() -> Result<()> {
    let _session = session!();
    set_memory_limit(GPU, Some(8 * MIB as u64))?;
    let (held, refusal) = (bytes(5 * MIB), bytes(4 * MIB));
    let recovered = held.map(drop).and_then(|()| bytes(7 * MIB));
    set_memory_limit(GPU, None)?;
    assert_eq!(
        refusal.unwrap_err().to_string(),
        "cuda:0 has no room for 4194304 bytes: 5242880 are allocated and 5242880 reserved, of a \
         limit of 8388608; drop some tensors or use smaller ones"
    );
    recovered.map(drop)
}

#[test]
fn running_out_releases_the_cache_and_tries_again() -> Result<()> {
    let _session = session!();
    let (free, total) = thc_cuda::mem_get_info(GPU)?;
    let first = bytes(free / 10 * 6)?;
    for hopeless in [free / 10 * 7, total + 1, i64::MAX as usize] {
        assert_eq!(bytes(hopeless).unwrap_err().kind(), ErrorKind::OutOfMemory);
    }
    drop(first);
    let second = bytes(free / 10 * 7)?;
    assert_eq!(download::<u8>(&view(&second, &[2], &[1], 0))?, [0; 2]);
    Ok(())
}

#[test]
fn an_absent_device_is_an_error() -> Result<()> {
    let _session = session!();
    let absent = Device::cuda(thc_cuda::device_count() as u8);
    for device in [absent, Device::CPU] {
        assert_eq!(thc_cuda::check_device(device).unwrap_err().kind(), ErrorKind::Device);
    }
    assert_eq!(thc_cuda::check_device(Device::CUDA)?, GPU);
    assert!(!thc_cuda::device_name(GPU)?.is_empty());
    Ok(())
}

#[test]
fn without_caching_a_storage_is_one_exact_allocation() -> Result<()> {
    let _session = session!().exact();
    let both = [bytes(1)?, bytes(513)?];
    assert_eq!(memory_stats(GPU)?.reserved_bytes, 514);
    drop(both);
    thc_cuda::synchronize(GPU)?;
    let _next = bytes(7)?;
    assert_eq!(memory_stats(GPU)?.reserved_bytes, 7);
    Ok(())
}
