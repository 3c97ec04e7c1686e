//! The real lease table under loom, which tries each order in which threads can take their steps,
//! and fails on a deadlock or on two accesses that nothing orders. `cargo xtask sanitize` runs it.

use std::ops::Range;
use std::sync::Arc;

use loom::cell::UnsafeCell;
use loom::sync::atomic::{AtomicBool, Ordering::SeqCst};
use loom::sync::{Condvar, Mutex};
use loom::thread;

use crate::{
    DataPtr, Device, ErrorKind, Fence, Lease, OperatorLeases, Region, Result, ScalarType, Storage,
    Strided, Turn,
};

/// A storage of two bytes, with a cell for each by which loom sees who touches it.
#[derive(Clone)]
struct Watched {
    storage: Storage,
    cells: Arc<[UnsafeCell<()>; 2]>,
}

impl Watched {
    fn of(storage: Storage) -> Self {
        #[expect(clippy::arc_with_non_send_sync, reason = "loom's threads share one real one")]
        Self { storage, cells: Arc::new([(); 2].map(UnsafeCell::new)) }
    }

    fn new() -> Self {
        Self::of(Storage::new(2, Device::CPU).unwrap())
    }

    /// Two storages in the order of their ids, so that every run takes the same steps.
    fn pair() -> [Self; 2] {
        let mut pair = [Self::new(), Self::new()];
        pair.sort_by_key(|watched| watched.storage.id());
        pair
    }

    fn region(&self, bytes: Range<i64>) -> Region<'_> {
        Region::new(&self.storage, ScalarType::Byte.into(), bytes).unwrap()
    }

    /// # Safety
    /// `base` is from a lease that covers byte `at`.
    unsafe fn load(&self, base: *mut u8, at: i64) -> u8 {
        // SAFETY: the caller's lease keeps byte `at` alive, and writers away from it.
        self.cells[at as usize].with(|_| unsafe { base.add(at as usize).read() })
    }

    /// # Safety
    /// `base` is from an exclusive lease that covers byte `at`.
    unsafe fn store(&self, base: *mut u8, at: i64, value: u8) {
        // SAFETY: the caller's exclusive lease keeps byte `at` alive and to itself.
        self.cells[at as usize].with_mut(|_| unsafe { base.add(at as usize).write(value) });
    }

    /// The operator `self[to] = src[from] + 1`.
    fn step(&self, to: i64, src: &Self, from: i64) -> Result<()> {
        let accesses = [self.region(to..to + 1).exclusive(), src.region(from..from + 1).shared()];
        // SAFETY: no user code runs under the leases, which cover both bytes.
        unsafe {
            let leases = OperatorLeases::acquire(&accesses)?;
            let value = src.load(leases.base(&src.storage), from);
            self.store(leases.base(&self.storage), to, value + 1);
        }
        Ok(())
    }

    /// The operator that reads one byte.
    fn peek(&self, at: i64) -> Result<u8> {
        // SAFETY: the lease covers byte `at`, and no other lease is taken while it is held.
        unsafe {
            let leases = OperatorLeases::acquire(&[self.region(at..at + 1).shared()])?;
            Ok(self.load(leases.base(&self.storage), at))
        }
    }

    fn spawn<R: 'static>(&self, work: impl FnOnce(Self) -> R + 'static) -> thread::JoinHandle<R> {
        let watched = self.clone();
        thread::spawn(move || work(watched))
    }
}

/// Whether it worked. The one refusal that a race may cause is `Busy`.
fn worked<T>(result: Result<T>) -> bool {
    result.inspect_err(|error| assert_eq!(error.kind(), ErrorKind::Busy, "{error}")).is_ok()
}

#[derive(Default)]
struct Transfer {
    is_done: Mutex<bool>,
    ended: Condvar,
}

impl Transfer {
    fn end(&self) {
        *self.is_done.lock().unwrap() = true;
        self.ended.notify_all();
    }
}

impl Fence for Transfer {
    fn wait(&self) -> Result<()> {
        let mut is_done = self.is_done.lock().unwrap();
        while !*is_done {
            is_done = self.ended.wait(is_done).unwrap();
        }
        Ok(())
    }

    fn is_done(&self) -> bool {
        *self.is_done.lock().unwrap()
    }
}

/// Checks every schedule with at most `preemptions`, or every one at all.
fn check(preemptions: Option<usize>, scenario: impl Fn() + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound = preemptions;
    builder.check(scenario);
}

#[test]
fn copies_in_opposite_directions_take_turns() {
    check(None, || {
        let [a, b] = Watched::pair();
        let source = b.clone();
        let other = a.spawn(move |a| a.step(0, &source, 0));
        b.step(0, &a, 0).unwrap();
        other.join().unwrap().unwrap();
        assert_eq!(a.peek(0).unwrap() + b.peek(0).unwrap(), 3);
    });
}

