use std::sync::Arc;

use c10_core::dispatch::Call;
use c10_core::modes::{self, ModeGuard, ThreadState};
use c10_core::{DispatchKey, DispatchKeySet};

fn state() -> (DispatchKeySet, DispatchKeySet, bool, bool, bool) {
    (
        modes::included(),
        modes::excluded(),
        modes::is_grad_enabled(),
        modes::is_inference(),
        modes::is_dispatch_mode_active(),
    )
}

const SCOPES: [fn() -> ModeGuard; 5] = [
    || modes::inference(true),
    || modes::include(DispatchKey::Tracer),
    || modes::push(Arc::new(|call: Call<'_>| call.forward())),
    || modes::exclude(DispatchKey::Functionalize),
    || modes::grad(true),
];

#[test]
fn a_guard_dropped_out_of_order_leaves_the_other_scopes_in_force() {
    let start = state();
    for skipped in 0..SCOPES.len() {
        let without: Vec<_> =
            (0..SCOPES.len()).filter(|&n| n != skipped).map(|n| SCOPES[n]()).collect();
        let expected = state();
        drop(without);
        assert_eq!(state(), start);

        let mut all = Vec::from(SCOPES.map(|open| open()));
        drop(all.remove(skipped));
        assert_eq!(state(), expected);
    }
    assert_eq!(state(), start);
}

#[test]
fn a_panic_unwinds_the_scopes() {
    let start = state();
    let outcome = std::panic::catch_unwind(|| {
        let _scopes = SCOPES.map(|open| open());
        panic!("inside every scope");
    });
    assert!(outcome.is_err());
    assert_eq!(state(), start);
}

#[test]
fn a_worker_can_borrow_the_state_of_another_thread() {
    let start = state();
    let _scopes = SCOPES.map(|open| open());
    let (captured, expected) = (ThreadState::capture(), state());
    let worker = std::thread::spawn(move || {
        let (before, scope) = (state(), captured.enter());
        let inside = state();
        drop(scope);
        [before, inside, state()]
    });
    assert_eq!(worker.join().unwrap(), [start, expected, start]);
}
