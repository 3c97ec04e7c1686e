//! Which questions a subclass answers itself.

use std::ops::{BitOr, BitOrAssign};

use bitflags::bitflags;

// Private, so that the version of bitflags is no part of the API, and no unknown bit can be set.
bitflags! {
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
    struct Hooks: u8 {
        const STRIDES = 1 << 0;
        const SIZES = 1 << 1;
        const DEVICE = 1 << 2;
        const LAYOUT = 1 << 3;
        const DETACH = 1 << 4;
    }
}

/// Which of a [`Subclass`](crate::Subclass)'s hooks are called. Combine the constants with `|`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[doc(alias = "SizesStridesPolicy")]
pub struct Policy(Hooks);

impl Policy {
    /// The strides and the layout predicates. The tensor's data is then reached only through a
    /// [plain view](crate::TensorImpl::view_with).
    pub const CUSTOM_STRIDES: Self = Self(Hooks::STRIDES);
    /// The rank, sizes, element count and offset. This includes `CUSTOM_STRIDES`.
    pub const CUSTOM_SIZES: Self = Self(Hooks::SIZES.union(Hooks::STRIDES));
    /// The device.
    pub const CUSTOM_DEVICE: Self = Self(Hooks::DEVICE);
    /// The layout.
    pub const CUSTOM_LAYOUT: Self = Self(Hooks::LAYOUT);
    /// Detaching, as for a C++ subclass. Without this, the hook is called only while the tensor has
    /// an active `Python` key, and other shallow copies are plain tensors.
    pub const CUSTOM_DETACH: Self = Self(Hooks::DETACH);

    /// None of the hooks.
    #[inline]
    pub const fn empty() -> Self {
        Self(Hooks::empty())
    }

    /// Whether every hook of `other` is called.
    #[inline]
    pub const fn contains(self, other: Self) -> bool {
        self.0.contains(other.0)
    }
}

impl BitOr for Policy {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl BitOrAssign for Policy {
    fn bitor_assign(&mut self, other: Self) {
        self.0 |= other.0;
    }
}
