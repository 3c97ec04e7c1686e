//! DLPack and repacking on CUDA. The stand-in driver runs nothing until it is waited for, so a
//! missing wait gives a wrong answer there every time.

use std::fs;
use std::ptr::NonNull;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use aten_interop::dlpack::ffi::{DLDevice, DLManagedTensorVersioned, DLTensor};
use aten_interop::dlpack::{self, Managed};
use aten_interop::{Repack, open, save};
use aten_native::cuda::{self, Stream};
use aten_native::{Device, Result, ScalarType, Tensor};
use cuda_standin::Driver;

const GPU: Device = Device::cuda(0);

/// One test at a time, as another's waits would do this one's work.
fn session() -> Option<(Driver, MutexGuard<'static, ()>)> {
    static TURN: Mutex<()> = Mutex::new(());
    Some((cuda_standin::install()?, TURN.lock().unwrap_or_else(PoisonError::into_inner)))
}

fn on<T>(stream: &Stream, work: impl FnOnce() -> Result<T>) -> Result<T> {
    let _entered = stream.enter();
    work()
}

/// Four zeros, with no work pending.
fn zeros() -> Result<Tensor> {
    let tensor = Tensor::zeros([4], ScalarType::Int, GPU)?;
    cuda::synchronize(GPU).map(|()| tensor)
}

fn content(managed: Managed) -> (DLTensor, Managed) {
    let raw = managed.into_raw();
    // SAFETY: the export is valid, and is taken over once.
    unsafe { (raw.as_ref().dl_tensor, Managed::from_raw(raw)) }
}

/// What another library makes of an export: its address, and nothing of our streams.
fn consume(managed: Managed) -> Result<Tensor> {
    let (content, managed) = content(managed);
    assert_eq!(content.device, DLDevice { device_type: 2, device_id: 0 });
    // SAFETY: the export keeps four integers there, and the test orders its streams.
    unsafe { Tensor::from_blob(content.data.cast(), [4], None, ScalarType::Int, GPU, managed) }
}

/// `tensor` as another library's export, which orders no stream and holds `token` until deleted.
fn produce(tensor: &Tensor, token: Arc<()>, change: fn(&mut DLTensor)) -> Result<Managed> {
    #[repr(C)]
    struct Foreign(DLManagedTensorVersioned, Managed, Arc<()>);

    unsafe extern "C" fn delete(managed: *mut DLManagedTensorVersioned) {
        // SAFETY: it is the first field of a leaked box.
        drop(unsafe { Box::from_raw(managed.cast::<Foreign>()) });
    }
    // SAFETY: -1 names no stream.
    let (mut dl_tensor, ours) = content(unsafe { dlpack::export_for_stream(tensor, -1) }?);
    change(&mut dl_tensor);
    let managed = DLManagedTensorVersioned {
        version: dlpack::ffi::DLPACK_VERSION,
        manager_ctx: std::ptr::null_mut(),
        deleter: Some(delete),
        flags: 0,
        dl_tensor,
    };
    let foreign = NonNull::from(Box::leak(Box::new(Foreign(managed, ours, token))));
    // SAFETY: it is a valid export, and the test orders its streams.
    Ok(unsafe { Managed::from_raw(foreign.cast()) })
}

#[test]
fn the_consumer_s_stream_waits_for_our_work() -> Result<()> {
    let Some(_session) = session() else { return Ok(()) };
    for theirs in [Stream::new(GPU)?, Stream::default_of(GPU)?] {
        let (tensor, ours) = (zeros()?, Stream::new(GPU)?);
        on(&ours, || tensor.fill_(7))?;
        let number = on(&theirs, || dlpack::consumer_stream(GPU))?.unwrap();
        // SAFETY: the stream is alive.
        let consumed = consume(unsafe { dlpack::export_for_stream(&tensor, number) }?)?;
        assert_eq!(on(&theirs, || consumed.to_vec::<i32>())?, [7; 4]);
    }
    // SAFETY: 0 is refused.
    let ambiguous: Result<Managed> = unsafe { dlpack::export_for_stream(&zeros()?, 0) };
    assert!(ambiguous.is_err());
    Ok(())
}

/// Lends `tensor` to a consumer who queues a fill with 3 on a stream that we never hear of.
fn lend_to_be_filled(tensor: &Tensor) -> Result<(Managed, Tensor)> {
    let (content, managed) = content(dlpack::export(tensor)?);
    // SAFETY: the cache keeps four integers there.
    let theirs =
        unsafe { Tensor::from_blob(content.data.cast(), [4], None, ScalarType::Int, GPU, ()) }?;
    on(&Stream::new(GPU)?, || theirs.fill_(3))?;
    Ok((managed, theirs))
}

#[test]
fn our_next_use_after_the_deleter_waits_for_the_consumer_s_work() -> Result<()> {
    let Some(_session) = session() else { return Ok(()) };
    let tensor = zeros()?;
    let (managed, _theirs) = lend_to_be_filled(&tensor)?;
    drop(managed);
    assert_eq!(on(&Stream::new(GPU)?, || tensor.to_vec::<i32>())?, [3; 4]);
    Ok(())
}

