//! Dimension numbers, which may count from the end.

use crate::{Error, ErrorKind, Result};

/// The most dimensions that a tensor can have.
pub const MAX_RANK: usize = 64;

/// The position of `dim` among `rank` dimensions, where -1 is the last.
///
/// # Errors
/// `dim` is not in `-rank..rank`.
#[inline]
#[doc(alias = "maybe_wrap_dim")]
pub fn wrap_dim(dim: i64, rank: usize) -> Result<usize> {
    let wrapped = (if dim < 0 { dim.wrapping_add(rank as i64) } else { dim }) as u64;
    if wrapped < rank as u64 { Ok(wrapped as usize) } else { Err(out_of_range(dim, rank)) }
}

/// Like [`wrap_dim`], but a scalar answers to dimensions 0 and -1, as most operators allow.
///
/// # Errors
/// `dim` is out of range.
#[inline]
pub fn wrap_dim_or_scalar(dim: i64, rank: usize) -> Result<usize> {
    wrap_dim(dim, rank.max(1))
}

#[cold]
fn out_of_range(dim: i64, rank: usize) -> Error {
    let message = match rank {
        0 => format!("dimension {dim} is out of range: a scalar has no dimensions"),
        _ => format!("dimension {dim} is out of range: expected -{rank} to {}", rank - 1),
    };
    Error::new(ErrorKind::OutOfRange, message)
}
