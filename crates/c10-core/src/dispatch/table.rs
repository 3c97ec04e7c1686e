//! One operator's kernels, and which of them each key leads to.

use std::fmt;
use std::sync::atomic::{AtomicPtr, AtomicU64, Ordering};

use super::Arguments;
use crate::fork::BriefLock;
use crate::{DispatchKey, DispatchKeySet, Result, ensure};

type KernelFn<A, R> =
    dyn for<'a> Fn(DispatchKeySet, <A as Arguments>::Of<'a>) -> Result<R> + Send + Sync;

pub(super) enum Entry<A: Arguments, R> {
    Kernel(Box<KernelFn<A, R>>),
    Fallthrough,
}

impl<A: Arguments, R> Entry<A, R> {
    /// Errors get the operator's name here, where the kernel is inlined, so that the dispatcher can
    /// hand a result on without moving it.
    pub fn kernel(
        name: &'static str,
        kernel: impl for<'a> Fn(DispatchKeySet, A::Of<'a>) -> Result<R> + Send + Sync + 'static,
    ) -> Self {
        Self::Kernel(Box::new(move |keys, arguments| {
            kernel(keys, arguments).map_err(|error| error.in_operation(name))
        }))
    }
}

/// A place for a value that is read without a lock. What is stored is leaked, since a call may
/// still be running it when it is replaced.
pub(super) struct Slot<T>(AtomicPtr<T>);

impl<T: Sync + 'static> Slot<T> {
    pub const fn new() -> Self {
        Self(AtomicPtr::new(std::ptr::null_mut()))
    }

    #[inline]
    pub fn get(&self) -> Option<&'static T> {
        // SAFETY: the pointer is null, or came from a `&'static T` in `set`.
        unsafe { self.0.load(Ordering::Acquire).as_ref() }
    }

    pub fn set(&self, value: Option<&'static T>) {
        let pointer = value.map_or(std::ptr::null(), std::ptr::from_ref);
        self.0.store(pointer.cast_mut(), Ordering::Release);
    }
}

/// A set of keys that only grows, and is read without a lock.
pub(super) struct AtomicKeys(AtomicU64);

impl AtomicKeys {
    pub const fn new(keys: DispatchKeySet) -> Self {
        Self(AtomicU64::new(keys.bits()))
    }

    #[inline]
    pub fn get(&self) -> DispatchKeySet {
        DispatchKeySet::from_bits(self.0.load(Ordering::Relaxed))
    }

    /// Adds the bits that tell calls which reach `key` from ordinary dense ones.
    pub fn watch(&self, key: DispatchKey) {
        let is_dense = key.functionality() == DispatchKey::Dense;
        let bit = if is_dense {
            key.to_set() & DispatchKeySet::BACKENDS
        } else {
            key.functionality().to_set()
        };
        self.0.fetch_or(bit.bits(), Ordering::Relaxed);
    }
}

/// The keys of the table's slots that `key` stands for. A bare functionality is for every back end.
pub(super) fn runtime_keys(key: DispatchKey) -> Result<impl Iterator<Item = DispatchKey>> {
    ensure!(
        key != DispatchKey::Undefined,
        InvalidArgument,
        "nothing can be registered for `Undefined`"
    );
    let backends =
        if key.is_per_backend() { DispatchKeySet::BACKENDS } else { DispatchKeySet::EMPTY };
    Ok((key.expand() | backends).iter())
}

/// Aliases, from the one that wins to the one that yields.
const ALIASES: [DispatchKey; 6] = [
    DispatchKey::CompositeExplicitAutogradNonFunctional,
    DispatchKey::CompositeExplicitAutograd,
    DispatchKey::CompositeImplicitAutogradNestedTensor,
    DispatchKey::CompositeImplicitAutograd,
    DispatchKey::Autograd,
    DispatchKey::FuncTorchBatchedDecomposition,
];

/// The kernels that an operator's author gives it. See
/// [`Operator::with_kernels`](super::Operator::with_kernels).
pub struct Table<A: Arguments, R: 'static> {
    name: &'static str,
    /// What has been registered, under the key that it was registered for.
    registered: BriefLock<Vec<(DispatchKey, &'static Entry<A, R>)>>,
    /// What that comes to for each runtime key.
    pub(super) slots: [Slot<Entry<A, R>>; DispatchKeySet::TABLE_SIZE],
    defaults: Vec<(DispatchKey, Entry<A, R>)>,
    /// The functionalities that have a default.
    pub(super) defaulted: DispatchKeySet,
}

impl<A: Arguments, R: 'static> Table<A, R> {
    pub(super) fn new(name: &'static str) -> Self {
        Self {
            name,
            registered: BriefLock::default(),
            slots: std::array::from_fn(|_| Slot::new()),
            defaults: Vec::new(),
            defaulted: DispatchKeySet::EMPTY,
        }
    }

    /// Sets the kernel for the functionality of `key` on every back end. Registered kernels and
    /// fallbacks come before it. It is given the keys below its own.
    pub fn set_default(
        &mut self,
        key: DispatchKey,
        kernel: impl for<'a> Fn(DispatchKeySet, A::Of<'a>) -> Result<R> + Send + Sync + 'static,
    ) {
        self.set_default_entry(key, Entry::kernel(self.name, kernel));
    }

    /// Says that the kernels below the functionalities `keys` deal with those themselves, as a view
    /// does with the conjugate bit by passing it on.
    pub fn pass_over(&mut self, keys: DispatchKeySet) {
        keys.functionalities().for_each(|key| self.set_default_entry(key, Entry::Fallthrough));
    }

    fn set_default_entry(&mut self, key: DispatchKey, entry: Entry<A, R>) {
        self.defaults.retain(|(known, _)| *known != key.functionality());
        self.defaults.push((key.functionality(), entry));
        self.defaulted = self.defaulted.add(key.functionality());
    }

    #[inline]
    pub(super) fn default_for(&self, functionality: DispatchKey) -> Option<&Entry<A, R>> {
        self.defaults.iter().find_map(|(key, entry)| (*key == functionality).then_some(entry))
    }

    pub(super) fn register(&self, key: DispatchKey, entry: Entry<A, R>) {
        let mut registered = self.registered.lock();
        registered.retain(|(known, _)| *known != key);
        registered.push((key, Box::leak(Box::new(entry))));
        for runtime_key in DispatchKeySet::FULL.iter() {
            self.slots[runtime_key.to_set().table_index()].set(choose(&registered, runtime_key));
        }
    }
}

/// PyTorch's rules for which registration serves a runtime key.
fn choose<T: Copy>(registered: &[(DispatchKey, T)], key: DispatchKey) -> Option<T> {
    let find =
        |wanted| registered.iter().find_map(|&(known, entry)| (known == wanted).then_some(entry));
    // A decomposition at an autograd key would hide a kernel that the back end has of its own.
    let hides_backend_kernel = registered.iter().any(|&(known, _)| {
        known == DispatchKey::CompositeExplicitAutograd && key.is_in_alias(DispatchKey::Autograd)
            || key.autograd_covers().has(known)
    });
    let aliases = ALIASES.into_iter().filter(|&alias| {
        key.is_in_alias(alias)
            && !(alias == DispatchKey::CompositeImplicitAutograd && hides_backend_kernel)
    });
    [key, key.functionality()].into_iter().chain(aliases).find_map(find)
}

impl<A: Arguments, R> fmt::Debug for Table<A, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let registered: Vec<_> = self.registered.lock().iter().map(|(key, _)| *key).collect();
        f.debug_struct("Table")
            .field("registered", &registered)
            .field("defaults", &self.defaulted)
            .finish()
    }
}
