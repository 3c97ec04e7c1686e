//! The table of dispatch keys.

use std::fmt;
use std::str::FromStr;

use crate::{Backend, DispatchKeySet, Error, Result, bail};

/// One concern that an operator call passes through, such as autograd, or the CPU kernel itself.
///
/// A key is one of three things:
/// - a *functionality*, with a bit of its own in a [`DispatchKeySet`];
/// - a per-back-end functionality joined with a [`Backend`]. `CPU` is `Dense.on(Backend::CPU)`;
/// - an *alias*, which stands for many keys when a kernel is registered.
///
/// ```
/// use c10_core::{Backend, DispatchKey};
/// let key = DispatchKey::Sparse.on(Backend::CUDA);
/// assert_eq!(key.to_string(), "SparseCUDA");
/// assert_eq!(key.functionality(), DispatchKey::Sparse);
/// ```
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct DispatchKey(u8);

macro_rules! numbered_keys {
    ($names:ident, $numbering:ident from $first:expr, $what:literal: $($key:ident)+) => {
        #[allow(non_camel_case_types, clippy::upper_case_acronyms, clippy::enum_variant_names)]
        enum $numbering {
            $($key,)+
        }

        const $names: &[&str] = &[$(stringify!($key)),+];

        #[allow(non_upper_case_globals)]
        impl DispatchKey {
            $(
                #[doc = concat!("The ", $what, " `", stringify!($key), "`.")]
                pub const $key: Self = Self($first + $numbering::$key as u8);
            )+
        }
    };
}

numbered_keys! {
    FUNCTIONALITY_NAMES, Functionality from 1, "functionality":
    Dense FPGA Vulkan Metal Quantized CustomRNGKeyId MkldnnCPU Sparse SparseCsr NestedTensor
    BackendSelect Fake Python FuncTorchDynamicLayerBackMode Functionalize Conjugate Negative
    ZeroTensor ADInplaceOrView AutogradOther AutogradFunctionality AutogradNestedTensor Tracer
    AutocastCPU AutocastMTIA AutocastMAIA AutocastXPU AutocastIPU AutocastHPU AutocastXLA
    AutocastMPS AutocastCUDA AutocastPrivateUse1 FuncTorchBatched BatchedNestedTensor
    FuncTorchVmapMode Batched VmapMode FuncTorchGradWrapper DeferredInit PythonTLSSnapshot
    FuncTorchDynamicLayerFrontMode TESTING_ONLY_GenericWrapper TESTING_ONLY_GenericMode
    PreDispatch PythonDispatcher
}

numbered_keys! {
    ALIAS_NAMES, Alias from FIRST_ALIAS, "alias":
    Autograd CompositeImplicitAutograd FuncTorchBatchedDecomposition
    CompositeImplicitAutogradNestedTensor CompositeExplicitAutograd
    CompositeExplicitAutogradNonFunctional
}

macro_rules! joined_keys {
    ($($key:ident = $functionality:ident $backend:ident,)+) => {
        #[allow(non_upper_case_globals)]
        impl DispatchKey {
            $(
                #[doc = concat!("`", stringify!($functionality), "` on `", stringify!($backend), "`.")]
                pub const $key: Self = Self::$functionality.on(Backend::$backend);
            )+
        }
    };
}

joined_keys! {
    CPU = Dense CPU,
    CUDA = Dense CUDA,
    Meta = Dense Meta,
    PrivateUse1 = Dense PrivateUse1,
    NestedTensorCPU = NestedTensor CPU,
    NestedTensorCUDA = NestedTensor CUDA,
    AutogradCPU = AutogradFunctionality CPU,
    AutogradCUDA = AutogradFunctionality CUDA,
    AutogradMeta = AutogradFunctionality Meta,
    AutogradPrivateUse1 = AutogradFunctionality PrivateUse1,
}

/// The per-back-end functionalities, with what their joined keys' names start with.
const PER_BACKEND: [(DispatchKey, &str); 6] = [
    (DispatchKey::Dense, ""),
    (DispatchKey::Quantized, "Quantized"),
    (DispatchKey::Sparse, "Sparse"),
    (DispatchKey::SparseCsr, "SparseCsr"),
    (DispatchKey::NestedTensor, "NestedTensor"),
    (DispatchKey::AutogradFunctionality, "Autograd"),
];

pub(super) const FUNCTIONALITIES: u8 = FUNCTIONALITY_NAMES.len() as u8;
pub(super) const BACKENDS: u8 = Backend::ALL.len() as u8;
// PyTorch's codes leave one marker after the functionalities, and one before each block.
const FIRST_JOINED: u8 = FUNCTIONALITIES + 3;
const BLOCK: u8 = BACKENDS + 1;
const FIRST_ALIAS: u8 = FIRST_JOINED + BLOCK * PER_BACKEND.len() as u8 - 1;

impl DispatchKey {
    /// No key. As a set it is empty.
    #[allow(non_upper_case_globals)]
    pub const Undefined: Self = Self(0);

    /// Every key, in the order of their codes.
    pub fn all() -> impl Iterator<Item = Self> {
        let joined = PER_BACKEND
            .into_iter()
            .flat_map(|(key, _)| Backend::ALL.iter().map(move |&backend| key.on(backend)));
        let aliases = (FIRST_ALIAS..).take(ALIAS_NAMES.len()).map(Self);
        (0..=FUNCTIONALITIES).map(Self).chain(joined).chain(aliases)
    }

