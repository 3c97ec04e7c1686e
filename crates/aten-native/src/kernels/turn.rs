//! Keeping an operator that takes several steps one operator to other threads.
//!
//! A source that overlaps the destination, has a lazy bit or must be cast is first copied aside.
//! Without a turn, another thread's operator could come between that step and the next.

use aten_nested::NestedTensorImpl;
use c10_core::{DispatchKeySet, Region, Result, TensorImpl, Turn, list};

use crate::access::home_of;
use crate::engine;

/// A turn to write `dst` and read `sources`, which the kernel holds across its steps.
///
/// There is none if a back end in another crate takes part, since nobody may wait on its kernels.
pub(crate) fn take<'a>(
    dst: Option<&'a TensorImpl>,
    sources: impl IntoIterator<Item = &'a TensorImpl>,
) -> Result<Option<Turn<'a>>> {
    let mut is_ours = true;
    let mut noted = |tensor: &TensorImpl| {
        // A zero tensor has no memory, and its device's back end still makes its copy.
        is_ours &= home_of(tensor).is_ok_and(|it| it.is_meta() || engine::on(it).is_trusted());
    };
    let write = dst.inspect(|dst| noted(dst)).and_then(stored).map(Region::exclusive);
    let reads = sources.into_iter().inspect(|it| noted(it)).filter_map(stored).map(Region::shared);
    let accesses = list::collect(write.into_iter().chain(reads).map(Ok))?;
    // SAFETY: our kernels and engines call no operator, and touch only their operands and the
    // copies that they make.
    is_ours.then(|| unsafe { Turn::take(&accesses) }).transpose()
}

/// Like [`take`], if a source may have to be copied aside.
#[inline]
pub(crate) fn if_staged<'a>(
    dst: Option<&'a TensorImpl>,
    sources: impl IntoIterator<Item = &'a TensorImpl, IntoIter: Clone>,
) -> Result<Option<Turn<'a>>> {
    let (written, sources) = (dst.and_then(|dst| dst.storage().ok()), sources.into_iter());
    let is_staged = |source: &TensorImpl| {
        source.keys().has_any(DispatchKeySet::LAZY_VALUES)
            || written.zip(source.storage().ok()).is_some_and(|(written, read)| {
                written.is_alias_of(read) || written.device() != read.device()
            })
    };
    if sources.clone().any(is_staged) { take(dst, sources) } else { Ok(None) }
}

/// The memory behind a tensor, if it has any. What is wrong with it is for the steps to say.
fn stored(tensor: &TensorImpl) -> Option<Region<'_>> {
    let storage = tensor.storage().ok().filter(|storage| !storage.device().is_meta())?;
    let region = match NestedTensorImpl::layout_of(tensor) {
        Some(layout) => Region::new(storage, tensor.dtype(), layout.span()).ok()?.only(layout),
        None => {
            let layout = tensor.plain_strided()?;
            Region::spanning(storage, tensor.dtype(), layout).ok()?.only(layout)
        }
    };
    (!tensor.is_zero_tensor()).then_some(region)
}
