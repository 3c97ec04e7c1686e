//! Implementations of the safe traits that lie, panic or call back in.

use std::cell::{Cell, RefCell};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use c10_core::dispatch::{Call, DispatchMode, Operator, Returned};
use c10_core::{
    Device, DispatchKey, DispatchKeySet, Error, ErrorKind, Fence, Lease, Metadata, Policy, Result,
    ScalarType, Storage, Subclass, TensorImpl, TypeMeta, modes,
};

use crate::{refusal, tensor};

fn panics<T>(work: impl FnOnce() -> T) -> bool {
    catch_unwind(AssertUnwindSafe(work)).is_err()
}

/// Unwinds without printing.
fn unwind() -> ! {
    std::panic::resume_unwind(Box::new(()))
}

#[derive(Clone, Copy, PartialEq)]
enum Moment {
    Default,
    Clone,
    Drop,
}

type Hook = Box<dyn FnOnce()>;

thread_local! {
    static HOOK: RefCell<Option<(Moment, Hook)>> = const { RefCell::new(None) };
    static ALIVE: Cell<isize> = const { Cell::new(0) };
}

/// Has the next [`Meddler`] that reaches `moment` on this thread run `hook`.
fn at(moment: Moment, hook: impl FnOnce() + 'static) {
    HOOK.set(Some((moment, Box::new(hook))));
}

fn reach(moment: Moment) {
    let due = HOOK.with_borrow_mut(|hook| hook.take_if(|(awaited, _)| *awaited == moment));
    due.into_iter().for_each(|(_, hook)| hook());
}

fn hook_has_run() -> bool {
    HOOK.take().is_none()
}

/// An element, an owner, a mode or a subclass that runs a test's code in its own.
struct Meddler(Box<u8>);

impl Meddler {
    fn new(value: u8) -> Self {
        ALIVE.set(ALIVE.get() + 1);
        Self(Box::new(value))
    }
}

impl Default for Meddler {
    fn default() -> Self {
        reach(Moment::Default);
        Self::new(0)
    }
}

impl Clone for Meddler {
    fn clone(&self) -> Self {
        reach(Moment::Clone);
        Self::new(*self.0)
    }
}

impl Drop for Meddler {
    fn drop(&mut self) {
        ALIVE.set(ALIVE.get() - 1);
        reach(Moment::Drop);
    }
}

impl DispatchMode for Meddler {
    fn dispatch(&self, call: Call<'_>) -> Result<Returned> {
        call.forward()
    }
}

impl Subclass for Meddler {
    fn policy(&self) -> Policy {
        Policy::empty()
    }
}

impl Fence for Meddler {
    fn wait(&self) -> Result<()> {
        reach(Moment::Default);
        Ok(())
    }
}

/// Three meddlers, of which the first holds 7.
fn meddlers() -> Result<TensorImpl> {
    let mut objects = tensor::<u8>(&[], &[3]);
    objects.ensure_data(TypeMeta::of::<Meddler>()?)?;
    *objects.write::<Meddler>()?[0].0 = 7;
    Ok(objects)
}

#[test]
fn the_vector_behind_a_storage_cannot_be_named() -> Result<()> {
    let bytes = tensor(&[1u8, 2], &[1]);
    // It would give the second byte too, which a write guard may hold.
    assert!(Lease::new(bytes.region()?.shared())?.owner::<Vec<u8>>().is_none());
    Ok(())
}

#[test]
fn an_element_that_panics_leaves_the_storage_as_it_was() -> Result<()> {
    for moment in [Moment::Default, Moment::Clone, Moment::Drop] {
        let mut objects = meddlers()?;
        at(moment, || unwind());
        assert!(panics(|| objects.extend(2, 0.0)));
        assert_eq!(objects.sizes()?, [3]);
        assert_eq!(*objects.write::<Meddler>()?[0].0, 7);
        drop(objects);
        assert_eq!(ALIVE.get(), 0);
    }
    Ok(())
}

