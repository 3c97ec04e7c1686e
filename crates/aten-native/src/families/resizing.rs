//! Interpolation to other sizes.

use aten_cpu::pooling;
use aten_cpu::resize::ByteTaps;
use aten_geometry::resample::{Filter, Resize, Taps};
use c10_core::{Result, ScalarType, bail, ensure, list};

use super::common::{check_rank, in_order_of_dims, index_of, memory_order, sizes_with};
use super::planes::picked;
use super::products::matrix_of;
use super::reductions::around;
use crate::Tensor;
use crate::declare::operators;
use crate::execute::{compute, dense, in_rows, lane_of, on_gpu, with_lane};

operators! {
    //! # Resizing

    /// Resizes the dimensions after the second, to `sizes` or by `factors`, with the nearest input.
    "upsample_nearest1d.vec upsample_nearest2d.vec upsample_nearest3d.vec"
    functional upsample_nearest(x: Tensor, sizes: Option<Ints>, factors: Option<Floats>) -> Tensor {
        by_either(x, Filter::Nearest, sizes, factors, false)
    }
    "upsample_nearest1d upsample_nearest2d upsample_nearest3d"
    (x: Tensor, sizes: Ints, a: Option<f64>, b: Option<f64>, c: Option<f64>) -> Tensor {
        resize(x, Filter::Nearest, sizes, &[a, b, c], false)
    }
    /// `upsample_nearest` that measures from the middles of the pixels, as PIL does.
    "_upsample_nearest_exact1d.vec _upsample_nearest_exact2d.vec _upsample_nearest_exact3d.vec"
    functional upsample_nearest_exact(
        x: Tensor, sizes: Option<Ints>, factors: Option<Floats>
    ) -> Tensor {
        by_either(x, Filter::NearestExact, sizes, factors, false)
    }
    "_upsample_nearest_exact1d _upsample_nearest_exact2d _upsample_nearest_exact3d"
    (x: Tensor, sizes: Ints, a: Option<f64>, b: Option<f64>, c: Option<f64>) -> Tensor {
        resize(x, Filter::NearestExact, sizes, &[a, b, c], false)
    }
    /// Resizes by linear, bilinear or trilinear interpolation.
    "upsample_linear1d.vec upsample_bilinear2d.vec upsample_trilinear3d.vec"
    functional upsample_linear(
        x: Tensor, sizes: Option<Ints>, align_corners: bool, factors: Option<Floats>
    ) -> Tensor {
        by_either(x, Filter::Linear, sizes, factors, align_corners)
    }
    "upsample_linear1d upsample_bilinear2d upsample_trilinear3d" (
        x: Tensor, sizes: Ints, align_corners: bool, a: Option<f64>, b: Option<f64>, c: Option<f64>
    ) -> Tensor {
        resize(x, Filter::Linear, sizes, &[a, b, c], align_corners)
    }
    /// Resizes by bicubic interpolation.
    "upsample_bicubic2d.vec" functional upsample_bicubic(
        x: Tensor, sizes: Option<Ints>, align_corners: bool, factors: Option<Floats>
    ) -> Tensor {
        by_either(x, Filter::Cubic, sizes, factors, align_corners)
    }
    "upsample_bicubic2d" (
        x: Tensor, sizes: Ints, align_corners: bool, a: Option<f64>, b: Option<f64>, c: Option<f64>
    ) -> Tensor {
        resize(x, Filter::Cubic, sizes, &[a, b, c], align_corners)
    }
    /// `upsample_linear` with antialiasing.
    "_upsample_bilinear2d_aa.vec" functional upsample_linear_aa(
        x: Tensor, sizes: Option<Ints>, align_corners: bool, factors: Option<Floats>
    ) -> Tensor {
        by_either(x, Filter::SmoothLinear, sizes, factors, align_corners)
    }
    "_upsample_bilinear2d_aa" (
        x: Tensor, sizes: Ints, align_corners: bool, a: Option<f64>, b: Option<f64>, c: Option<f64>
    ) -> Tensor {
        resize(x, Filter::SmoothLinear, sizes, &[a, b, c], align_corners)
    }
    /// `upsample_bicubic` with antialiasing.
    "_upsample_bicubic2d_aa.vec" functional upsample_bicubic_aa(
        x: Tensor, sizes: Option<Ints>, align_corners: bool, factors: Option<Floats>
    ) -> Tensor {
        by_either(x, Filter::SmoothCubic, sizes, factors, align_corners)
    }
    "_upsample_bicubic2d_aa" (
        x: Tensor, sizes: Ints, align_corners: bool, a: Option<f64>, b: Option<f64>, c: Option<f64>
    ) -> Tensor {
        resize(x, Filter::SmoothCubic, sizes, &[a, b, c], align_corners)
    }
}

