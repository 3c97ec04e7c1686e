//! Counts how often a thread's work for a device has needed the host's arithmetic or its eyes.

use std::cell::Cell;

thread_local!(static TRIPS: Cell<u64> = const { Cell::new(0) });

/// How often this thread has read values from a GPU, or drawn random numbers.
pub fn host_trips() -> u64 {
    TRIPS.get()
}

pub(crate) fn note_host_trip() {
    TRIPS.set(TRIPS.get() + 1);
}