#[test]
fn the_deleter_leaves_the_driver_alone_and_the_memory_is_reused_only_later() -> Result<()> {
    let Some((Driver::StandIn(standin), _turn)) = session() else { return Ok(()) };
    let (managed, theirs) = lend_to_be_filled(&zeros()?)?;
    standin.fail_call(100);
    drop(managed);
    assert_eq!(standin.fail_call(0), 100);

    let next = Tensor::zeros([4], ScalarType::Int, GPU)?;
    assert_eq!(next.to_vec::<i32>()?, [0; 4]);
    assert_eq!((theirs.to_vec::<i32>()?, next.to_vec::<i32>()?), (vec![3; 4], vec![0; 4]));
    drop(next);
    cuda::empty_cache()?;
    assert_eq!(cuda::memory_stats(GPU)?.reserved_bytes, 0);
    Ok(())
}

#[test]
fn the_deleter_leaves_the_driver_alone_when_it_holds_the_last_handle_of_an_import() -> Result<()> {
    let Some((Driver::StandIn(standin), _turn)) = session() else { return Ok(()) };
    let (theirs, token) = (zeros()?, Arc::new(()));
    let (managed, _filled) =
        lend_to_be_filled(&dlpack::import(produce(&theirs, token.clone(), |_| {})?)?)?;
    standin.fail_call(100);
    drop(managed);
    assert_eq!((standin.fail_call(0), Arc::strong_count(&token)), (100, 2));
    cuda::empty_cache()?;
    assert_eq!(Arc::strong_count(&token), 1);
    Ok(())
}

#[test]
fn an_import_is_ready_on_every_stream_and_deleted_once() -> Result<()> {
    let Some((driver, _turn)) = session() else { return Ok(()) };
    let host_waits = || match driver {
        Driver::StandIn(standin) => standin.counters().host_waits,
        Driver::Real => 0,
    };
    let (theirs, token) = (zeros()?, Arc::new(()));
    let (producer, named, other) = (Stream::new(GPU)?, Stream::new(GPU)?, Stream::new(GPU)?);
    on(&producer, || theirs.fill_(5))?;
    named.wait(&producer.record()?)?;

    let before = host_waits();
    let ours = on(&named, || dlpack::import(produce(&theirs, token.clone(), |_| {})?))?;
    assert_eq!((ours.device(), host_waits()), (GPU, before));
    assert_eq!(on(&other, || ours.to_vec::<i32>())?, [5; 4]);

    on(&other, || ours.fill_(6))?;
    assert_eq!(Arc::strong_count(&token), 2);
    drop(ours);
    assert_eq!((Arc::strong_count(&token), theirs.to_vec::<i32>()?), (1, vec![6; 4]));
    Ok(())
}

#[test]
fn a_negative_stride_is_copied_on_the_device() -> Result<()> {
    let Some(_session) = session() else { return Ok(()) };
    let theirs = Tensor::from_vec(vec![1, 2, 3, 4], [4])?.to_device(GPU)?;
    cuda::synchronize(GPU)?;
    let backwards = produce(&theirs, Arc::new(()), |content| {
        content.byte_offset = 12;
        content.strides = const { &-1i64 as *const i64 }.cast_mut();
    })?;
    let copy = dlpack::import_copy(backwards)?;
    assert_eq!((copy.device(), copy.to_vec::<i32>()?), (GPU, vec![4, 3, 2, 1]));
    Ok(())
}

#[test]
fn repacking_and_saving_on_the_device_give_the_cpu_s_bytes() -> Result<()> {
    let Some((driver, _turn)) = session() else { return Ok(()) };
    let folder = tempfile::tempdir().unwrap();
    let path = |stem: &str| folder.path().join(format!("{stem}.safetensors"));
    let count = |sizes: &[i64]| {
        let values = (0..sizes.iter().product()).map(|index: i64| index as f32 / 3.0).collect();
        Tensor::from_vec(values, sizes)
    };
    let tensors = [
        ("conv.weight", count(&[3, 4, 2, 2])?),
        ("l.0.weight", count(&[5, 7])?),
        ("l.1.weight", count(&[0, 7])?),
        ("l.2.weight", count(&[2, 7])?),
        ("a.bias", count(&[2])?),
        ("b.bias", count(&[5])?),
        ("flags", Tensor::from_vec(vec![true, false, true], [3])?),
    ];
    save(path("in"), tensors.clone())?;
    save(path("saved"), tensors.map(|(name, tensor)| (name, tensor.to_device(GPU).unwrap())))?;
    assert_eq!(fs::read(path("saved")).unwrap(), fs::read(path("in")).unwrap());

    let recipe = Repack::new()
        .permute("*.weight", [0, 2, 3, 1])
        .permute("*.weight", [1, 0])
        .dtype(ScalarType::BFloat16)
        .pack("l.*", "layers")
        .pad("*.bias", "biases");
    let launches = || match driver {
        Driver::StandIn(standin) => Some(standin.counters().launches),
        Driver::Real => None,
    };
    recipe.run(open(path("in"))?, path("cpu"), |_| {})?;
    let before = launches();
    recipe.device(Device::CUDA).run(open(path("in"))?, path("cuda"), |_| {})?;
    assert!(before.is_none() || launches() >= before.map(|count| count + 5));
    assert_eq!(fs::read(path("cuda")).unwrap(), fs::read(path("cpu")).unwrap());
    Ok(())
}