pub(super) fn formatted_like(result: &Tensor, x: &Tensor) -> Result<Tensor> {
    result.contiguous_in(x.suggest_memory_format()?)
}

/// Weighted sums along each of the last dimensions, in the type that `x` computes in.
pub(super) fn weighted(x: &Tensor, taps: &[Taps]) -> Result<Tensor> {
    let mut dims: Vec<_> = (x.dim() - taps.len() as i64..).zip(taps).collect();
    // The last dimension takes the longest for each element, so it comes while there are fewer.
    if dims.iter().all(|(dim, taps)| x.size(*dim).is_ok_and(|it| it < taps.outputs() as i64)) {
        dims.reverse();
    }
    dims.into_iter().try_fold(x.clone(), |x, (dim, taps)| {
        in_memory_order(&x, dim, |x, dim| weighted_along(x, dim, taps))
    })
}

/// Gives `work` the dimensions of `x` in the order of the memory, which the result keeps, and the
/// place of `dim` among them.
fn in_memory_order(
    x: &Tensor,
    dim: i64,
    work: impl FnOnce(&Tensor, i64) -> Result<Tensor>,
) -> Result<Tensor> {
    let order = memory_order(x)?;
    let place = order.iter().position(|&it| it == dim).unwrap_or(0) as i64;
    in_order_of_dims(&work(&x.permute(&order)?, place)?, &order)
}

fn weighted_along(x: &Tensor, dim: i64, taps: &Taps) -> Result<Tensor> {
    let (around, sizes) = (around(x, dim)?, sizes_with(x, dim, taps.outputs() as i64)?);
    on_gpu!(x => gpu::weighted(x, around, taps, &sizes), else {
        with_lane!(real, x.dtype(), |T| {
            compute(&[dense::<T>(x)], (&sizes, lane_of(x.dtype())?), |src, out| {
                Ok(pooling::weighted::<T>(src.get(0), around, taps, out))
            })
        })
    })
}

fn by_either(
    x: &Tensor,
    filter: Filter,
    sizes: Option<&[i64]>,
    factors: Option<&[f64]>,
    align_corners: bool,
) -> Result<Tensor> {
    let each: Vec<_> = factors.unwrap_or_default().iter().copied().map(Some).collect();
    resize(x, filter, &new_sizes(x, sizes, factors)?, &each, align_corners)
}

pub(crate) fn new_sizes(
    x: &Tensor,
    sizes: Option<&[i64]>,
    factors: Option<&[f64]>,
) -> Result<Vec<i64>> {
    match (sizes, factors) {
        (Some(sizes), None) => Ok(sizes.to_vec()),
        (None, Some(factors)) => {
            check_rank(x, factors.len() + 2, factors.len() + 2)?;
            Ok(x.sizes()?[2..]
                .iter()
                .zip(factors)
                .map(|(&size, it)| (size as f64 * it) as i64)
                .collect())
        }
        _ => bail!(InvalidArgument, "it needs either sizes or factors"),
    }
}