#[test]
fn three_operators_queue_without_deadlock() {
    check(Some(4), || {
        let [a, b] = Watched::pair();
        let (to_a, to_b) = (b.clone(), b.clone());
        let others = [a.spawn(move |a| a.step(0, &to_a, 1)), a.spawn(move |a| to_b.step(1, &a, 1))];
        a.step(1, &a, 0).unwrap();
        others.into_iter().for_each(|other| other.join().unwrap().unwrap());
    });
}

#[test]
fn a_reader_does_not_overtake_a_writer_that_waits() {
    check(None, || {
        let a = Watched::new();
        // SAFETY: the threads that start meanwhile are not waited for.
        let first = unsafe { OperatorLeases::acquire(&[a.region(0..1).shared()]) }.unwrap();
        let writer = a.spawn(|a| a.step(0, &a, 0));
        let writer_came_first = a.storage.0.table.has_queue();
        let reader = a.spawn(|a| a.peek(0));
        drop(first);
        let seen = reader.join().unwrap().unwrap();
        assert!(seen == 1 || !writer_came_first);
        writer.join().unwrap().unwrap();
    });
}

#[test]
fn nothing_comes_between_the_steps_of_a_turn() {
    check(Some(4), || {
        let a = Watched::new();
        let others = [(); 2].map(|()| a.spawn(|a| a.step(0, &a, 0)));
        // SAFETY: both steps are within the turn.
        let turn = unsafe { Turn::take(&[a.region(0..1).shared()]) }.unwrap();
        assert_eq!(a.peek(0).unwrap(), a.peek(0).unwrap());
        drop(turn);
        others.into_iter().for_each(|other| other.join().unwrap().unwrap());
    });
}

#[test]
fn a_guard_waits_for_operators_and_they_never_wait_for_it() {
    check(Some(5), || {
        let a = Watched::new();
        let others = [(); 2].map(|()| a.spawn(|a| a.step(0, &a, 0)));
        let guard = Lease::new(a.region(0..2).exclusive()).unwrap();
        // SAFETY: the guard covers the byte.
        let seen = unsafe { a.load(guard.base(), 0) };
        // The guard is still held, so an operator that waited for it would never end.
        let steps = others.map(|other| u8::from(worked(other.join().unwrap())));
        assert_eq!(seen, steps[0] + steps[1]);
    });
}

#[test]
fn guards_exclude_each_other_only_where_they_meet() {
    check(None, || {
        let a = Watched::new();
        let write = |a: Watched, at| {
            let guard = Lease::new(a.region(at..at + 1).exclusive())?;
            // SAFETY: the guard covers the byte.
            unsafe { a.store(guard.base(), at, 1) };
            Ok(())
        };
        let (rival, neighbour) = (a.spawn(move |a| write(a, 0)), a.spawn(move |a| write(a, 1)));
        assert!(worked(write(a, 0)) | worked(rival.join().unwrap()));
        assert!(worked(neighbour.join().unwrap()));
    });
}

#[test]
fn a_refused_operator_holds_nothing() {
    check(None, || {
        let [a, b] = Watched::pair();
        let (_guard, source) = (b.storage.write_bytes().unwrap(), b.clone());
        let refused = a.spawn(move |a| a.step(0, &source, 0));
        a.step(0, &a, 0).unwrap();
        assert!(!worked(refused.join().unwrap()));
        assert_eq!(*a.storage.write_bytes().unwrap(), [1, 0]);
    });
}

#[test]
fn reallocation_loses_no_write_and_growth_never_shrinks() {
    check(Some(4), || {
        let a = Watched::new();
        let others = [3, 4].map(|nbytes| a.spawn(move |a| a.storage.grow_to(nbytes)));
        a.step(1, &a, 1).unwrap();
        others.into_iter().for_each(|other| other.join().unwrap().unwrap());
        assert_eq!(*a.storage.read_bytes().unwrap(), [0, 1, 0, 0]);
    });
}

#[test]
fn bounds_are_checked_as_the_lease_is_granted() {
    check(None, || {
        let a = Watched::new();
        let shrinker = a.spawn(|a| a.storage.resize(1));
        match Lease::new(a.region(1..2).shared()) {
            Ok(_guard) => assert_eq!(a.storage.nbytes(), 2),
            Err(error) => assert_eq!(error.kind(), ErrorKind::OutOfRange),
        }
        assert_eq!(worked(shrinker.join().unwrap()), a.storage.nbytes() == 1);
    });
}

#[test]
fn a_pinned_block_stays_where_it_is() {
    check(None, || {
        let a = Watched::new();
        let grower = a.spawn(|a| a.storage.resize(3));
        let pinned = a.storage.pin();
        let has_grown = worked(grower.join().unwrap());
        let now = a.storage.pin();
        assert_eq!((now.base(), now.nbytes()), (pinned.base(), pinned.nbytes()));
        assert_eq!(has_grown, now.nbytes() == 3);
    });
}

