//! An operator, and the walk from a set of keys to a kernel.

use std::fmt;

use once_cell::race::OnceBox;

use super::boxed::{AnyOperator, Next};
use super::fallback::{FALLBACKS, WATCHED, is_skipped_by_default, run_modes_and_subclass};
use super::table::{AtomicKeys, Entry, runtime_keys};
use super::{Arguments, Call, Output, Returned, Table, Value};
use crate::error::{not_for_nested, values_not_stored};
use crate::{Backend, DispatchKey, DispatchKeySet, Error, ErrorKind, Result, bail, modes};

/// An operator that takes the tuple `A` and returns `R`. It is meant to be a `static`; the
/// [module](super) has an example.
#[doc(alias = "OperatorHandle", alias = "TypedOperatorHandle")]
pub struct Operator<A: Arguments, R: 'static> {
    name: &'static str,
    set_defaults: fn(&mut Table<A, R>),
    table: OnceBox<Table<A, R>>,
    /// The bits of the keys that something has been registered for.
    watched: AtomicKeys,
}

impl<A: Arguments, R: Output> Operator<A, R> {
    /// An operator with no kernels.
    pub const fn new(name: &'static str) -> Self {
        Self::with_kernels(name, |_| {})
    }

    /// An operator whose default kernels `set_defaults` gives it at its first use.
    pub const fn with_kernels(name: &'static str, set_defaults: fn(&mut Table<A, R>)) -> Self {
        Self {
            name,
            set_defaults,
            table: OnceBox::new(),
            watched: AtomicKeys::new(DispatchKeySet::EMPTY),
        }
    }

    /// An operator that is made at run time, and gets its default kernels from `set_defaults` now.
    pub fn with_table(name: &'static str, set_defaults: impl FnOnce(&mut Table<A, R>)) -> Self {
        let mut table = Box::new(Table::new(name));
        set_defaults(&mut table);
        Self { table: OnceBox::with_value(table), ..Self::new(name) }
    }