fn resize(
    x: &Tensor,
    filter: Filter,
    sizes: &[i64],
    factors: &[Option<f64>],
    align_corners: bool,
) -> Result<Tensor> {
    check_rank(x, (sizes.len() + 2).max(3), sizes.len() + 2)?;
    let plane = &x.sizes()?[2..];
    ensure!(
        plane.iter().chain(sizes).all(|&it| it > 0),
        Shape,
        "sizes {plane:?} cannot become {sizes:?}"
    );
    let picks = matches!(filter, Filter::Nearest | Filter::NearestExact);
    let is_narrow = x.dtype() != ScalarType::Double && (picks || x.dtype() != ScalarType::Byte);
    let taps = list::collect((0..sizes.len()).map(|dim| {
        let (input, output, factor) =
            (plane[dim] as usize, sizes[dim] as usize, factors.get(dim).copied().flatten());
        Resize { input, output, factor, align_corners, is_narrow }.taps(filter)
    }))?;
    let result = match (picks, x.dtype()) {
        (true, _) => nearest(x, &taps),
        (_, ScalarType::Byte) => weighted_bytes(x, &taps),
        _ => weighted(x, &taps)?.to_dtype(x.dtype()),
    }?;
    formatted_like(&result, x)
}

/// Like [`weighted`], where each output is one input.
fn nearest(x: &Tensor, taps: &[Taps]) -> Result<Tensor> {
    let places = |taps: &Taps| list::collect(taps.iter().map(|it| Ok(it[0].0 as i64)));
    let (x, taps) = match taps {
        [outer @ .., rows, columns] if x.is_contiguous() => {
            (picked(x, [places(rows)?, places(columns)?])?, outer)
        }
        [columns] if x.is_contiguous() && x.device().is_cpu() => {
            return picked(&x.unsqueeze(-2)?, [vec![0], places(columns)?])?.squeeze(-2);
        }
        _ => (x.clone(), taps),
    };
    taps.iter().enumerate().rev().try_fold(x, |x, (index, taps)| {
        let places = index_of(places(taps)?)?;
        in_memory_order(&x, index as i64 + 2, |x, dim| x.index_select(dim, &places))
    })
}

fn weighted_bytes(x: &Tensor, taps: &[Taps]) -> Result<Tensor> {
    let (order, mut from_last) = (memory_order(x)?, (2..x.dim()).rev().zip(taps.iter().rev()));
    from_last.try_fold(x.clone(), |x, (dim, taps)| bytes_along(&x, dim, taps, order.clone()))
}

/// It works with the dimensions in `order`, or with `dim` moved out if that gives longer rows.
fn bytes_along(x: &Tensor, dim: i64, taps: &Taps, mut order: Vec<i64>) -> Result<Tensor> {
    let mut place = order.iter().position(|&it| it == dim).unwrap_or(0);
    if matches!(around(&x.permute(&order)?, place as i64)?[1], 1 | 5..16) {
        order.rotate_left(std::mem::take(&mut place));
    }
    let (ordered, fixed, place) = (x.permute(&order)?, ByteTaps::new(taps)?, place as i64);
    let around @ [size, inner] = around(&ordered, place)?;
    let result = (&sizes_with(&ordered, place, taps.outputs() as i64)?[..], ScalarType::Byte);
    let result = if matches!(inner, 2..=4) && x.numel()? > 0 {
        let rows = ordered.reshape([-1, (size * inner) as i64])?;
        let sizes = [rows.size(0)? as usize, size * inner];
        compute(&[in_rows::<u8>(&rows)], result, |src, out| {
            Ok(fixed.apply_to_pixels(
                matrix_of(src, 0, (&[], 0), sizes).unwrap_or_default(),
                inner,
                out,
            ))
        })
    } else {
        compute(&[dense::<u8>(&ordered)], result, |src, out| {
            Ok(fixed.apply(src.get(0), around, out))
        })
    };
    in_order_of_dims(&result?, &order)
}
