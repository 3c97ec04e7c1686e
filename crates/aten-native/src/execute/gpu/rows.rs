//! Softmax, norms, reductions and running totals.

use aten_cpu::rows::Softmax;
use c10_core::{Result, ScalarType};
use thc_cuda::compute::{Join, Lines, RowKind, each_row};

use super::{Staged, float_dtype, groups_of, kernel_dtype, numel, sizes_of};
use crate::Tensor;
use crate::execute::lane_of;
use crate::execute::source::Arrangement::Dense;

/// Does `kind` to each row of `width` elements of `x`, as `dtype`.
fn by_rows(
    kind: RowKind,
    (x, width, dtype): (&Tensor, usize, Option<ScalarType>),
    parameters: [Option<&Tensor>; 2],
    result: (&[i64], ScalarType),
) -> Result<Option<Tensor>> {
    let are_rows =
        parameters.iter().flatten().all(|it| numel(it).is_ok_and(|it| it == width as i64));
    let (Some(count), Some(dtype), true) = (groups_of(x, width)?, dtype, are_rows) else {
        return Ok(None);
    };
    let made = match kind {
        RowKind::Moments => (2 * count, lane_of(dtype)?),
        RowKind::Extreme(_) => (count, ScalarType::Long),
        _ => (count * width as u64, dtype),
    };
    let staged =
        Staged::new(&[Some(x), parameters[0], parameters[1]].map(|it| Dense.of(it, dtype)))?;
    // SAFETY: `x` is `count` dense rows, each parameter is one, and `made` is what this kind writes.
    unsafe {
        staged.produce(result, made, |ends, sources, stream| {
            each_row(kind, [count, width as u64], ends, [sources[1], sources[2]], stream)
        })
    }
}

pub(crate) fn softmax(kind: Softmax, x: &Tensor, width: usize) -> Result<Option<Tensor>> {
    let kind = match kind {
        Softmax::Plain => RowKind::Softmax,
        Softmax::Safe => RowKind::SafeSoftmax,
        Softmax::Log => RowKind::LogSoftmax,
    };
    by_rows(kind, (x, width, float_dtype(x.dtype())), [None; 2], (sizes_of(x)?, x.dtype()))
}

pub(crate) fn normalize(
    x: &Tensor,
    width: usize,
    parameters: [Option<&Tensor>; 2],
    (is_centered, epsilon): (bool, f64),
) -> Result<Option<Tensor>> {
    // Wider parameters keep their digits.
    let is_mixed = parameters.iter().flatten().any(|it| it.dtype() != x.dtype());
    let dtype = float_dtype(if is_mixed { lane_of(x.dtype())? } else { x.dtype() });
    by_rows(
        RowKind::Norm { is_centered, epsilon },
        (x, width, dtype),
        parameters,
        (sizes_of(x)?, x.dtype()),
    )
}

/// For each row, its mean and the sum of the squared distances from that.
pub(crate) fn moments(
    x: &Tensor,
    width: usize,
    result: (&[i64], ScalarType),
) -> Result<Option<Tensor>> {
    by_rows(RowKind::Moments, (x, width, float_dtype(x.dtype())), [None; 2], result)
}

/// For each row, the index of its first largest or smallest.
pub(crate) fn place_of(
    is_largest: bool,
    x: &Tensor,
    width: usize,
    sizes: &[i64],
) -> Result<Option<Tensor>> {
    let kind = RowKind::Extreme(if is_largest { Join::Largest } else { Join::Smallest });
    by_rows(kind, (x, width, kernel_dtype(x.dtype())), [None; 2], (sizes, ScalarType::Long))
}

fn lines(x: &Tensor, [size, inner]: [usize; 2]) -> Result<Option<Lines>> {
    let outer = groups_of(x, size.saturating_mul(inner))?;
    Ok(outer.map(|outer| Lines { outer, size: size as u64, inner: inner as u64 }))
}

/// Joins along the middle of `x`, whose row-major elements are `[outer, size, inner]`.
pub(crate) fn reduce(
    join: Join,
    x: &Tensor,
    around: [usize; 2],
    result: (&[i64], ScalarType),
) -> Result<Option<Tensor>> {
    let (Some(lines), Some(dtype)) = (lines(x, around)?, kernel_dtype(x.dtype())) else {
        return Ok(None);
    };
    let made = (lines.outer * lines.inner, lane_of(dtype)?);
    // SAFETY: `x` is just those lines, and each gives one lane.
    unsafe {
        Staged::new(&[Dense.of(x, dtype)])?
            .produce(result, made, |ends, _, stream| lines.reduce(join, ends, stream))
    }
}

/// The join so far along the middle of such an `x`.
pub(crate) fn scan(join: Join, x: &Tensor, around: [usize; 2]) -> Result<Option<Tensor>> {
    let (Some(lines), Some(dtype)) = (lines(x, around)?, kernel_dtype(x.dtype())) else {
        return Ok(None);
    };
    let lane = if dtype == ScalarType::Long { dtype } else { ScalarType::Double };
    let (result, made) = ((sizes_of(x)?, x.dtype()), (numel(x)? as u64, lane));
    // SAFETY: `x` is just those lines, and each element gives one.
    unsafe {
        Staged::new(&[Dense.of(x, lane)])?
            .produce(result, made, |ends, _, stream| lines.scan(join, ends, stream))
    }
}
