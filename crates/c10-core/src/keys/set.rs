//! Sets of dispatch keys.

use std::fmt;
use std::ops::{BitAnd, BitAndAssign, BitOr, BitOrAssign, BitXor, BitXorAssign, Sub, SubAssign};

use super::key::{BACKENDS, FUNCTIONALITIES};
use crate::{Backend, DispatchKey, DispatchKey as Key};

const BACKEND_BITS: u64 = (1 << BACKENDS) - 1;
const ALL_BITS: u64 = (1 << (BACKENDS + FUNCTIONALITIES)) - 1;

/// For each functionality, its first slot in an operator's table; then the table's size.
const TABLE_OFFSETS: [u8; FUNCTIONALITIES as usize + 2] = {
    let mut offsets = [0; FUNCTIONALITIES as usize + 2];
    let mut code = 0;
    while code <= FUNCTIONALITIES {
        let slots = if Key::nth_functionality(code).is_per_backend() { BACKENDS } else { 1 };
        offsets[code as usize + 1] = offsets[code as usize] + slots;
        code += 1;
    }
    offsets
};

/// A set of dispatch keys: 16 [`Backend`] bits below 46 functionality bits. A higher bit has a
/// higher priority.
///
/// Functionalities share the back-end bits. So a set with `CPU` and `SparseCUDA` also has `CUDA`,
/// and removing a key never clears a back-end bit.
///
/// ```
/// use c10_core::{DispatchKey, DispatchKeySet};
/// let keys = DispatchKeySet::of(&[DispatchKey::CPU, DispatchKey::AutogradCPU]);
/// assert_eq!(keys.highest_priority(), Some(DispatchKey::AutogradCPU));
/// assert_eq!((keys - DispatchKeySet::AUTOGRAD).to_string(), "{CPU}");
/// ```
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct DispatchKeySet(u64);

impl DispatchKeySet {
    /// The number of slots in an operator's table.
    #[doc(hidden)]
    pub const TABLE_SIZE: usize = TABLE_OFFSETS[FUNCTIONALITIES as usize + 1] as usize;

    /// No keys.
    pub const EMPTY: Self = Self(0);
    /// Every key.
    pub const FULL: Self = Self(ALL_BITS);
    /// Every back-end bit, and no functionality.
    #[doc(alias = "backend_bitset_mask")]
    pub const BACKENDS: Self = Self(BACKEND_BITS);
    /// What a new thread includes.
    #[doc(alias = "default_included_set")]
    pub const DEFAULT_INCLUDED: Self = Self::of(&[Key::BackendSelect, Key::ADInplaceOrView]);
    /// The autocast keys, which a new thread excludes.
    #[doc(alias = "autocast_dispatch_keyset", alias = "default_excluded_set")]
    pub const AUTOCAST: Self = Self::between(Key::AutocastCPU, Key::AutocastPrivateUse1);
    /// The keys of a tensor or a thread whose calls go to a subclass or a mode.
    #[doc(alias = "python_ks")]
    pub const PYTHON: Self = Self::of(&[Key::Python, Key::PythonTLSSnapshot]);
    /// The three autograd functionalities.
    #[doc(alias = "autograd_dispatch_keyset")]
    pub const AUTOGRAD: Self = Self::between(Key::AutogradOther, Key::AutogradNestedTensor);
    /// The keys that an inference tensor lacks.
    #[doc(alias = "autograd_dispatch_keyset_with_ADInplaceOrView")]
    pub const AUTOGRAD_AND_VIEW: Self = Self::AUTOGRAD.add(Key::ADInplaceOrView);
    /// The back-end keys whose autograd key is `AutogradOther`.
    #[doc(alias = "autogradother_backends")]
    pub const AUTOGRAD_OTHER_BACKENDS: Self =
        Self::between(Key::FPGA, Key::SparseCsr).union(Self::BACKENDS);
    /// The keys that [`highest_backend_key`](Self::highest_backend_key) chooses among.
    #[doc(alias = "backend_functionality_keys")]
    pub const BACKEND_FUNCTIONALITIES: Self =
        Self::of(&[Key::Dense, Key::Quantized, Key::Sparse, Key::SparseCsr]).union(Self::BACKENDS);
    /// The keys that say that values differ from the stored bytes.
    pub const LAZY_VALUES: Self = Self::between(Key::Conjugate, Key::ZeroTensor);
    /// The keys of tensors that functorch has wrapped.
    #[doc(alias = "kFunctorchWrappedTensors")]
    pub const FUNCTORCH_WRAPPED: Self =
        Self::of(&[Key::FuncTorchGradWrapper, Key::FuncTorchBatched, Key::Functionalize]);
    /// The keys of tensors whose data may not be at hand.
    #[doc(alias = "kTensorSubclassLike")]
    pub const SUBCLASS_LIKE: Self =
        Self::of(&[Key::Batched, Key::Sparse, Key::SparseCsr, Key::Python])
            .union(Self::FUNCTORCH_WRAPPED)
            .union(Self::from_backend(Backend::Meta));

