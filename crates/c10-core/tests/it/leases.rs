use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use c10_core::*;

use crate::{refusal, tensor};

fn bytes(storage: &Storage, range: std::ops::Range<i64>) -> Region<'_> {
    Region::new(storage, ScalarType::Byte.into(), range).unwrap()
}

#[derive(Default)]
struct CountingFence {
    waits: AtomicUsize,
    is_done: bool,
}

impl Fence for CountingFence {
    fn wait(&self) -> Result<()> {
        self.waits.fetch_add(1, SeqCst);
        Ok(())
    }

    fn is_done(&self) -> bool {
        self.is_done
    }
}

#[test]
fn guards_conflict_only_where_their_ranges_meet() -> Result<()> {
    let storage = Storage::new(8, Device::CPU)?;
    let _reader = Lease::new(bytes(&storage, 0..4).shared())?;
    let _second_reader = Lease::new(bytes(&storage, 2..6).shared())?;
    let writer = Lease::new(bytes(&storage, 6..8).exclusive())?;
    assert_eq!(refusal(Lease::new(bytes(&storage, 3..4).exclusive())), ErrorKind::Busy);
    assert_eq!(refusal(Lease::new(bytes(&storage, 7..8).shared())), ErrorKind::Busy);
    assert_eq!(refusal(storage.resize(16)), ErrorKind::Busy);
    Lease::new(bytes(&storage, 7..7).exclusive())?;
    drop(writer);
    Lease::new(bytes(&storage, 7..8).shared())?;
    Ok(())
}

#[test]
fn an_operator_takes_all_its_leases_or_none() -> Result<()> {
    let storages = [Storage::new(4, Device::CPU)?, Storage::new(4, Device::CPU)?];
    for (held, free) in [(&storages[0], &storages[1]), (&storages[1], &storages[0])] {
        let _guard = held.read_bytes()?;
        // SAFETY: the call is refused, so nothing is held.
        let leases = unsafe {
            OperatorLeases::acquire(&[bytes(free, 0..4).exclusive(), bytes(held, 0..4).exclusive()])
        };
        assert_eq!(refusal(leases), ErrorKind::Busy);
        free.write_bytes()?;
    }
    Ok(())
}

#[test]
fn operators_take_turns_in_either_order() {
    let (a, b) = (Storage::new(1, Device::CPU).unwrap(), Storage::new(1, Device::CPU).unwrap());
    let rounds = if cfg!(miri) { 10 } else { 5000 };
    std::thread::scope(|scope| {
        for (first, second) in [(&a, &b), (&b, &a)] {
            scope.spawn(move || {
                for _ in 0..rounds {
                    let accesses =
                        [bytes(first, 0..1).exclusive(), bytes(second, 0..1).exclusive()];
                    // SAFETY: only leased bytes are touched, and nothing else happens meanwhile.
                    unsafe {
                        let leases = OperatorLeases::acquire(&accesses).unwrap();
                        for byte in [leases.base(first), leases.base(second)] {
                            *byte = (*byte).wrapping_add(1);
                        }
                    }
                }
            });
        }
    });
    assert_eq!(a.read_bytes().unwrap()[0], (2 * rounds) as u8);
}

#[test]
fn a_fence_is_waited_on_by_whoever_conflicts_or_frees() -> Result<()> {
    let (storage, fence) = (Storage::new(8, Device::CPU)?, Arc::new(CountingFence::default()));
    Lease::new(bytes(&storage, 0..4).shared())?.into_fence(fence.clone());
    storage.read_bytes()?;
    Lease::new(bytes(&storage, 4..8).exclusive())?;
    assert_eq!(fence.waits.load(SeqCst), 0);

    storage.write_bytes()?;
    storage.write_bytes()?;
    assert_eq!(fence.waits.load(SeqCst), 1);

    storage.write_bytes()?.into_lease().into_fence(fence.clone());
    drop(storage);
    assert_eq!((fence.waits.load(SeqCst), Arc::strong_count(&fence)), (2, 1));
    Ok(())
}

#[test]
fn finished_fences_do_not_pile_up() -> Result<()> {
    let (storage, fence) = (
        Storage::new(8, Device::CPU)?,
        Arc::new(CountingFence { is_done: true, ..Default::default() }),
    );
    for _ in 0..10 {
        storage.read_bytes()?.into_lease().into_fence(fence.clone());
    }
    assert_eq!(Arc::strong_count(&fence), 1);
    Ok(())
}

