//! Handlers that serve every operator: per-key fallbacks, dispatch modes and subclasses.

use super::boxed::Next;
use super::table::{AtomicKeys, Slot, runtime_keys};
use super::{Call, Returned};
use crate::{DispatchKey, DispatchKeySet, Result, modes};

/// Code that sees operator calls of any signature.
///
/// [`modes::push`] makes it a mode, which sees every call on one thread, views included. While it
/// handles a call it is off the stack, so the operators that it uses do not come back to it.
/// [`register_fallback`] makes it the fallback of a key instead.
///
/// A closure of the right signature is one too.
#[doc(alias = "TorchDispatchMode")]
pub trait DispatchMode: Send + Sync {
    /// Handles a call, most often by doing something around [`Call::forward`].
    ///
    /// # Errors
    /// Whatever the operator's caller should get.
    fn dispatch(&self, call: Call<'_>) -> Result<Returned>;
}

impl<F: Fn(Call<'_>) -> Result<Returned> + Send + Sync> DispatchMode for F {
    fn dispatch(&self, call: Call<'_>) -> Result<Returned> {
        self(call)
    }
}

pub(super) static FALLBACKS: [Slot<Box<dyn DispatchMode>>; DispatchKeySet::TABLE_SIZE] =
    [const { Slot::new() }; DispatchKeySet::TABLE_SIZE];

/// The functionalities that a call never passes over unasked.
const NEVER_SKIPPED: DispatchKeySet =
    DispatchKeySet::between(DispatchKey::Dense, DispatchKey::NestedTensor)
        .union(DispatchKeySet::LAZY_VALUES)
        .add(DispatchKey::Python);

/// Those, and the bits of the keys that have a fallback.
pub(super) static WATCHED: AtomicKeys = AtomicKeys::new(NEVER_SKIPPED);

pub(super) fn is_skipped_by_default(functionality: DispatchKey) -> bool {
    functionality != DispatchKey::Undefined && !NEVER_SKIPPED.has(functionality)
}

/// Makes `handler` serve `key` for every operator that has no kernel registered for it, for the
/// rest of the process. A later fallback for the same key replaces it.
///
/// # Errors
/// `key` is `Undefined`.
#[doc(alias = "registerFallback")]
pub fn register_fallback(key: DispatchKey, handler: impl DispatchMode + 'static) -> Result<()> {
    let keys = runtime_keys(key)?;
    let handler = &*Box::leak(Box::new(Box::new(handler) as Box<dyn DispatchMode>));
    for key in keys {
        FALLBACKS[key.to_set().table_index()].set(Some(handler));
        WATCHED.watch(key);
    }
    Ok(())
}

/// What the `Python` key does. `keys` still has that key, so that each mode forwards to the next.
pub(super) fn run_modes_and_subclass(keys: DispatchKeySet, mut call: Call<'_>) -> Result<Returned> {
    if let Some((mode, _hidden)) = modes::hide_top_mode() {
        call.next = Next::Keys(keys);
        return mode.dispatch(call);
    }
    call.next = Next::Keys(keys.remove(DispatchKey::Python));
    let subclass = call
        .tensors()
        .filter(|tensor| tensor.keys().has(DispatchKey::Python))
        .find_map(|tensor| tensor.dyn_subclass().cloned());
    match subclass {
        Some(subclass) => subclass.dispatch(call),
        None => call.forward(),
    }
}