    /// The set of `keys`.
    #[inline]
    pub const fn of(keys: &[DispatchKey]) -> Self {
        let (mut set, mut index) = (Self::EMPTY, 0);
        while index < keys.len() {
            set = set.add(keys[index]);
            index += 1;
        }
        set
    }

    /// The functionalities from `low` to `high`, both included.
    pub(crate) const fn between(low: DispatchKey, high: DispatchKey) -> Self {
        Self(2 * high.to_set().0 - low.to_set().0)
    }

    /// The set of one back-end bit.
    #[inline]
    pub const fn from_backend(backend: Backend) -> Self {
        Self(1 << backend as u8)
    }

    /// The set with PyTorch's representation `bits`. The two unused bits are dropped.
    #[inline]
    pub const fn from_bits(bits: u64) -> Self {
        Self(bits & ALL_BITS)
    }

    /// PyTorch's representation.
    #[inline]
    #[doc(alias = "raw_repr")]
    pub const fn bits(self) -> u64 {
        self.0
    }

    /// Every bit below the functionality of `key`, and `PythonDispatcher`: the mask for what
    /// follows `key` in a call.
    #[inline]
    pub const fn full_after(key: DispatchKey) -> Self {
        Self::below(key.functionality()).add(Key::PythonDispatcher)
    }

    /// Every bit below that of a bare functionality.
    #[inline]
    pub(crate) const fn below(functionality: DispatchKey) -> Self {
        Self((1 << (BACKENDS + functionality.code() - 1)) - 1)
    }

    /// Whether no bit is set.
    #[inline]
    pub const fn is_empty(self) -> bool {
        self.0 == 0
    }

    /// Whether `key` is in the set. `Undefined` and aliases never are.
    #[inline]
    pub const fn has(self, key: DispatchKey) -> bool {
        !key.to_set().is_empty() && self.has_all(key.to_set())
    }

    /// Whether the bit of `backend` is set.
    #[inline]
    pub const fn has_backend(self, backend: Backend) -> bool {
        self.has_all(Self::from_backend(backend))
    }

    /// Whether every bit of `other` is set.
    #[inline]
    pub const fn has_all(self, other: Self) -> bool {
        self.0 & other.0 == other.0
    }

    /// Whether any bit of `other` is set, be it a functionality or a back end.
    #[inline]
    pub const fn has_any(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }

    /// The set with `key` added.
    #[inline]
    #[must_use]
    pub const fn add(self, key: DispatchKey) -> Self {
        self.union(key.to_set())
    }

    /// The set without the functionality of `key`.
    #[inline]
    #[must_use]
    pub const fn remove(self, key: DispatchKey) -> Self {
        self.difference(key.to_set())
    }

    /// The set without the bit of `backend`.
    #[inline]
    #[must_use]
    pub const fn remove_backend(self, backend: Backend) -> Self {
        Self(self.0 & !Self::from_backend(backend).0)
    }

