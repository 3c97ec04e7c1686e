//! The source of random numbers.

use std::sync::Arc;

use aten_cpu::random::Stream;
use c10_core::fork::{BriefLock, PerProcess};
use c10_core::modes::{self, ModeGuard};

/// A stream of random numbers, which for a seed are those of PyTorch's CPU generator, on any
/// device.
///
/// Operators draw from the generator that their thread [entered](Self::enter) last, or else from
/// the process's, which [`manual_seed`] sets. A clone shares the stream. It is not for secrets.
///
/// ```
/// use aten_native::{Generator, Tensor};
/// let _entered = Generator::new(0).enter();
/// assert_eq!(Tensor::randperm(5)?.to_vec::<i64>()?, [4, 0, 1, 3, 2]);
/// # Ok::<(), aten_native::Error>(())
/// ```
#[derive(Clone)]
pub struct Generator(Arc<BriefLock<Stream>>);

/// Until it is seeded, each process draws other numbers.
static OF_PROCESS: PerProcess<Option<Generator>> = PerProcess::cleared_by(|_| {});

impl Generator {
    /// One that starts from `seed`.
    pub fn new(seed: u64) -> Self {
        Self(Arc::new(BriefLock::new(Stream::new(seed))))
    }

    /// Starts again from `seed`.
    pub fn manual_seed(&self, seed: u64) {
        *self.0.lock() = Stream::new(seed);
    }

    /// Makes this thread's operators draw from it, until the guard is dropped.
    pub fn enter(&self) -> ModeGuard {
        modes::attach(self.clone())
    }

    /// Lends `draw` the current stream. It must call no operator.
    pub(crate) fn with_current<R>(draw: impl FnOnce(&mut Stream) -> R) -> R {
        crate::engine::trips::note_host_trip();
        let current =
            modes::attached::<Self>().next().map_or_else(Self::of_process, |it| (*it).clone());
        draw(&mut current.0.lock())
    }

    fn of_process() -> Self {
        let unseeded = || {
            Self::new(std::hash::BuildHasher::hash_one(
                &std::hash::RandomState::new(),
                std::process::id(),
            ))
        };
        OF_PROCESS.lock().get_or_insert_with(unseeded).clone()
    }
}

/// Starts the process's [`Generator`] again from `seed`.
pub fn manual_seed(seed: u64) {
    Generator::of_process().manual_seed(seed);
}

impl std::fmt::Debug for Generator {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Generator")
    }
}
