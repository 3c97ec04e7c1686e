//! Whether a kernel can address a layout with narrow integers.

use crate::Strided;

/// Whether the number of elements, and the distance of each from the first, are below `limit`,
/// which is usually `i32::MAX`. The offset plays no part: a kernel gets it added to its pointer.
///
/// The distances count elements. A kernel that counts bytes divides `limit` by the item size.
///
/// ```
/// use aten_geometry::{Strided, can_use_32bit_index_math};
/// let ten_far_apart = Strided::new(&[10], &[1 << 29], 0)?;
/// assert!(!can_use_32bit_index_math(&ten_far_apart, i32::MAX.into()));
/// # Ok::<(), aten_geometry::Error>(())
/// ```
#[inline]
#[doc(alias = "canUse32BitIndexMath")]
pub fn can_use_32bit_index_math(layout: &Strided, limit: i64) -> bool {
    layout.numel() < limit && (layout.numel() == 0 || reach(layout) < limit.into())
}

/// The distance from the first element of a layout that is not empty to its last. It is below
/// 2^126, because the sizes less one add up to less than the element count.
#[inline]
pub(crate) fn reach(layout: &Strided) -> i128 {
    let axes = layout.sizes().iter().zip(layout.strides());
    axes.map(|(&size, &stride)| i128::from(size - 1) * i128::from(stride)).sum()
}