    /// `self | other`, for constants.
    #[inline]
    #[must_use]
    pub const fn union(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    /// `self - other`, for constants. Back-end bits stay.
    #[inline]
    #[must_use]
    pub const fn difference(self, other: Self) -> Self {
        Self(self.0 & (BACKEND_BITS | !other.0))
    }

    /// The highest functionality, or `Undefined`.
    #[inline]
    #[doc(alias = "highestFunctionalityKey")]
    pub const fn highest_functionality(self) -> DispatchKey {
        Key::nth_functionality((u64::BITS - (self.0 >> BACKENDS).leading_zeros()) as u8)
    }

    /// The highest back end.
    #[inline]
    #[doc(alias = "highestBackendKey")]
    pub const fn highest_backend(self) -> Option<Backend> {
        match (self.0 & BACKEND_BITS).checked_ilog2() {
            Some(bit) => Some(Backend::ALL[bit as usize]),
            None => None,
        }
    }

    /// The key that a call goes to first. It is `None` if the highest functionality needs a back
    /// end and the set has none.
    #[inline]
    #[doc(alias = "highestPriorityTypeId")]
    pub const fn highest_priority(self) -> Option<DispatchKey> {
        let functionality = self.highest_functionality();
        match self.highest_backend() {
            Some(backend) => Some(functionality.on(backend)),
            None if functionality.is_per_backend() => None,
            None => Some(functionality),
        }
    }

    /// The [`highest_priority`](Self::highest_priority) among the keys that compute.
    #[doc(alias = "highestPriorityBackendTypeId")]
    pub const fn highest_backend_key(self) -> Option<DispatchKey> {
        Self(self.0 & Self::BACKEND_FUNCTIONALITIES.0).highest_priority()
    }

    /// The [`highest_priority`](Self::highest_priority) below autograd, autocast and wrappers.
    #[doc(alias = "legacyExtractDispatchKey")]
    pub const fn legacy_key(self) -> Option<DispatchKey> {
        const WRAPPERS: DispatchKeySet = DispatchKeySet::AUTOGRAD_AND_VIEW
            .union(DispatchKeySet::AUTOCAST)
            .union(DispatchKeySet::PYTHON)
            .union(DispatchKeySet::FUNCTORCH_WRAPPED)
            .add(Key::FuncTorchVmapMode);
        self.difference(WRAPPERS).highest_priority()
    }

    /// The slot of the highest key in an operator's table, as PyTorch numbers them.
    #[inline]
    #[doc(alias = "getDispatchTableIndexForDispatchKeySet")]
    pub const fn table_index(self) -> usize {
        let code = self.highest_functionality().code() as usize;
        let (first, next) = (TABLE_OFFSETS[code], TABLE_OFFSETS[code + 1]);
        let backend = if next - first > 1 { (self.0 & BACKEND_BITS | 1).ilog2() } else { 0 };
        first as usize + backend as usize
    }

    /// The bare functionalities, from the lowest.
    pub fn functionalities(self) -> impl Iterator<Item = DispatchKey> {
        (1..=FUNCTIONALITIES).map(Key::nth_functionality).filter(move |&key| self.has(key))
    }

    /// The keys, by rising functionality and then by rising back end.
    pub fn iter(self) -> impl Iterator<Item = DispatchKey> {
        self.functionalities()
            .flat_map(|key| {
                let count = if key.is_per_backend() { Backend::ALL.len() } else { 1 };
                Backend::ALL[..count].iter().map(move |&backend| key.on(backend))
            })
            .filter(move |&key| self.has(key))
    }
}

impl From<DispatchKey> for DispatchKeySet {
    #[inline]
    fn from(key: DispatchKey) -> Self {
        key.to_set()
    }
}

impl From<Backend> for DispatchKeySet {
    #[inline]
    fn from(backend: Backend) -> Self {
        Self::from_backend(backend)
    }
}

impl<K: Into<Self>> FromIterator<K> for DispatchKeySet {
    fn from_iter<I: IntoIterator<Item = K>>(keys: I) -> Self {
        keys.into_iter().fold(Self::EMPTY, |set, key| set | key.into())
    }
}

impl<K: Into<Self>> Extend<K> for DispatchKeySet {
    fn extend<I: IntoIterator<Item = K>>(&mut self, keys: I) {
        *self |= keys.into_iter().collect();
    }
}

macro_rules! set_operators {
    ($($trait:ident $method:ident, $assign_trait:ident $assign:ident: |$a:ident, $b:ident| $result:expr;)+) => {$(
        impl $trait for DispatchKeySet {
            type Output = Self;

            #[inline]
            fn $method(self, other: Self) -> Self {
                let ($a, $b) = (self, other);
                $result
            }
        }

        impl $assign_trait for DispatchKeySet {
            #[inline]
            fn $assign(&mut self, other: Self) {
                *self = self.$method(other);
            }
        }
    )+};
}

set_operators! {
    BitOr bitor, BitOrAssign bitor_assign: |a, b| a.union(b);
    BitAnd bitand, BitAndAssign bitand_assign: |a, b| Self(a.0 & b.0);
    BitXor bitxor, BitXorAssign bitxor_assign: |a, b| Self(a.0 ^ b.0);
    Sub sub, SubAssign sub_assign: |a, b| a.difference(b);
}

impl fmt::Display for DispatchKeySet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // A bit that joins no key is listed too, so that different sets never print alike.
        let unjoined = *self ^ self.iter().collect();
        let backends = Backend::ALL.iter().filter(|&&backend| unjoined.has_backend(backend));
        let keys = self.iter().chain(unjoined.functionalities()).map(|key| key.to_string());
        let names: Vec<_> = keys.chain(backends.map(|backend| format!("{backend}Bit"))).collect();
        f.pad(&format!("{{{}}}", names.join(", ")))
    }
}

impl fmt::Debug for DispatchKeySet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
