//! The state of a thread that steers its calls: included and excluded keys, grad and inference
//! mode, the stack of dispatch modes, and what back ends attach, such as the current stream.
//!
//! ```
//! use c10_core::modes;
//! {
//!     let _scope = modes::inference(true);
//!     assert!(modes::is_inference() && !modes::is_grad_enabled());
//! }
//! assert!(modes::is_grad_enabled());
//! ```

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use crate::dispatch::DispatchMode;
use crate::{DispatchKey, DispatchKeySet};

#[derive(Clone, Copy, Debug)]
struct Switches {
    included: DispatchKeySet,
    excluded: DispatchKeySet,
    grad: bool,
    inference: bool,
}

/// Dispatch modes, the innermost last.
type ModeStack = Vec<Arc<dyn DispatchMode>>;

/// Values that back ends keep for the thread, the innermost last.
type Attachments = Vec<Arc<dyn Any + Send + Sync>>;

/// What a scope does when it opens.
enum Change {
    Include(DispatchKeySet),
    Exclude(DispatchKeySet),
    Force { included: DispatchKeySet, excluded: DispatchKeySet },
    Inference(bool),
    Grad(bool),
    PushMode(Arc<dyn DispatchMode>),
    HideTopMode,
    Attach(Arc<dyn Any + Send + Sync>),
    Adopt(ThreadState),
}

struct Scope {
    id: u64,
    change: Change,
    before: ThreadState,
}

#[derive(Default)]
struct Scopes {
    open: Vec<Scope>,
    modes: ModeStack,
    attached: Attachments,
    next_id: u64,
}

thread_local! {
    // Apart from `SCOPES`, and without a destructor, so that reading it is a single load.
    static SWITCHES: Cell<Switches> = const {
        Cell::new(Switches {
            included: DispatchKeySet::DEFAULT_INCLUDED,
            excluded: DispatchKeySet::AUTOCAST,
            grad: true,
            inference: false,
        })
    };
    static SCOPES: RefCell<Scopes> = RefCell::default();
}

/// Runs `work` on this thread's scopes, unless the thread is past dropping them.
fn with_scopes<R>(work: impl FnOnce(&mut Scopes) -> R) -> Option<R> {
    SCOPES.try_with(|scopes| work(&mut scopes.borrow_mut())).ok()
}

impl Change {
    fn apply(&self, state: &mut ThreadState) {
        let ThreadState { switches, modes, attached } = state;
        match self {
            Self::Include(keys) => switches.included |= *keys,
            Self::Exclude(keys) => switches.excluded |= *keys,
            &Self::Force { included, excluded } => {
                (switches.included, switches.excluded) = (included, excluded);
            }
            &Self::Inference(on) => {
                (switches.inference, switches.grad) = (on, !on);
                switches.included =
                    toggled(switches.included, DispatchKey::ADInplaceOrView.into(), !on);
                switches.excluded = toggled(switches.excluded, DispatchKeySet::AUTOGRAD, on);
            }
            &Self::Grad(on) => switches.grad = on,
            Self::PushMode(mode) => modes.push(mode.clone()),
            Self::HideTopMode => drop(modes.pop()),
            Self::Attach(value) => attached.push(value.clone()),
            Self::Adopt(captured) => *state = captured.clone(),
        }
        if matches!(self, Self::PushMode(_) | Self::HideTopMode) {
            let (included, any) = (state.switches.included, !state.modes.is_empty());
            state.switches.included = toggled(included, DispatchKeySet::PYTHON, any);
        }
    }

    /// Restores only what this change owns, so that a `set_included` elsewhere outlives it.
    fn undo(&self, before: &ThreadState, state: &mut ThreadState) {
        let (old, now) = (before.switches, &mut state.switches);
        match self {
            Self::Include(_) => now.included = old.included,
            Self::Exclude(_) => now.excluded = old.excluded,
            Self::Force { .. } => (now.included, now.excluded) = (old.included, old.excluded),
            Self::Grad(_) => now.grad = old.grad,
            Self::Attach(_) => {}
            Self::Inference(_) | Self::Adopt(_) => *now = old,
            Self::PushMode(_) | Self::HideTopMode => {
                now.included = (now.included - DispatchKeySet::PYTHON)
                    | (old.included & DispatchKeySet::PYTHON);
            }
        }
        state.modes.clone_from(&before.modes);
        state.attached.clone_from(&before.attached);
    }