    /// The name that modes and error messages see.
    #[inline]
    pub const fn name(&self) -> &'static str {
        self.name
    }

    #[inline]
    fn table(&self) -> &Table<A, R> {
        self.table.get().unwrap_or_else(|| self.build_table())
    }

    #[cold]
    fn build_table(&self) -> &Table<A, R> {
        // Racing threads each build one, so that none waits for another, which a fork could take
        // away.
        let mut table = Box::new(Table::new(self.name));
        (self.set_defaults)(&mut table);
        self.table.get_or_init(|| table)
    }

    /// Registers `kernel` for `key`, for the rest of the process. The key may be an alias, or a
    /// bare functionality for every back end. A later kernel for the same key replaces this one.
    ///
    /// The kernel is given the keys below its own, for [`redispatch`](Self::redispatch).
    ///
    /// # Errors
    /// `key` is `Undefined`.
    #[doc(alias = "impl")]
    pub fn register(
        &self,
        key: DispatchKey,
        kernel: impl for<'a> Fn(DispatchKeySet, A::Of<'a>) -> Result<R> + Send + Sync + 'static,
    ) -> Result<()> {
        self.register_entry(key, Entry::kernel(self.name, kernel))
    }

    /// Makes this operator pass over `key`, and so over that key's fallback.
    ///
    /// # Errors
    /// `key` is `Undefined`.
    #[doc(alias = "makeFallthrough")]
    pub fn register_fallthrough(&self, key: DispatchKey) -> Result<()> {
        self.register_entry(key, Entry::Fallthrough)
    }

    fn register_entry(&self, key: DispatchKey, entry: Entry<A, R>) -> Result<()> {
        let keys = runtime_keys(key)?;
        // To fall through a key that is passed over anyway, a call need not stop there.
        let falls_through = matches!(entry, Entry::Fallthrough);
        self.table().register(key, entry);
        keys.filter(|key| !(falls_through && is_skipped_by_default(key.functionality())))
            .for_each(|key| self.watched.watch(key));
        Ok(())
    }

    /// Whether a call on tensors with `keys` meets nothing but the operator's own defaults on its
    /// way to the `Dense` one. Its author may then run that kernel inline, and skip the table.
    #[inline(always)]
    #[doc(hidden)]
    pub fn goes_to_dense_default(&self, keys: DispatchKeySet) -> bool {
        // `Dense` is watched, so flipping it makes its absence count and its presence not.
        let unusual = modes::adjust(keys) ^ DispatchKey::Dense.to_set();
        !unusual.has_any(WATCHED.get() | self.watched.get())
    }

    /// Calls the operator.
    ///
    /// # Errors
    /// The kernel fails, or there is none. The error names the operator.
    #[inline]
    pub fn call(&self, arguments: A::Of<'_>) -> Result<R> {
        self.redispatch(modes::adjust(A::keys(&arguments)), arguments)
    }

    /// Calls the operator with exactly these keys, as a kernel does to pass a call on.
    ///
    /// # Errors
    /// As [`call`](Self::call).
    #[inline]
    pub fn redispatch(&self, keys: DispatchKeySet, arguments: A::Of<'_>) -> Result<R> {
        // Most calls end at the CPU's kernel. With that slot a constant, nothing waits on a lookup.
        const CPU: DispatchKeySet = DispatchKey::CPU.to_set();
        let table = self.table();
        if keys & self.relevant_keys(table) == CPU {
            let has_fallback = || FALLBACKS[CPU.table_index()].get().is_some();
            let default = || table.default_for(DispatchKey::Dense).filter(|_| !has_fallback());
            if let Some(Entry::Kernel(kernel)) =
                table.slots[CPU.table_index()].get().or_else(default)
            {
                return kernel(Backend::CPU.into(), arguments);
            }
        }
        self.run(Next::Keys(keys), arguments)
    }

    /// The bits that can lead a call to a handler. It passes over all others.
    #[inline]
    fn relevant_keys(&self, table: &Table<A, R>) -> DispatchKeySet {
        WATCHED.get() | self.watched.get() | table.defaulted | DispatchKeySet::BACKENDS
    }

    #[inline(never)]
    fn run(&self, mut next: Next, arguments: A::Of<'_>) -> Result<R> {
        let table = self.table();
        let relevant = self.relevant_keys(table);
        loop {
            let (Next::Keys(keys) | Next::PastFallback(keys)) = next;
            // Kernels get the keys that this operator ignores too, for the operators they call.
            let highest = keys & relevant;
            let functionality = highest.highest_functionality();
            let below = keys & DispatchKeySet::below(functionality);

            let mut entry = None;
            // A per-back-end functionality with no back end would be taken for the CPU's slot.
            if matches!(next, Next::Keys(_))
                && (keys.has_any(DispatchKeySet::BACKENDS) || !functionality.is_per_backend())
            {
                let index = highest.table_index();
                entry = table.slots[index].get();
                if let (None, Some(fallback)) = (entry, FALLBACKS[index].get()) {
                    let next = Next::PastFallback(below.add(functionality));
                    return self.run_boxed(next, arguments, &|call| fallback.dispatch(call));
                }
            }
            match entry.or_else(|| table.default_for(functionality)) {
                Some(Entry::Kernel(kernel)) => return kernel(below, arguments),
                Some(Entry::Fallthrough) => {}
                None if is_skipped_by_default(functionality) => {}
                None if functionality == DispatchKey::Python => {
                    let keys = below.add(functionality);
                    return self
                        .run_boxed(next, arguments, &|call| run_modes_and_subclass(keys, call));
                }
                None => return Err(no_kernel(highest).in_operation(self.name)),
            }
            next = Next::Keys(below);
        }
    }

    #[inline(never)]
    fn run_boxed(
        &self,
        next: Next,
        arguments: A::Of<'_>,
        handle: &dyn Fn(Call<'_>) -> Result<Returned>,
    ) -> Result<R> {
        let returned = handle(Call { args: A::to_values(arguments), operator: self, next });
        let result = returned.and_then(|returned| match R::from_returned(returned) {
            Some(result) => Ok(result),
            None => bail!(
                InvalidArgument,
                "a mode, subclass or fallback returned the wrong kind of value"
            ),
        });
        result.map_err(|error| error.in_operation(self.name))
    }
}

#[cold]
fn no_kernel(keys: DispatchKeySet) -> Error {
    let message = match keys.highest_priority() {
        Some(key) if DispatchKeySet::LAZY_VALUES.has(key) => return values_not_stored(keys),
        Some(key) if key.functionality() == DispatchKey::NestedTensor => return not_for_nested(),
        Some(DispatchKey::Undefined) | None => {
            "no tensor on a device was given; a list of tensors cannot be empty".to_owned()
        }
        Some(key) => format!("there is no kernel for {key}"),
    };
    Error::new(ErrorKind::Unsupported, message)
}

impl<A: Arguments, R: Output> AnyOperator for Operator<A, R> {
    fn name(&self) -> &'static str {
        self.name
    }

    fn resume(&self, next: Next, args: Vec<Value<'_>>) -> Result<Returned> {
        match A::from_values(args) {
            Some(arguments) => self.run(next, arguments).map(Into::into),
            None => bail!(
                InvalidArgument,
                "the forwarded arguments do not fit the operator's signature"
            ),
        }
    }
}

impl<A: Arguments, R> fmt::Debug for Operator<A, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Operator({})", self.name)
    }
}
