//! Reading an image at the points of a grid.

use c10_core::{Result, ScalarType, ensure};

use super::common::{along, check_float, check_rank, check_same_dtype, count_to, wide};
use crate::Tensor;
use crate::declare::{GridMode, GridPadding, operators};

operators! {
    //! # Sampling

    /// The values of `x` at the points of `grid`, which run from -1 to 1 with the last dimension's
    /// coordinate first.
    "grid_sampler grid_sampler_2d grid_sampler_3d" functional grid_sample(
        x: Tensor, grid: Tensor, mode: GridMode, padding: GridPadding, align_corners: bool
    ) -> Tensor {
        sample(x, grid, mode, padding, align_corners)
    }
    /// The grid that affine maps give for images of `sizes`.
    "affine_grid_generator"
    functional affine_grid(maps: Tensor, sizes: Ints, align_corners: bool) -> Tensor {
        check_float(maps).and(check_rank(maps, 3, 3))?;
        ensure!(matches!(sizes.len(), 4 | 5), Shape, "{sizes:?} are no sizes of images or volumes");
        let plane = &sizes[2..];
        let coordinate = |(dim, &size): (usize, &i64)| {
            let steps = count_to(size, maps)?.to_dtype(maps.dtype())?.mul(2)?.sub(size - 1)?;
            along(
                &steps.div(if align_corners { (size - 1).max(1) } else { size })?,
                dim,
                plane.len(),
            )?
            .expand(plane)
        };
        let points = plane.iter().enumerate().rev().map(coordinate).chain([maps.new_ones(plane)]);
        let points = Tensor::stack(&points.collect::<Result<Vec<_>>>()?, -1)?.flatten(0, -2)?;
        points.matmul(&maps.mt()?)?.unflatten(1, plane)
    }
}

/// One dimension of the image.
struct Axis {
    size: i64,
    padding: GridPadding,
    align_corners: bool,
}

impl Axis {
    fn padded(&self, place: &Tensor) -> Result<Tensor> {
        let (low, span) = if self.align_corners { (0.0, self.size - 1) } else { (-0.5, self.size) };
        match self.padding {
            GridPadding::Zeros => Ok(place.clone()),
            GridPadding::Reflection if span > 0 => {
                let from_edge = place.sub(low)?.abs()?.fmod(2 * span)?.sub(span)?.abs()?;
                from_edge.rsub(span as f64 + low)?.clamp(0, self.size - 1)
            }
            _ => place.clamp(0, self.size - 1),
        }
    }

    /// The places that each coordinate reads, with their weights.
    fn taps(&self, coordinate: &Tensor, mode: GridMode) -> Result<Vec<(Tensor, Tensor)>> {
        let place = match self.align_corners {
            true => coordinate.add(1)?.mul((self.size - 1) as f64 / 2.0)?,
            false => coordinate.add(1)?.mul(self.size as f64 / 2.0)?.sub(0.5)?,
        };
        let place = if mode == GridMode::Bicubic { place } else { self.padded(&place)? };
        let (first, share) = (place.floor()?, place.sub(place.floor()?)?);
        let cubic = |step: i64| {
            let x = share.sub(step)?.abs()?;
            let weight = match step {
                0 | 1 => x.mul(1.25)?.sub(2.25)?.mul(x.square()?)?.add(1),
                _ => x.sub(5)?.mul(&x)?.add(8)?.mul(&x)?.sub(4)?.mul(-0.75),
            };
            Ok((self.padded(&first.add(step)?)?, weight?))
        };
        let taps = match mode {
            GridMode::Bilinear => {
                vec![(first.clone(), share.rsub(1)?), (first.add(1)?, share.clone())]
            }
            GridMode::Nearest => vec![(place.round()?, share.ones_like()?)],
            GridMode::Bicubic => (-1..3).map(cubic).collect::<Result<_>>()?,
        };
        let inside = |(place, weight): (Tensor, Tensor)| {
            let is_outside = place.ge(0)?.logical_and(place.lt(self.size)?)?.logical_not()?;
            Ok((
                place.masked_fill(&is_outside, 0)?.to_dtype(ScalarType::Long)?,
                weight.masked_fill(&is_outside, 0)?,
            ))
        };
        taps.into_iter().map(inside).collect()
    }
}

fn sample(
    x: &Tensor,
    grid: &Tensor,
    mode: GridMode,
    padding: GridPadding,
    align_corners: bool,
) -> Result<Tensor> {
    let rank = x.dim() as usize;
    check_float(x)
        .and(check_same_dtype(x, grid))
        .and(check_rank(x, 4, 5))
        .and(check_rank(grid, rank, rank))?;
    let (own, points) = (x.sizes()?, grid.sizes()?);
    let fits = points[0] == own[0] && points[rank - 1] == rank as i64 - 2 && !own[2..].contains(&0);
    ensure!(fits, Shape, "a grid of sizes {points:?} is not for sizes {own:?}");
    ensure!(
        rank == 4 || mode != GridMode::Bicubic,
        InvalidArgument,
        "a volume has no bicubic mode"
    );
    let (values, flat) = (wide(x)?.flatten(2, -1)?, wide(grid)?.flatten(1, -2)?.unsqueeze(1)?);
    let mut corners = vec![(flat.new_zeros_with([], ScalarType::Long, None)?, flat.new_ones([])?)];
    for (&size, coordinate) in own[2..].iter().zip(flat.unbind(-1)?.iter().rev()) {
        let taps = Axis { size, padding, align_corners }.taps(coordinate, mode)?;
        let pairs = corners.iter().flat_map(|corner| taps.iter().map(move |tap| (corner, tap)));
        let joined = pairs
            .map(|(corner, tap)| Ok((tap.0.add_with(&corner.0, size)?, corner.1.mul(&tap.1)?)));
        corners = joined.collect::<Result<_>>()?;
    }
    let sum = corners.iter().try_fold(values.new_zeros([])?, |sum, (place, weight)| {
        sum.addcmul(&values.gather(2, &place.expand([-1, own[1], -1])?)?, weight)
    })?;
    sum.unflatten(2, &points[1..rank - 1])?.to_dtype(x.dtype())
}
