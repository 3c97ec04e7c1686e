//! `Tensor` on a CUDA device, against the same on the CPU. These run on a real device if there is
//! one, and else on the stand-in driver.

mod arithmetic;
mod bundle;
mod casts;
mod indices;
mod operators;
mod programs;

use std::sync::{Mutex, PoisonError};

use aten_native::{Device, Result};
use cuda_standin::{Driver, StandIn};

const GPU: Device = Device::cuda(0);

/// Runs `test` if there is a driver, and alone, since the stand-in counts for the whole process.
fn with_driver(test: impl FnOnce(Option<StandIn>) -> Result<()>) -> Result<()> {
    static TURN: Mutex<()> = Mutex::new(());
    let _alone = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    // An access beyond a tensor is then beyond its allocation.
    aten_native::cuda::set_memory_caching(false);
    match cuda_standin::install() {
        Some(Driver::StandIn(standin)) => test(Some(standin)),
        Some(Driver::Real) => test(None),
        None => Ok(()),
    }
}