#[test]
fn an_element_that_reaches_for_its_storage_as_that_moves_is_refused() -> Result<()> {
    let mut objects = meddlers()?;
    let alias = objects.clone();
    at(Moment::Clone, move || {
        assert_eq!(refusal(alias.write::<Meddler>()), ErrorKind::Busy);
        assert_eq!(refusal(alias.storage().unwrap().resize(0)), ErrorKind::Busy);
    });
    objects.extend(2, 0.0)?;
    assert!(hook_has_run());
    Ok(())
}

#[test]
fn a_storage_that_is_retyped_as_it_grows_is_not_read_as_the_old_type() -> Result<()> {
    let mut objects = meddlers()?;
    let mut alias = objects.clone();
    at(Moment::Default, move || alias.ensure_data(ScalarType::Long.into()).unwrap());
    assert_eq!(refusal(objects.extend(2, 0.0)), ErrorKind::Dtype);
    assert_eq!(refusal(objects.read::<Meddler>()), ErrorKind::Dtype);
    assert_eq!(ALIVE.get(), 0);
    Ok(())
}

#[test]
fn a_destructor_can_use_the_storage_that_drops_it() -> Result<()> {
    let objects = meddlers()?;
    let storage = objects.storage()?.clone();
    at(Moment::Drop, move || storage.resize(2 * size_of::<Meddler>()).unwrap());
    objects.storage()?.resize(0)?;
    assert!(hook_has_run() && ALIVE.get() == 2);
    Ok(())
}

#[test]
fn a_pinned_storage_is_not_read_by_the_reallocation_that_it_refuses() -> Result<()> {
    let mut objects = meddlers()?;
    let _pinned = objects.storage()?.pin();
    at(Moment::Clone, || ());
    assert_eq!(refusal(objects.extend(2, 0.0)), ErrorKind::Busy);
    assert!(!hook_has_run());
    Ok(())
}

#[test]
fn an_owner_is_asked_for_its_bytes_once() -> Result<()> {
    struct Fickle(AtomicUsize);
    impl AsRef<[u8]> for Fickle {
        fn as_ref(&self) -> &[u8] {
            if self.0.fetch_add(1, Relaxed) == 0 { &[1] } else { &[2; 4096] }
        }
    }
    assert_eq!(*Storage::from_owner(Fickle(AtomicUsize::new(0))).read_bytes()?, [1]);
    Ok(())
}

#[test]
fn a_fence_can_panic_or_use_its_storage() -> Result<()> {
    let storage = Storage::new(4, Device::CPU)?;
    let hand_over =
        || storage.write_bytes().map(|it| it.into_lease().into_fence(Arc::new(Meddler::new(0))));
    hand_over()?;
    at(Moment::Default, || unwind());
    assert!(panics(|| storage.read_bytes()));
    // The lease stayed, so the fence is asked again. What it does meanwhile is seen.
    let alias = storage.clone();
    at(Moment::Default, move || alias.resize(2).unwrap());
    assert_eq!(refusal(storage.read_bytes()), ErrorKind::OutOfRange);

    hand_over()?;
    let alias = storage.clone();
    at(Moment::Drop, move || alias.write_bytes().unwrap()[0] = 9);
    assert_eq!(*storage.read_bytes()?, [9, 0]);
    Ok(())
}

#[test]
fn memory_whose_transfer_cannot_be_waited_for_is_never_used_or_freed() -> Result<()> {
    struct Broken;
    impl Fence for Broken {
        fn wait(&self) -> Result<()> {
            Err(Error::new(ErrorKind::Device, "lost"))
        }
    }
    let bytes: Arc<[u8]> = Arc::new([1, 2]);
    let storage = Storage::from_owner(bytes.clone());
    storage.read_bytes()?.into_lease().into_fence(Arc::new(Broken));
    assert_eq!(refusal(storage.write_bytes()), ErrorKind::Device);
    drop(storage);
    assert_eq!(Arc::strong_count(&bytes), 2);
    Ok(())
}

