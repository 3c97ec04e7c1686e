//! Host memory that is pinned before any device is in use.
//!
//! The driver pins only within a context, and starting one on a guessed device would cost that
//! device's memory. So such memory is ordinary at first, and is registered when a context starts.

use std::alloc::{self, Layout};
use std::collections::BTreeMap;
use std::ptr;

use c10_core::Result;
use parking_lot::Mutex;

use crate::context::Context;
use crate::driver::{call, cu};

/// The largest page of the hosts that CUDA has. Two registrations must not share one.
const PAGE: usize = 1 << 16;

/// By address: the layout, and the context that has registered it.
static ALL: Mutex<BTreeMap<u64, (Layout, Option<&'static Context>)>> = Mutex::new(BTreeMap::new());

fn pointer<T>(address: u64) -> *mut T {
    ptr::with_exposed_provenance_mut(address as usize)
}

/// The address of new memory, if there is room.
pub(super) fn allocate(bytes: usize) -> Option<u64> {
    let layout = Layout::from_size_align(bytes.max(1), PAGE).ok()?.pad_to_align();
    // SAFETY: the size is not zero.
    let address =
        ptr::NonNull::new(unsafe { alloc::alloc(layout) })?.expose_provenance().get() as u64;
    ALL.lock().insert(address, (layout, None));
    // Another thread may have started a context meanwhile.
    Context::started().take(1).for_each(register_all);
    Some(address)
}

/// What the driver refuses stays ordinary memory, whose transfers are right and only block the
/// host.
pub(crate) fn register_all(context: &'static Context) {
    for (&address, (layout, owner)) in ALL.lock().iter_mut().filter(|(_, it)| it.1.is_none()) {
        // SAFETY: a context is current, and the memory lives until it is unregistered.
        let register = || unsafe {
            call!(cuMemHostRegister_v2(pointer(address), layout.size(), cu::HOST_PORTABLE))
        };
        *owner = context.scope(register).ok().map(|()| context);
    }
}

/// # Safety
/// Nothing uses the memory any more.
pub(super) unsafe fn free(address: u64) -> Result<()> {
    let mut all = ALL.lock();
    let Some(&(layout, owner)) = all.get(&address) else { return Ok(()) };
    if let Some(context) = owner {
        // SAFETY: a context is current, and it registered just this.
        context.scope(|| unsafe { call!(cuMemHostUnregister(pointer(address))) })?;
    }
    all.remove(&address);
    // SAFETY: `allocate` made it with that layout, and it is no longer listed.
    unsafe { alloc::dealloc(pointer(address), layout) };
    Ok(())
}