#[test]
fn a_pinned_storage_can_be_written_but_not_moved() -> Result<()> {
    let mut exported = tensor(&[1u8, 2], &[2]);
    let pin = exported.storage()?.pin();
    exported.write::<u8>()?[0] = 7;
    assert_eq!(refusal(pin.storage().resize(3)), ErrorKind::Busy);
    assert_eq!(refusal(exported.extend(1, 0.0)), ErrorKind::Busy);
    assert_eq!(refusal(exported.ensure_data(ScalarType::Long.into())), ErrorKind::Busy);
    assert_eq!(*exported.read::<u8>()?, [7, 2]);
    drop(pin);
    exported.extend(1, 0.0)
}

#[test]
fn a_view_of_a_shrunk_storage_is_an_error() -> Result<()> {
    let view = tensor(&[1i32, 2, 3], &[3]);
    view.storage()?.resize(8)?;
    assert_eq!(refusal(view.read::<i32>()), ErrorKind::OutOfRange);
    assert_eq!(refusal(view.write::<i32>()), ErrorKind::OutOfRange);
    assert_eq!(view.version_counter().unwrap().get(), 0);
    view.storage()?.resize(12)?;
    assert_eq!(*view.read::<i32>()?, [1, 2, 0]);
    Ok(())
}

#[test]
fn typed_guards_refuse_what_they_cannot_give() -> Result<()> {
    let mut flags = tensor(&[0u8, 2], &[2]);
    assert_eq!(refusal(flags.read::<i8>()), ErrorKind::Dtype);
    flags.set_dtype(ScalarType::Bool.into())?;
    assert_eq!(refusal(flags.read::<bool>()), ErrorKind::Dtype);

    static WORDS: [u16; 2] = [0; 2];
    let odd = Storage::from_owner(&bytemuck::cast_slice::<u16, u8>(&WORDS)[1..]);
    let foreign = TensorImpl::dense(odd, ScalarType::Short.into(), Strided::contiguous(&[1])?)?;
    assert_eq!(refusal(foreign.read::<i16>()), ErrorKind::Misaligned);
    assert_eq!(refusal(foreign.storage()?.write_bytes()), ErrorKind::ReadOnly);
    assert_eq!(refusal(foreign.storage()?.resize(8)), ErrorKind::InvalidState);
    assert_eq!(refusal(Storage::new(4, Device::META)?.read_bytes()), ErrorKind::Device);
    Ok(())
}

#[test]
#[cfg(not(miri))]
fn new_memory_reads_as_zero_even_when_a_block_could_be_reused() -> Result<()> {
    for nbytes in [1, 1023, 1024, 200_001, 190_000, 3 << 20, (9 << 20) + 5] {
        Storage::new(nbytes, Device::CPU)?.write_bytes()?.fill(0xff);
        let fresh = Storage::new(nbytes, Device::CPU)?.read_bytes()?;
        assert!(fresh.iter().all(|&byte| byte == 0) && fresh.as_ptr().addr() % 64 == 0);
    }
    assert_eq!(refusal(Storage::new(usize::MAX, Device::CPU)), ErrorKind::OutOfMemory);
    assert_eq!(refusal(Storage::new(1 << 60, Device::CPU)), ErrorKind::OutOfMemory);
    Ok(())
}

#[test]
#[cfg(not(miri))]
fn a_crowd_of_guards_conflicts_as_a_few_do() -> Result<()> {
    // Searched one by one, this many would take minutes.
    const COUNT: i64 = 100_000;
    let storage = Storage::new(4 * COUNT as usize, Device::CPU)?;
    let region = |bytes| Region::new(&storage, ScalarType::Byte.into(), bytes).unwrap();
    let mut guards = Vec::new();
    for start in (0..COUNT).map(|index| 4 * index) {
        guards.push(Lease::new(region(start..start + 1).exclusive())?);
        for _ in 0..2 {
            guards.push(Lease::new(region(start + 1..start + 3).shared())?);
        }
    }
    let last = 4 * (COUNT - 1);
    let is_free = |access| Lease::new(access).is_ok();
    assert!(!is_free(region(last - 1..last + 1).shared()));
    assert!(is_free(region(last + 1..last + 4).shared()));
    assert!(is_free(region(last + 3..last + 4).exclusive()));
    for _ in 0..2 {
        assert!(!is_free(region(last + 2..last + 4).exclusive()));
        guards.pop();
    }
    assert!(is_free(region(last + 1..last + 4).exclusive()));
    guards.drain(..100);
    assert_eq!(refusal(storage.resize(1)), ErrorKind::Busy);
    drop(guards);
    storage.resize(1)
}
