use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::threads::for_each_range;

/// Callers outnumber the helpers, and helpers become callers, so nobody can count on a helper.
#[test]
fn each_item_is_done_once_however_busy_the_helpers_are() {
    let counts: Vec<_> = (0..100 * 9).map(|_| AtomicUsize::new(0)).collect();
    let caller = || {
        for_each_range(3, 100, 7, &|rows| {
            for row in rows {
                for_each_range(4, 9, 1, &|columns| {
                    columns.for_each(|column| _ = counts[row * 9 + column].fetch_add(1, Relaxed));
                });
            }
        });
    };
    std::thread::scope(|scope| (0..8).for_each(|_| _ = scope.spawn(caller)));
    assert!(counts.iter().all(|count| count.load(Relaxed) == 8));
}