#[test]
fn whoever_conflicts_with_a_transfer_waits_for_its_fence() {
    check(Some(3), || {
        let a = Watched::new();
        // SAFETY: the threads that start meanwhile are not waited for.
        let leases = unsafe { OperatorLeases::acquire(&[a.region(0..1).exclusive()]) }.unwrap();
        let (base, transfer) = (leases.base(&a.storage), Arc::new(Transfer::default()));
        let (reader, grower) = (a.spawn(|a| a.peek(0)), a.spawn(|a| a.storage.resize(3)));
        leases.into_fence(&a.storage, transfer.clone());
        // SAFETY: the lease lasts until the transfer ends.
        unsafe { a.store(base, 0, 7) };
        transfer.end();
        assert_eq!(reader.join().unwrap().unwrap(), 7);
        grower.join().unwrap().unwrap();
        assert_eq!(*a.storage.read_bytes().unwrap(), [7, 0, 0]);
    });
}

#[test]
fn nothing_is_held_while_a_fence_is_waited_for() {
    check(None, || {
        let [a, b] = Watched::pair();
        let transfer = Arc::new(Transfer::default());
        Lease::new(b.region(0..1).exclusive()).unwrap().into_fence(transfer.clone());
        let waiter = a.spawn(move |a| a.step(0, &b, 0));
        // The transfer ends only after a write to the storage that the waiter leases first.
        a.step(0, &a, 0).unwrap();
        transfer.end();
        waiter.join().unwrap().unwrap();
    });
}

#[test]
fn a_block_is_freed_after_its_transfer() {
    struct Owner(Arc<AtomicBool>);
    impl Drop for Owner {
        fn drop(&mut self) {
            self.0.store(true, SeqCst);
        }
    }
    check(None, || {
        let (mut bytes, is_freed) = ([0u8; 2], Arc::new(AtomicBool::new(false)));
        let owner = Owner(is_freed.clone());
        // SAFETY: the array outlives the storage, and nothing else touches it.
        let data = unsafe { DataPtr::from_raw(bytes.as_mut_ptr(), 2, Device::CPU, owner) };
        let (a, transfer) = (Watched::of(Storage::fixed(data)), Arc::new(Transfer::default()));
        Lease::new(a.region(0..2).shared()).unwrap().into_fence(transfer.clone());
        let dropper = thread::spawn(move || drop(a));
        assert!(!is_freed.load(SeqCst));
        transfer.end();
        dropper.join().unwrap();
        assert!(is_freed.load(SeqCst));
    });
}

/// Two rows of two bytes, with a cell for each column.
fn matrix() -> (Watched, [Strided; 2]) {
    let columns = [0, 1].map(|column| Strided::new(&[2], &[2], column).unwrap());
    (Watched::of(Storage::new(4, Device::CPU).unwrap()), columns)
}

fn column<'a>(matrix: &'a Watched, layout: &'a Strided) -> Region<'a> {
    Region::spanning(&matrix.storage, ScalarType::Byte.into(), layout).unwrap().only(layout)
}

fn write_under_guard(matrix: &Watched, layout: &Strided) -> Result<()> {
    let guard = Lease::new(column(matrix, layout).exclusive())?;
    // SAFETY: the guard has the column's first byte.
    unsafe { matrix.store(guard.base(), layout.offset(), 1) };
    Ok(())
}

#[test]
fn guards_that_interleave_exclude_each_other_only_on_shared_elements() {
    check(None, || {
        let (a, [left, right]) = matrix();
        let same = left.clone();
        let rival = a.spawn(move |a| write_under_guard(&a, &same));
        let neighbour = a.spawn(move |a| write_under_guard(&a, &right));
        assert!(worked(write_under_guard(&a, &left)) | worked(rival.join().unwrap()));
        assert!(worked(neighbour.join().unwrap()));
    });
}

#[test]
fn an_operator_passes_a_guard_in_its_gaps_unless_it_wants_those_too() {
    check(Some(4), || {
        let (a, [left, right]) = matrix();
        let guard = a.spawn(move |a| write_under_guard(&a, &right));
        let whole = a.spawn(|a| {
            // SAFETY: no user code runs under the lease, which covers the byte.
            unsafe {
                let leases = OperatorLeases::acquire(&[a.region(0..3).shared()])?;
                Ok(a.load(leases.base(&a.storage), 1))
            }
        });
        // SAFETY: no user code runs under the lease, which has the column's first byte.
        unsafe {
            let leases = OperatorLeases::acquire(&[column(&a, &left).exclusive()]).unwrap();
            a.store(leases.base(&a.storage), 0, 1);
        }
        assert!(worked(guard.join().unwrap()));
        worked(whole.join().unwrap());
    });
}

#[test]
fn a_glance_sees_no_write_midway_and_blocks_nobody() {
    check(None, || {
        let [a, b] = Watched::pair();
        let source = b.clone();
        let writer = a.spawn(move |a| a.step(0, &source, 0));
        let regions = [b.region(0..1), a.region(0..1)];
        // SAFETY: it only loads a byte, which its region covers.
        let seen =
            unsafe { OperatorLeases::glance(regions, |[_, it]| Some(a.load(it.cast_mut(), 0))) };
        assert!(matches!(seen, None | Some(0 | 1)));
        writer.join().unwrap().unwrap();
    });
}
