//! What a forked child finds. There is one test, so that no other's threads are caught by a fork.
#![cfg(all(target_os = "linux", not(miri)))]

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc;

use aten_native::c10_core::OperatorLeases;
use aten_native::{Device, ErrorKind, Result, ScalarType, Tensor};

/// Runs `check` in a child, which an alarm ends if it hangs.
#[track_caller]
fn in_child(check: impl FnOnce() -> Result<()>) {
    // SAFETY: the child runs only `check`, and leaves by `_exit`. The pointer is to a local.
    unsafe {
        let (child, mut status) = (libc::fork(), 0);
        if child == 0 {
            libc::alarm(20);
            libc::_exit(catch_unwind(AssertUnwindSafe(|| check().unwrap())).is_err().into());
        }
        assert_eq!((libc::waitpid(child, &raw mut status, 0), status), (child, 0));
    }
}

fn ones(length: i64) -> Result<Tensor> {
    Tensor::ones([length], ScalarType::Int, Device::CPU)
}

fn the_pool_starts_again() -> Result<()> {
    let large = ones(1 << 20)?;
    in_child(|| {
        assert!(large.deep_clone()?.equal(&large)?);
        assert_eq!(std::fs::read_dir("/proc/self/task").unwrap().count(), 2);
        Ok(())
    });
    Ok(())
}

fn only_what_was_being_written_is_refused() -> Result<()> {
    let both = ones(4)?;
    let (read, written) = (both.narrow(0, 0, 2)?, both.narrow(0, 2, 2)?);
    let accesses = [read.as_impl().region()?.shared(), written.as_impl().region()?.exclusive()];
    let ((taken, is_taken), (forked, is_forked)) = (mpsc::channel(), mpsc::channel::<()>());
    std::thread::scope(|scope| {
        scope.spawn(move || {
            // SAFETY: nothing in this process waits for these leases.
            let _leases = unsafe { OperatorLeases::acquire(&accesses) }.unwrap();
            taken.send(()).unwrap();
            _ = is_forked.recv();
        });
        is_taken.recv().unwrap();
        in_child(|| {
            read.fill_(2)?;
            assert_eq!(read.to_vec::<i32>()?, [2, 2]);
            let error = written.to_vec::<i32>().unwrap_err();
            assert!(error.kind() == ErrorKind::InvalidState && error.to_string().contains("fork"));
            Ok(())
        });
        drop(forked);
    });
    assert_eq!(both.to_vec::<i32>()?, [1; 4]);
    Ok(())
}

/// Forks many times while two threads do `work`, so that one often holds a lock or waits for it.
fn amid(work: impl Fn() + Sync, check: impl Fn() -> Result<()>) {
    let is_done = AtomicBool::new(false);
    std::thread::scope(|scope| {
        for _ in 0..2 {
            scope.spawn(|| {
                while !is_done.load(Relaxed) {
                    work();
                }
            });
        }
        let forks = catch_unwind(AssertUnwindSafe(|| (0..40).for_each(|_| in_child(&check))));
        is_done.store(true, Relaxed);
        forks.unwrap();
    });
}

fn a_busy_tensor_never_hangs_the_child() -> Result<()> {
    let shared = ones(4)?;
    let check = || {
        match shared.to_vec::<i32>() {
            Ok(values) => assert_eq!(values, [1; 4]),
            Err(error) => assert_eq!(error.kind(), ErrorKind::InvalidState),
        }
        Ok(())
    };
    amid(|| shared.fill_(1).unwrap(), check);
    Ok(())
}

fn busy_autograd_state_is_whole_in_the_child() -> Result<()> {
    let mut tensor = ones(4)?.to_dtype(ScalarType::Float)?.as_impl().clone();
    tensor.set_requires_grad(true)?;
    let work = || assert!(tensor.requires_grad() && tensor.grad().is_none());
    amid(work, || {
        work();
        Ok(())
    });
    Ok(())
}

#[test]
fn a_forked_child_works_or_is_refused() -> Result<()> {
    aten_native::set_num_threads(2);
    the_pool_starts_again()?;
    only_what_was_being_written_is_refused()?;
    a_busy_tensor_never_hangs_the_child()?;
    busy_autograd_state_is_whole_in_the_child()
}
