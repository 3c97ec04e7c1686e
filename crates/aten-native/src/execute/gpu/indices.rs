//! Checks that the host does not wait for, and joins by index.

use c10_core::{ErrorKind, Result, ScalarType};
use thc_cuda::checks::Check;
use thc_cuda::compute::{self, Join};

use super::{Staged, cast, groups_of, kernel_dtype, numel, sizes_of};
use crate::Tensor;
use crate::access::operand;
use crate::execute::lane_of;
use crate::execute::source::Arrangement::Dense;
use crate::kernels::transfer::packed_copy;

fn checked(
    index: &Tensor,
    bound: i64,
    wraps: bool,
    reason: Option<(ErrorKind, &str)>,
) -> Result<Option<Tensor>> {
    let (count, long, mut check) = (numel(index)? as u64, ScalarType::Long, None);
    // SAFETY: the kernel copies the `count` dense indices.
    let result = unsafe {
        Staged::new(&[Dense.of(index, long)])?.produce(
            (sizes_of(index)?, long),
            (count, long),
            |ends, _, stream| {
                let sizes = [count, bound.max(0) as u64];
                compute::check_indices(ends, sizes, wraps, reason, stream)
                    .map(|it| check = Some(it))
            },
        )
    }?;
    if let (Some(check), Some(result)) = (check, &result) {
        check.attach([result.storage()?])?;
    }
    Ok(result)
}

/// `index` as `Long`s in `0..size`. If one is not, reading what comes of them fails.
pub(crate) fn checked_indices(index: &Tensor, size: i64, wraps: bool) -> Result<Option<Tensor>> {
    checked(index, size, wraps, None)
}

/// Within a program's run, has its results fail with `message` if any of `mask` is true.
pub(crate) fn refuse_later(mask: &Tensor, message: &str) -> Result<Option<()>> {
    match Check::is_collecting() {
        true => Ok(checked(mask, 1, false, Some((ErrorKind::InvalidArgument, message)))?.map(drop)),
        false => Ok(None),
    }
}

/// A copy of `start` as `dtype`, with each of `rows` joined into the row that its target names.
pub(crate) fn join_rows(
    join: Join,
    [start, rows, targets]: [&Tensor; 3],
    width: usize,
    dtype: ScalarType,
) -> Result<Option<Tensor>> {
    let (Some(bound), Some(count), Some(own)) =
        (groups_of(start, width)?, groups_of(rows, width)?, kernel_dtype(start.dtype()))
    else {
        return Ok(None);
    };
    if numel(targets)? as u64 != count {
        return Ok(None);
    }
    let lane = lane_of(own)?;
    let staged = Staged::new(&[Dense.of(rows, lane), Dense.of(targets, ScalarType::Long)])?;
    let result = packed_copy(start.as_impl(), lane, staged.device)?;
    // SAFETY: the new result has `bound` dense rows, and the sources `count` rows and targets.
    unsafe {
        staged.launch(&operand(&result)?, |dst, sources, stream| {
            let [rows, targets] = [0, 1].map(|it| sources[it].unwrap_or(dst));
            compute::join_rows(join, [dst, rows, targets], [count, width as u64, bound], stream)
        })
    }?;
    cast(result, dtype).map(Some)
}
