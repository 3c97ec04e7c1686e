//! Choosing the kernel for a copy, a fill or a comparison.

use aten_geometry::plan::{CopyClass, CopyPlan, Dim};
use c10_core::{Result, ensure};

use super::kernel::{Conversion, Family};
use super::parameters::Operands;
use super::staging::Scratch;
use super::strided::Walk;
use super::transpose::Matrices;
use super::units::{self, WIDEST, alignment, group_size};
use super::{Buffer, check_cast, pattern};
use crate::Stream;
use crate::driver::call;

/// From this length on, a run is worth a second launch for its last few elements, so that the
/// rest can move in packs.
const LONG_RUN: i64 = 1 << 18;

/// Copies `src` to `dst`, and casts on the way.
///
/// # Safety
/// See the [module](super).
///
/// # Errors
/// The dtypes differ and one cannot be cast, or the driver fails.
pub unsafe fn copy(plan: &CopyPlan, dst: Buffer, src: Buffer, stream: &Stream) -> Result<()> {
    check_cast(dst.dtype, src.dtype)?;
    if plan.numel() == 0 {
        return Ok(());
    }
    let walk = Walk::of(plan, dst, src);
    let Operands { dst: to, src: from, .. } = walk.operands;
    let items = (dst.item_size(), src.item_size());
    // SAFETY: each branch covers exactly the plan's elements, in units that are aligned.
    unsafe {
        if dst.dtype != src.dtype {
            let aligned = to.is_multiple_of(items.0) && from.is_multiple_of(items.1);
            match Conversion::specialised(dst.dtype, src.dtype).filter(|_| aligned) {
                Some(cast) => launch_transposed(&walk, cast, items, stream).unwrap_or_else(|| {
                    in_parts(walk, items, |part| launch_cast(part, Some(cast), items, stream))
                }),
                None => launch_cast(walk, None, items, stream),
            }
        } else if plan.class() == CopyClass::Run {
            let bytes = plan.numel() as usize * dst.dtype.item_size();
            stream.queue(move |on| call!(cuMemcpyDtoDAsync_v2(to, from, bytes, on.raw())))
        } else {
            let unit = alignment(to | from | (group_size(&walk.dims, 1) * items.0));
            let (walk, moving) = (walk.recount(items.0, unit), Conversion::moving(unit));
            launch_transposed(&walk, moving, (unit, unit), stream)
                .unwrap_or_else(|| walk.launch((Family::Strided, moving), stream))
        }
    }
}

/// Sets the destination of a [fill plan](CopyPlan::fill) to `value`, the bytes of one element.
///
/// # Safety
/// See the [module](super).
///
/// # Errors
/// The plan is not a fill, `value` has another length than an element, or the driver fails.
pub unsafe fn fill(plan: &CopyPlan, dst: Buffer, value: &[u8], stream: &Stream) -> Result<()> {
    let pattern = pattern(value, dst.dtype)?;
    ensure!(plan.src_extent() <= 1, InvalidArgument, "the plan is not that of a fill");
    if plan.numel() == 0 {
        return Ok(());
    }
    let item = dst.item_size();
    let mut walk = Walk::of(plan, dst, dst);
    walk.operands.pattern = pattern;
    in_parts(walk, (item, 0), |part| {
        let unit = alignment(part.operands.dst | (group_size(&part.dims, 0) * item));
        // SAFETY: these are the part's elements, in units that are aligned.
        unsafe { part.recount(item, unit).launch((Family::Fill, Conversion::moving(unit)), stream) }
    })
}

/// Whether the two sides of a plan hold equal numbers. The two zeros are equal, and a NaN
/// differs from itself. This waits for the stream.
///
/// # Safety
/// See the [module](super). Both buffers are only read.
///
/// # Errors
/// The dtypes differ, or the driver fails.
pub unsafe fn equal(plan: &CopyPlan, dst: Buffer, src: Buffer, stream: &Stream) -> Result<bool> {
    let (a, b) = (dst.dtype, src.dtype);
    ensure!(a == b, Dtype, "cannot compare {a} with {b}; cast one of them first");
    if plan.numel() == 0 {
        return Ok(true);
    }
    let difference = Scratch::new(size_of::<u32>(), stream)?;
    let mut walk = Walk::of(plan, dst, src);
    walk.operands.difference = difference.address();
    // SAFETY: the word is ours, and the kernel reads the plan's elements at any alignment.
    unsafe {
        let word = difference.address();
        stream.submit(|on| call!(cuMemsetD8Async(word, 0, size_of::<u32>(), on.raw())))?;
        walk.launch((Family::Equal, Conversion::Any), stream)?;
    }
    Ok(difference.first_word()? == 0)
}

/// Launches a walk with a kernel that reorders, or gives `None` if none suits it.
///
/// # Safety
/// As [`Walk::launch`], for units of `items` bytes.
unsafe fn launch_transposed(
    walk: &Walk,
    conversion: Conversion,
    items: (u64, u64),
    stream: &Stream,
) -> Option<Result<()>> {
    use Conversion::{Move1, Move2, Move4, Move16, U8ToF32};
    let CopyClass::Transpose { src_inner } = CopyClass::of(&walk.dims) else { return None };
    if matches!(conversion, Move1 | Move2 | Move4 | U8ToF32)
        && let Some((family, rgb)) = walk.as_rgb(src_inner, items)
    {
        // SAFETY: it covers the same elements, in aligned packs.
        return Some(unsafe { rgb.launch((family, conversion), stream) });
    }
    let matrices = Matrices::of(walk, items).filter(|_| conversion != Move16)?;
    // SAFETY: they are the same elements.
    Some(unsafe { matrices.launch(conversion, stream) })
}

/// Launches a cast, four elements at a time if it is specialised and they are aligned.
///
/// # Safety
/// The kernel may access all elements of the walk.
unsafe fn launch_cast(
    walk: Walk,
    specialised: Option<Conversion>,
    (dst_item, src_item): (u64, u64),
    stream: &Stream,
) -> Result<()> {
    let fours = group_size(&walk.dims, 1) >= 4
        && walk.operands.dst.is_multiple_of(4 * dst_item)
        && walk.operands.src.is_multiple_of(4 * src_item);
    // SAFETY: the packs are aligned, and the general kernel copes with any alignment.
    unsafe {
        match specialised.filter(|_| fours) {
            Some(cast) => walk.recount(1, 4).launch((Family::Fours, cast), stream),
            None => walk.launch((Family::Strided, Conversion::Any), stream),
        }
    }
}

/// Calls `launch` with the walk or, for a long run of odd length, with its bulk and its tail. A
/// source whose item size is given as 0 stands still.
fn in_parts(
    mut walk: Walk,
    (dst_item, src_item): (u64, u64),
    launch: impl Fn(Walk) -> Result<()>,
) -> Result<()> {
    if let [run @ Dim { size: LONG_RUN.., dst_stride: 1, .. }] = walk.dims[..]
        && run.src_stride == i64::from(src_item != 0)
        && let tail @ 1.. = run.size % WIDEST as i64
    {
        walk.dims[0].size -= tail;
        launch(walk.clone())?;
        let done = units::count(&walk.dims);
        walk.operands.dst += done * dst_item;
        walk.operands.src += done * src_item;
        walk.dims[0].size = tail;
    }
    launch(walk)
}
