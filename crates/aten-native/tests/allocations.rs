//! Counts allocations and makes them fail, with a global allocator that the other tests should not
//! have.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use aten_native::{Device, ErrorKind, NestedLayout, PadSide, Result, ScalarType, Tensor};

thread_local! {
    /// The number of allocations, and their bytes.
    static ALLOCATED: Cell<(usize, usize)> = const { Cell::new((0, 0)) };
    /// How many more large allocations succeed.
    static LARGE_LEFT: Cell<usize> = const { Cell::new(usize::MAX) };
}

const LARGE: usize = 8 << 10;

struct Counting;

// SAFETY: it is the system allocator, with a count on the side.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        if layout.size() >= LARGE {
            let Some(left) = LARGE_LEFT.get().checked_sub(1) else { return std::ptr::null_mut() };
            LARGE_LEFT.set(left);
        }
        let (count, bytes) = ALLOCATED.get();
        ALLOCATED.set((count + 1, bytes + layout.size()));
        // SAFETY: `GlobalAlloc`'s callers give a layout whose size is not zero.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, ptr: *mut u8, layout: Layout) {
        // SAFETY: each block came from `System`, with this layout.
        unsafe { System.dealloc(ptr, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

/// What `work` allocates once the lazily built tables exist.
fn allocations<T>(work: impl Fn() -> Result<T>) -> (usize, usize) {
    work().unwrap();
    ALLOCATED.set((0, 0));
    work().unwrap();
    ALLOCATED.get()
}

fn zeros(sizes: &[i64]) -> Tensor {
    Tensor::zeros(sizes, ScalarType::Float, Device::CPU).unwrap()
}

#[test]
fn views_up_to_rank_5_allocate_nothing() {
    let (x, x5) = (zeros(&[2, 1, 6, 8]), zeros(&[2, 3, 4, 5, 6]));
    let views = || {
        Ok([
            x5.clone(),
            x5.detach()?,
            x5.transpose(0, 4)?,
            x5.permute([4, 2, 0, 1, 3])?,
            x5.movedim([0], [3])?,
            x5.narrow(2, 1, 2)?,
            x5.select(1, 2)?,
            x5.slice(4, 1, None, 2)?,
            x5.diagonal(0, 1, 2)?,
            x5.flatten(1, 3)?,
            x5.flatten(1, 1)?,
            x5.view_dtype(ScalarType::Byte)?,
            x5.as_strided([2, 2], [7, 1], 3)?,
            x5.contiguous()?,
            x5.conj()?,
            x5.neg_view()?,
            x.view([2, 2, 2, 2, -1])?,
            x.reshape([-1])?,
            x.unflatten(2, [2, 3])?,
            x.squeeze(1)?,
            x.squeeze(None)?,
            x.unsqueeze(0)?,
            x.expand([3, 2, 5, 6, 8])?,
            x.unfold(3, 2, 2)?,
        ])
    };
    assert_eq!(allocations(views), (0, 0));
    assert_eq!(allocations(|| x5.unbind(4)).0, 1);
}

#[test]
fn a_new_tensor_costs_four_allocations_and_a_small_copy_none() {
    assert_eq!(allocations(|| Tensor::empty([2, 3], ScalarType::Float, Device::CPU)).0, 4);
    let (dst, src) = (zeros(&[4, 4]), zeros(&[4, 4]).t().unwrap());
    assert_eq!(allocations(|| dst.copy_(&src)), (0, 0));
}

#[test]
#[cfg(not(miri))]
fn a_copy_without_overlap_uses_no_buffer_that_grows_with_it() {
    let bytes_for = |rows| {
        let dst = Tensor::zeros([rows, 512], ScalarType::BFloat16, Device::CPU).unwrap();
        let src = zeros(&[512, rows]).t().unwrap();
        allocations(|| dst.copy_(&src)).1
    };
    assert!(bytes_for(5120) <= bytes_for(512).max(4096));
}

#[test]
fn nested_work_allocates_nothing_for_each_component() {
    let count_for = |components| {
        let lengths: Vec<_> = (0..components).map(|index| index % 3).collect();
        let layout = NestedLayout::from_lengths(&lengths, &[2]).unwrap();
        let nested = Tensor::nested_zeros(&layout, ScalarType::Byte, Device::CPU).unwrap();
        let (buffer, sizes) = (nested.values().unwrap(), nested.nested_sizes().unwrap());
        let work = || {
            let nested = Tensor::nested_from_sizes(&buffer, &sizes)?;
            Tensor::nested_from_padded(&nested.to_padded(1)?, &layout, PadSide::Right)?;
            Tensor::nested(&nested.transpose(1, 2)?.contiguous()?.unbind(0)?)
        };
        allocations(work).0
    };
    // Lists that grow by doubling account for a few.
    assert!(count_for(2000) < count_for(20) + 50);
}

#[test]
#[cfg(not(miri))]
fn each_list_that_grows_with_the_input_can_be_refused() -> Result<()> {
    const COUNT: i64 = 2000;
    let parts: Vec<_> = (0..COUNT).map(|_| zeros(&[2])).collect();
    let (batch, out) = (Tensor::nested(&parts)?, zeros(&[COUNT, 2]));
    let (own_rows, flat) = (out.unbind(0)?, out.view([-1])?);
    let slices = batch.unsqueeze(1)?.transpose(1, 2)?.split(1, 0)?;
    let calls: [&dyn Fn() -> Result<()>; 9] = [
        &|| Tensor::cat(&parts, 0).map(drop),
        &|| Tensor::stack(&parts, 0).map(drop),
        &|| Tensor::stack(&parts, 1).map(drop),
        &|| out.stack_(&parts, 0),
        &|| flat.cat_(&own_rows, 0),
        &|| flat.pack_(&own_rows).map(drop),
        &|| Tensor::nested(&parts).map(drop),
        &|| Tensor::cat(&[batch.clone(), batch.clone()], 0).map(drop),
        &|| Tensor::cat(&slices, 0).map(drop),
    ];
    for call in calls {
        call()?;
        let refusals = (0..).map_while(|allowed| {
            LARGE_LEFT.set(allowed);
            let result = call();
            LARGE_LEFT.set(usize::MAX);
            result.err()
        });
        let kinds: Vec<_> = refusals.map(|error| error.kind()).collect();
        assert!(!kinds.is_empty() && kinds.iter().all(|&kind| kind == ErrorKind::OutOfMemory));
    }
    Ok(())
}
