//! The counter by which autograd notices that a saved tensor was overwritten.

use std::sync::atomic::{AtomicU32, Ordering};

use crate::shared::Shared;

/// How many times a tensor and its views have been changed in place. A clone shares the count.
#[derive(Clone, Debug, Default)]
#[doc(alias = "VariableVersion")]
pub struct VersionCounter(Shared<AtomicU32>);

impl VersionCounter {
    /// A new counter that starts at `version`.
    #[inline]
    pub fn new(version: u32) -> Self {
        Self(Shared::new(AtomicU32::new(version)))
    }

    /// The count.
    #[inline]
    #[doc(alias = "current_version")]
    pub fn get(&self) -> u32 {
        self.0.load(Ordering::Relaxed)
    }

    /// Adds one, wrapping around.
    #[inline]
    pub fn bump(&self) {
        self.0.fetch_add(1, Ordering::Relaxed);
    }

    /// Whether both are handles to the same count.
    pub fn is_alias_of(&self, other: &Self) -> bool {
        self.0.address() == other.0.address()
    }
}
