//! The low 16 bits of a key set: which hardware a tensor is for.

use std::fmt;
use std::str::FromStr;

use crate::{DeviceType, DispatchKey, DispatchKeySet, Error, Result, bail};

macro_rules! backends {
    ($($variant:ident)+) => {
        /// A back end's bit in a [`DispatchKeySet`]. The discriminant is the bit's position.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[allow(clippy::upper_case_acronyms)]
        #[non_exhaustive]
        #[doc(alias = "BackendComponent")]
        pub enum Backend {
            $(#[doc = concat!("`", stringify!($variant), "Bit`.")] $variant,)+
        }

        impl Backend {
            /// Every back end, from the lowest priority to the highest.
            pub const ALL: &[Self] = &[$(Self::$variant),+];

            /// PyTorch's name for it.
            pub const fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => stringify!($variant),)+
                }
            }
        }
    };
}

backends! {
    CPU CUDA HIP XLA MPS IPU XPU HPU VE Lazy MTIA MAIA PrivateUse1 PrivateUse2 PrivateUse3 Meta
}

impl Backend {
    /// The back end that serves a type of device, if PyTorch names one.
    #[inline]
    #[doc(alias = "toBackendComponent")]
    pub const fn of(device_type: DeviceType) -> Option<Self> {
        Some(match device_type {
            DeviceType::Cpu => Self::CPU,
            DeviceType::Cuda => Self::CUDA,
            DeviceType::Hip => Self::HIP,
            DeviceType::Xla => Self::XLA,
            DeviceType::Xpu => Self::XPU,
            DeviceType::Mps => Self::MPS,
            DeviceType::Meta => Self::Meta,
            DeviceType::Hpu => Self::HPU,
            DeviceType::Ve => Self::VE,
            DeviceType::Lazy => Self::Lazy,
            DeviceType::Ipu => Self::IPU,
            DeviceType::Mtia => Self::MTIA,
            DeviceType::PrivateUse1 => Self::PrivateUse1,
            _ => return None,
        })
    }
}

impl DispatchKey {
    /// The autograd key of tensors on `backend`.
    #[inline]
    #[doc(alias = "getAutogradKeyFromBackend")]
    pub const fn autograd_for(backend: Option<Backend>) -> Self {
        match backend {
            None | Some(Backend::HIP | Backend::VE) => Self::AutogradOther,
            Some(backend) => Self::AutogradFunctionality.on(backend),
        }
    }

    /// The back-end keys whose autograd this key handles. It is empty for other keys.
    #[doc(alias = "getBackendKeySetFromAutograd")]
    pub const fn autograd_covers(self) -> DispatchKeySet {
        match (self.functionality(), self.backend()) {
            (Self::AutogradOther, _) => DispatchKeySet::AUTOGRAD_OTHER_BACKENDS,
            (Self::AutogradNestedTensor, _) => DispatchKeySet::BACKENDS.add(Self::NestedTensor),
            (_, None | Some(Backend::HIP | Backend::VE | Backend::MTIA)) => DispatchKeySet::EMPTY,
            (Self::AutogradFunctionality, Some(backend)) => Self::Dense.on(backend).to_set(),
            _ => DispatchKeySet::EMPTY,
        }
    }
}

impl DispatchKeySet {
    /// The keys that a new tensor on `backend` gains outside inference mode.
    #[inline]
    #[doc(alias = "getAutogradRelatedKeySetFromBackend")]
    pub const fn autograd_for(backend: Option<Backend>) -> Self {
        DispatchKey::autograd_for(backend).to_set().add(DispatchKey::ADInplaceOrView)
    }

    /// The autocast key, if there is one, that a new tensor on `backend` gains.
    #[inline]
    #[doc(alias = "getAutocastRelatedKeySetFromBackend")]
    pub const fn autocast_for(backend: Option<Backend>) -> Self {
        match backend {
            Some(Backend::CPU) => DispatchKey::AutocastCPU,
            Some(Backend::CUDA) => DispatchKey::AutocastCUDA,
            Some(Backend::XLA) => DispatchKey::AutocastXLA,
            Some(Backend::MPS) => DispatchKey::AutocastMPS,
            Some(Backend::IPU) => DispatchKey::AutocastIPU,
            Some(Backend::XPU) => DispatchKey::AutocastXPU,
            Some(Backend::HPU) => DispatchKey::AutocastHPU,
            Some(Backend::MTIA) => DispatchKey::AutocastMTIA,
            Some(Backend::MAIA) => DispatchKey::AutocastMAIA,
            Some(Backend::PrivateUse1) => DispatchKey::AutocastPrivateUse1,
            _ => DispatchKey::Undefined,
        }
        .to_set()
    }
}

impl fmt::Display for Backend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for Backend {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match Self::ALL.iter().find(|backend| backend.name() == text) {
            Some(&backend) => Ok(backend),
            None => bail!(InvalidArgument, "`{text}` is not a back end"),
        }
    }
}