    fn open(self) -> ModeGuard {
        let before = ThreadState::capture();
        let mut state = before.clone();
        self.apply(&mut state);
        let id = with_scopes(|scopes| {
            scopes.next_id += 1;
            scopes.open.push(Scope { id: scopes.next_id, change: self, before });
            state.swap_into(scopes);
            scopes.next_id
        });
        ModeGuard { id, not_send: PhantomData }
    }
}

fn toggled(set: DispatchKeySet, keys: DispatchKeySet, on: bool) -> DispatchKeySet {
    if on { set | keys } else { set - keys }
}

/// An open scope. Dropping it undoes the scope's change.
///
/// Guards may be dropped in any order: the thread is then as if only the scopes still open had
/// been entered.
#[derive(Debug)]
#[must_use = "the change ends when the guard is dropped"]
pub struct ModeGuard {
    id: Option<u64>,
    not_send: PhantomData<*const ()>,
}

impl Drop for ModeGuard {
    fn drop(&mut self) {
        // The closed scope holds every mode that loses a reference here. It is dropped after the
        // borrow ends, since a mode's destructor may call back into this module.
        let _closed = with_scopes(|scopes| {
            let position = scopes.open.iter().rposition(|scope| Some(scope.id) == self.id)?;
            let mut state = ThreadState::of(scopes);
            for scope in scopes.open[position..].iter().rev() {
                scope.change.undo(&scope.before, &mut state);
            }
            let closed = scopes.open.remove(position);
            for scope in &mut scopes.open[position..] {
                scope.before = state.clone();
                scope.change.apply(&mut state);
            }
            state.swap_into(scopes);
            Some(closed)
        });
    }
}

/// A copy of one thread's modes, current device and streams, to be entered on another.
///
/// ```
/// use c10_core::modes::{self, ThreadState};
/// let _scope = modes::inference(true);
/// let state = ThreadState::capture();
/// std::thread::spawn(move || {
///     let _scope = state.enter();
///     assert!(modes::is_inference());
/// })
/// .join()
/// .unwrap();
/// ```
#[derive(Clone)]
#[doc(alias = "ThreadLocalState")]
pub struct ThreadState {
    switches: Switches,
    modes: ModeStack,
    attached: Attachments,
}

impl ThreadState {
    /// The state of the calling thread.
    pub fn capture() -> Self {
        with_scopes(|scopes| Self::of(scopes)).unwrap_or_else(|| Self::of(&Scopes::default()))
    }

    fn of(scopes: &Scopes) -> Self {
        let (modes, attached) = (scopes.modes.clone(), scopes.attached.clone());
        Self { switches: SWITCHES.get(), modes, attached }
    }

    /// Gives the calling thread this state, for a scope.
    pub fn enter(&self) -> ModeGuard {
        Change::Adopt(self.clone()).open()
    }

    fn swap_into(&mut self, scopes: &mut Scopes) {
        self.switches = SWITCHES.replace(self.switches);
        std::mem::swap(&mut self.modes, &mut scopes.modes);
        std::mem::swap(&mut self.attached, &mut scopes.attached);
    }
}

impl fmt::Debug for ThreadState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("ThreadState");
        fields.field("switches", &self.switches).field("modes", &self.modes.len()).finish()
    }
}

/// Adds `keys` to every call, for a scope.
#[doc(alias = "IncludeDispatchKeyGuard")]
pub fn include(keys: impl Into<DispatchKeySet>) -> ModeGuard {
    Change::Include(keys.into()).open()
}

/// Removes `keys` from every call, for a scope. Excluding wins over including.
#[doc(alias = "ExcludeDispatchKeyGuard")]
pub fn exclude(keys: impl Into<DispatchKeySet>) -> ModeGuard {
    Change::Exclude(keys.into()).open()
}