    /// The value of PyTorch's enumerator.
    pub const fn code(self) -> u8 {
        self.0
    }

    #[inline]
    pub(super) const fn nth_functionality(code: u8) -> Self {
        Self(code)
    }

    /// This key's functionality on `backend`. A key that is not per back end stays as it is.
    #[inline]
    #[must_use]
    #[doc(alias = "toRuntimePerBackendFunctionalityKey")]
    pub const fn on(self, backend: Backend) -> Self {
        match self.functionality().block() {
            Some(block) => Self(FIRST_JOINED + block * BLOCK + backend as u8),
            None => self,
        }
    }

    #[inline]
    const fn block(self) -> Option<u8> {
        let mut block = 0;
        while block < PER_BACKEND.len() {
            if PER_BACKEND[block].0.0 == self.0 {
                return Some(block as u8);
            }
            block += 1;
        }
        None
    }

    /// The key without its back end. An alias gives `Undefined`.
    #[inline]
    #[must_use]
    #[doc(alias = "toFunctionalityKey")]
    pub const fn functionality(self) -> Self {
        match self.0 {
            ..FIRST_JOINED => self,
            FIRST_ALIAS.. => Self::Undefined,
            code => PER_BACKEND[((code - FIRST_JOINED) / BLOCK) as usize].0,
        }
    }

    /// The back end that this key is joined with.
    #[inline]
    pub const fn backend(self) -> Option<Backend> {
        match self.0 {
            FIRST_JOINED..FIRST_ALIAS => {
                Some(Backend::ALL[((self.0 - FIRST_JOINED) % BLOCK) as usize])
            }
            _ => None,
        }
    }

    /// Whether this is a bare functionality that [`on`](Self::on) joins with a back end.
    #[inline]
    #[doc(alias = "isPerBackendFunctionalityKey")]
    pub const fn is_per_backend(self) -> bool {
        self.block().is_some()
    }

    /// Whether this is an alias.
    #[inline]
    #[doc(alias = "isAliasDispatchKey")]
    pub const fn is_alias(self) -> bool {
        self.0 >= FIRST_ALIAS
    }

    /// Whether kernels for this key compute on dense, sparse or quantized data, which is what
    /// `CompositeExplicitAutograd` stands for.
    #[doc(alias = "isBackendDispatchKey")]
    pub const fn is_backend_key(self) -> bool {
        self.is_in_alias(Self::CompositeExplicitAutograd)
    }

    /// The set of just this key. `Undefined` and aliases give the empty set.
    #[inline]
    pub const fn to_set(self) -> DispatchKeySet {
        let functionality = match self.functionality().0 {
            0 => 0,
            code => 1 << (BACKENDS + code - 1),
        };
        let backend = match self.backend() {
            Some(backend) => 1 << backend as u8,
            None => 0,
        };
        DispatchKeySet::from_bits(functionality | backend)
    }

    /// The keys that an alias stands for. Any other key stands for itself.
    #[doc(alias = "getRuntimeDispatchKeySet")]
    pub const fn expand(self) -> DispatchKeySet {
        use DispatchKeySet as Set;
        const EXPLICIT: Set = Set::AUTOGRAD_OTHER_BACKENDS.add(DispatchKey::Dense);
        const NESTED: Set =
            Set::BACKENDS.add(DispatchKey::NestedTensor).add(DispatchKey::AutogradNestedTensor);
        match self {
            Self::Autograd => Set::AUTOGRAD.union(Set::BACKENDS),
            Self::CompositeImplicitAutograd => EXPLICIT.union(NESTED).union(Set::AUTOGRAD),
            Self::FuncTorchBatchedDecomposition => Self::FuncTorchBatched.to_set(),
            Self::CompositeImplicitAutogradNestedTensor => NESTED,
            Self::CompositeExplicitAutograd => EXPLICIT,
            Self::CompositeExplicitAutogradNonFunctional => EXPLICIT
                .remove(Self::Sparse)
                .remove_backend(Backend::XLA)
                .remove_backend(Backend::Lazy),
            _ => self.to_set(),
        }
    }

    /// Whether `alias` stands for this key.
    #[doc(alias = "isIncludedInAlias")]
    pub const fn is_in_alias(self, alias: Self) -> bool {
        alias.expand().has(self)
    }
}

impl fmt::Display for DispatchKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.0, self.functionality().block(), self.backend()) {
            (0, ..) => f.pad("Undefined"),
            (_, Some(block), Some(backend)) => {
                f.pad(&format!("{}{backend}", PER_BACKEND[usize::from(block)].1))
            }
            (code @ FIRST_ALIAS.., ..) => f.pad(ALIAS_NAMES[usize::from(code - FIRST_ALIAS)]),
            (code, ..) => f.pad(FUNCTIONALITY_NAMES[usize::from(code - 1)]),
        }
    }
}

impl fmt::Debug for DispatchKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl FromStr for DispatchKey {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match Self::all().find(|key| key.to_string() == text) {
            Some(key) => Ok(key),
            None => bail!(InvalidArgument, "`{text}` is not a dispatch key"),
        }
    }
}