#[test]
fn a_forgotten_guard_blocks_nobody_for_long() -> Result<()> {
    let storage = Storage::new(4, Device::CPU)?;
    std::mem::forget(storage.write_bytes()?);
    assert_eq!(refusal(storage.read_bytes()), ErrorKind::Busy);
    assert_eq!(refusal(storage.resize(8)), ErrorKind::Busy);
    Ok(())
}

#[test]
fn a_destructor_can_change_the_modes_that_drop_it() {
    for drops_inner_first in [true, false] {
        let outer = modes::push(Arc::new(Meddler::new(0)));
        let inner = (modes::attach(Meddler::new(0)), modes::ThreadState::capture().enter());
        at(Moment::Drop, || drop(modes::push(Arc::new(Meddler::new(0)))));
        if drops_inner_first {
            drop((inner, outer));
        } else {
            drop((outer, inner));
        }
        assert!(hook_has_run() && ALIVE.get() == 0 && !modes::is_dispatch_mode_active());
    }
}

#[test]
fn modes_can_be_used_while_their_thread_ends() {
    struct Late(Arc<AtomicUsize>);
    impl Drop for Late {
        fn drop(&mut self) {
            let _scope = modes::push(Arc::new(|call: Call<'_>| call.forward()));
            let copy = tensor(&[1u8], &[1]).shallow_copy_and_detach(None, Metadata::Mutable);
            self.0.fetch_add(usize::from(copy.is_ok()), Relaxed);
        }
    }
    let copies = Arc::new(AtomicUsize::new(0));
    let late = Late(copies.clone());
    std::thread::spawn(|| std::mem::forget(modes::attach(late))).join().unwrap();
    assert_eq!(copies.load(Relaxed), 1);
}

#[test]
fn a_gradient_that_is_replaced_can_look_at_its_successor() -> Result<()> {
    let (mut weight, mut grad) = (tensor(&[1f32], &[1]), tensor(&[2f32], &[1]));
    grad.set_subclass(Some(Arc::new(Meddler::new(0))));
    weight.set_grad(Some(grad))?;
    let alias = weight.clone();
    at(Moment::Drop, move || assert!(alias.grad().is_none()));
    weight.set_grad(None)?;
    assert!(hook_has_run());
    Ok(())
}

#[test]
fn a_long_chain_of_gradients_is_dropped_without_recursion() -> Result<()> {
    let mut chain = tensor(&[1f32], &[1]);
    let plain = chain.clone();
    for link in 0..if cfg!(miri) { 50 } else { 50_000 } {
        let grad = std::mem::replace(&mut chain, plain.clone());
        if link % 2 == 0 { chain.set_grad(Some(grad)) } else { chain.set_fw_grad(0, grad, false) }?;
    }
    drop(chain);
    assert!(plain.is_storage_unique());
    Ok(())
}

#[test]
fn any_bits_as_keys_lead_to_a_kernel_or_a_refusal() -> Result<()> {
    static ANSWER: Operator<(&TensorImpl,), i64> = Operator::new("hostile::answer");
    ANSWER.register(DispatchKey::Dense, |_, _| Ok(42))?;
    let mut bits = 1u64;
    for round in 0..4000u32 {
        bits = bits.wrapping_mul(0x5851_f42d_4c95_7f2d).wrapping_add(1);
        let keys = DispatchKeySet::from_bits(bits >> (round % 64) & bits.rotate_left(round));
        let mut odd =
            TensorImpl::new_view(Storage::from_vec(vec![0u8]), keys, ScalarType::Byte.into());
        let _scope = modes::force(keys, DispatchKeySet::EMPTY);
        assert!(!format!("{odd:?} {:?}", odd.layout()).is_empty());
        for answer in [ANSWER.redispatch(keys, (&odd,)), ANSWER.call((&odd,))] {
            assert!(
                answer.map_or_else(|error| error.kind() == ErrorKind::Unsupported, |it| it == 42)
            );
        }
        odd.change_backend(Device::META)?;
    }
    Ok(())
}