/// Replaces the included and the excluded set, for a scope.
#[doc(alias = "ForceDispatchKeyGuard")]
pub fn force(included: DispatchKeySet, excluded: DispatchKeySet) -> ModeGuard {
    Change::Force { included, excluded }.open()
}

/// Turns inference mode on or off, and grad mode the other way, for a scope. Tensors made in
/// inference mode have no autograd keys and no version counter.
#[doc(alias = "InferenceMode", alias = "inference_mode")]
pub fn inference(enabled: bool) -> ModeGuard {
    Change::Inference(enabled).open()
}

/// Turns grad mode on or off, for a scope.
#[doc(alias = "AutoGradMode", alias = "no_grad")]
pub fn grad(enabled: bool) -> ModeGuard {
    Change::Grad(enabled).open()
}

/// Shows every operator call on this thread to `mode`, for a scope. The newest mode is first.
#[doc(alias = "TorchDispatchModeTLS")]
pub fn push(mode: Arc<dyn DispatchMode>) -> ModeGuard {
    Change::PushMode(mode).open()
}

/// Makes `value` a part of the thread's state, for a scope. A back end keeps its current device and
/// stream so, and a [`ThreadState`] takes them along.
pub fn attach(value: impl Any + Send + Sync) -> ModeGuard {
    Change::Attach(Arc::new(value)).open()
}

/// The [attached](attach) values of type `T`, the newest first.
pub fn attached<T: Any + Send + Sync>() -> impl Iterator<Item = Arc<T>> {
    let from_top = |depth| with_scopes(|scopes| scopes.attached.iter().nth_back(depth).cloned())?;
    (0..).map_while(from_top).filter_map(|value| value.downcast().ok())
}

/// Takes the newest dispatch mode off the stack, for a scope.
pub(crate) fn hide_top_mode() -> Option<(Arc<dyn DispatchMode>, ModeGuard)> {
    let top = with_scopes(|scopes| scopes.modes.last().cloned())??;
    Some((top, Change::HideTopMode.open()))
}

/// Whether a dispatch mode is on the stack, and `Python` is not excluded.
#[doc(alias = "dispatch_mode_enabled")]
pub fn is_dispatch_mode_active() -> bool {
    !excluded().has(DispatchKey::Python)
        && with_scopes(|scopes| !scopes.modes.is_empty()) == Some(true)
}

/// The keys that this thread adds to every call.
#[inline]
pub fn included() -> DispatchKeySet {
    SWITCHES.get().included
}

/// The keys that this thread removes from every call.
#[inline]
pub fn excluded() -> DispatchKeySet {
    SWITCHES.get().excluded
}

/// `keys` as this thread dispatches them.
#[inline]
pub(crate) fn adjust(keys: DispatchKeySet) -> DispatchKeySet {
    let switches = SWITCHES.get();
    (keys | switches.included) - switches.excluded
}

/// Whether inference mode is on.
#[inline]
pub fn is_inference() -> bool {
    SWITCHES.get().inference
}

/// Whether grad mode is on.
#[inline]
pub fn is_grad_enabled() -> bool {
    SWITCHES.get().grad
}

/// Adds `key` to the included set or removes it, with no scope.
#[doc(alias = "tls_set_dispatch_key_included")]
pub fn set_included(key: DispatchKey, value: bool) {
    SWITCHES.set(Switches { included: with_key(included(), key, value), ..SWITCHES.get() });
}

/// Adds `key` to the excluded set or removes it, with no scope.
#[doc(alias = "tls_set_dispatch_key_excluded")]
pub fn set_excluded(key: DispatchKey, value: bool) {
    SWITCHES.set(Switches { excluded: with_key(excluded(), key, value), ..SWITCHES.get() });
}

fn with_key(set: DispatchKeySet, key: DispatchKey, value: bool) -> DispatchKeySet {
    // Removing `AutogradCUDA` from a set without it must not remove `AutogradCPU`.
    if set.has(key) == value { set } else { toggled(set, key.into(), value) }
}
