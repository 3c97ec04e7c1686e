//! A CPU allocator that brings faults out. Its blocks have no slack for an overrun to hide in, are
//! junk unless zeros were asked for, and can be made to fail.

use std::cell::Cell;
use std::sync::Once;

use c10_core::{
    Allocator, CpuAllocator, DataPtr, Device, DeviceType, Result, ensure, set_allocator,
};

/// The largest block, which bounds the work of every operator that makes a result.
const MOST_BYTES: usize = 64 << 10;
const JUNK: u8 = 0xa5;

#[derive(Clone, Copy)]
struct Allowance {
    bytes: usize,
    blocks: Option<usize>,
}

thread_local! {
    static ALLOWANCE: Cell<Allowance> = const { Cell::new(Allowance { bytes: MOST_BYTES, blocks: None }) };
}

struct Strict;

fn block(nbytes: usize, byte: u8) -> Result<DataPtr> {
    let Allowance { bytes, blocks } = ALLOWANCE.get();
    ensure!(nbytes <= bytes && blocks != Some(0), OutOfMemory, "no {nbytes} bytes for a program");
    fail_after(blocks.map(|blocks| blocks - 1));
    Ok(DataPtr::from_vec(vec![byte; nbytes]))
}

// SAFETY: a vector is writable host memory of the size asked for.
unsafe impl Allocator for Strict {
    fn allocate(&self, _: Device, nbytes: usize) -> Result<DataPtr> {
        block(nbytes, 0)
    }

    unsafe fn allocate_uninit(&self, _: Device, nbytes: usize) -> Result<DataPtr> {
        block(nbytes, JUNK)
    }

    unsafe fn copy_data(&self, to: &DataPtr, from: &DataPtr, nbytes: usize) -> Result<()> {
        // SAFETY: our blocks are the CPU's, and the caller vouches for `nbytes` of each.
        unsafe { CpuAllocator.copy_data(to, from, nbytes) }
    }
}

pub fn install() {
    static INSTALL: Once = Once::new();
    INSTALL.call_once(|| set_allocator(DeviceType::Cpu, &Strict).unwrap());
}

/// Makes this thread's allocations fail after so many more.
pub fn fail_after(blocks: Option<usize>) {
    ALLOWANCE.set(Allowance { blocks, ..ALLOWANCE.get() });
}

/// Runs the model's own `work`, for which no allocation fails.
pub fn unlimited<R>(work: impl FnOnce() -> R) -> R {
    let before = ALLOWANCE.replace(Allowance { bytes: usize::MAX, blocks: None });
    let result = work();
    ALLOWANCE.set(before);
    result
}
