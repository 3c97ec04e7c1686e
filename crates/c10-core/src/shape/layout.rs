//! PyTorch's layout predicates, on plain slices of sizes and strides.
//!
//! ```
//! use c10_core::{MemoryFormat, layout};
//! let (sizes, strides) = ([2, 1, 4, 4], [16, 16, 4, 1]);
//! assert!(layout::is_contiguous(&sizes, &strides, MemoryFormat::Contiguous)?);
//! assert!(layout::is_contiguous(&sizes, &strides, MemoryFormat::ChannelsLast)?);
//! # Ok::<(), c10_core::Error>(())
//! ```

use std::fmt;

use smallvec::SmallVec;

use crate::{Error, ErrorKind, Int, Result};

/// An order of dimensions in memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum MemoryFormat {
    /// Row-major.
    #[default]
    Contiguous,
    /// NHWC, for rank 4.
    ChannelsLast,
    /// NDHWC, for rank 5.
    ChannelsLast3d,
    /// Whatever order the input has.
    Preserve,
}

impl MemoryFormat {
    /// For the channels-last formats, the dimensions from the innermost to the outermost.
    pub(super) fn channels_last_order(self) -> Option<&'static [usize]> {
        match self {
            Self::ChannelsLast => Some(&[1, 3, 2, 0]),
            Self::ChannelsLast3d => Some(&[1, 4, 3, 2, 0]),
            Self::Contiguous | Self::Preserve => None,
        }
    }
}

/// PyTorch's name, such as `channels_last`.
impl fmt::Display for MemoryFormat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Contiguous => "contiguous_format",
            Self::ChannelsLast => "channels_last",
            Self::ChannelsLast3d => "channels_last_3d",
            Self::Preserve => "preserve_format",
        })
    }
}

#[inline]
pub(crate) fn check_same_rank<I>(sizes: &[I], strides: &[I]) -> Result<()> {
    #[cold]
    fn mismatch(sizes: usize, strides: usize) -> Error {
        Error::new(ErrorKind::Shape, format!("there are {sizes} sizes but {strides} strides"))
    }
    if sizes.len() == strides.len() { Ok(()) } else { Err(mismatch(sizes.len(), strides.len())) }
}

/// The product of `sizes`.
///
/// # Errors
/// It overflows, and no size is 0.
#[inline]
pub fn numel<I: Int>(sizes: &[I]) -> Result<I> {
    match sizes.iter().try_fold(I::from(1), |product, size| product.times(size)) {
        Err(_) if sizes.iter().any(|size| size.as_constant() == Some(0)) => Ok(0.into()),
        product => product,
    }
}

/// Whether the elements lie back to back in the order of `format`. Strides of dimensions of size
/// 1 do not count, and an empty tensor is always row-major. `Preserve` means row-major here.
///
/// # Errors
/// The lengths differ, the element count overflows, or a symbolic comparison cannot be decided.
#[inline]
#[doc(alias = "geometry_is_contiguous", alias = "compute_contiguous")]
#[doc(alias = "compute_channels_last_contiguous_2d", alias = "compute_channels_last_contiguous_3d")]
pub fn is_contiguous<I: Int>(sizes: &[I], strides: &[I], format: MemoryFormat) -> Result<bool> {
    check_same_rank(sizes, strides)?;
    match format.channels_last_order() {
        Some(order) if order.len() != sizes.len() => Ok(false),
        Some(order) => is_packed(sizes, strides, order.iter().copied()),
        None => Ok(is_packed(sizes, strides, (0..sizes.len()).rev())? || numel(sizes)?.is(0)?),
    }
}

/// Whether each dimension in `order` starts where those before it end.
#[inline]
fn is_packed<I: Int>(
    sizes: &[I],
    strides: &[I],
    order: impl Iterator<Item = usize>,
) -> Result<bool> {
    let mut expected = I::from(1);
    for dim in order {
        let (size, stride) = (&sizes[dim], &strides[dim]);
        // A stride that evidently fits needs no guard on whether the size is 1.
        if !stride.known_equal(&expected) && !size.is(1)? && !stride.equals(&expected)? {
            return Ok(false);
        }
        expected = match expected.times(size) {
            // Only an empty layout gets here: no stride can be this large.
            Err(error) if error.kind() == ErrorKind::Overflow => return Ok(false),
            product => product?,
        };
    }
    Ok(true)
}

/// Whether the strides are ordered as in a channels-last `format`, with or without gaps. Where
/// that and row-major both fit, the answer is no.
///
/// # Errors
/// The lengths differ, a stride overflows, or a symbolic comparison cannot be decided.
#[doc(alias = "compute_strides_like_channels_last_2d")]
#[doc(alias = "compute_strides_like_channels_last_3d")]
pub fn is_strides_like<I: Int>(sizes: &[I], strides: &[I], format: MemoryFormat) -> Result<bool> {
    check_same_rank(sizes, strides)?;
    let Some(order) = format.channels_last_order().filter(|order| order.len() == sizes.len())
    else {
        return Ok(false);
    };
    if strides[1].is(0)? {
        return Ok(false);
    }
    let mut least = I::from(0);
    for &dim in order {
        if sizes[dim].is(0)? || strides[dim].less_than(&least)? {
            return Ok(false);
        }
        if dim == 0 {
            // Equal only if every other size is 1, and then the order says nothing.
            return Ok(!least.equals(&strides[1])?);
        }
        least = strides[dim].times(&sizes[dim])?;
    }
    Ok(true)
}

/// The format that a result shaped like this layout should have.
///
/// # Errors
/// As [`is_strides_like`].
pub fn suggest_memory_format<I: Int>(sizes: &[I], strides: &[I]) -> Result<MemoryFormat> {
    for format in [MemoryFormat::ChannelsLast, MemoryFormat::ChannelsLast3d] {
        if is_strides_like(sizes, strides, format)? {
            return Ok(format);
        }
    }
    Ok(MemoryFormat::Contiguous)
}

/// Whether some order of the dimensions is contiguous.
///
/// # Errors
/// As [`is_contiguous`].
#[doc(alias = "compute_non_overlapping_and_dense")]
pub fn is_non_overlapping_and_dense<I: Int>(sizes: &[I], strides: &[I]) -> Result<bool> {
    if is_contiguous(sizes, strides, MemoryFormat::Contiguous)? {
        return Ok(true);
    }
    // An insertion sort, because comparisons can fail.
    let mut order = SmallVec::<[usize; 8]>::new();
    for dim in 0..sizes.len() {
        if sizes[dim].is(1)? {
            continue;
        }
        let mut place = order.len();
        while place > 0 && strides[dim].less_than(&strides[order[place - 1]])? {
            place -= 1;
        }
        order.insert(place, dim);
    }
    is_packed(sizes, strides, order.into_iter())
}
