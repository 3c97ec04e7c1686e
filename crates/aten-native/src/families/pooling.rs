//! The largest or the mean of windows.

use aten_cpu::pooling;
use aten_geometry::resample::{self, Divisor};
use aten_geometry::window::{Slide, Window};
use c10_core::{Result, ScalarType, ensure, list};

use super::common::{check_float, check_rank, count_to, each, is_exact, product};
use super::convolutions::slides;
use super::resizing::{formatted_like, weighted};
use crate::Tensor;
use crate::declare::operators;
use crate::execute::{compute, dense, on_gpu, with_lane};

operators! {
    //! # Pooling

    /// The largest in each window of the last dimension. The windows lie side by side.
    "max_pool1d" functional max_pool1d(
        x: Tensor, kernel: Ints; stride: Ints, padding: Ints, dilation: Ints, ceil_mode: bool
    ) -> Tensor {
        largest(x, &Pool::new(x, 1, [kernel, stride, padding, dilation], ceil_mode)?)
    }
    /// `max_pool1d`, and where in its plane each result was.
    "max_pool1d_with_indices" functional max_pool1d_with_indices(
        x: Tensor, kernel: Ints; stride: Ints, padding: Ints, dilation: Ints, ceil_mode: bool
    ) -> Two {
        largest_with_places(x, &Pool::new(x, 1, [kernel, stride, padding, dilation], ceil_mode)?)
    }
    /// The mean of each window of the last dimension.
    "avg_pool1d" functional avg_pool1d(
        x: Tensor, kernel: Ints; stride: Ints, padding: Ints, ceil_mode: bool,
        count_include_pad: bool
    ) -> Tensor {
        average(
            x,
            &Pool::new(x, 1, [kernel, stride, padding, &[1]], ceil_mode)?,
            count_include_pad,
            None,
        )
    }
    /// The means of windows that bring the last dimension to `sizes`.
    "adaptive_avg_pool1d" functional adaptive_avg_pool1d(x: Tensor, sizes: Ints) -> Tensor {
        adaptive_average(x, &each(sizes, 1, "output_size")?)
    }
    /// The largest in such windows, and where in its plane each was.
    "adaptive_max_pool1d" functional adaptive_max_pool1d(x: Tensor, sizes: Ints) -> Two {
        adaptive_largest(x, &each(sizes, 1, "output_size")?)
    }
    /// The largest in each window of the last two dimensions. The windows lie side by side.
    "max_pool2d" functional max_pool2d(
        x: Tensor, kernel: Ints; stride: Ints, padding: Ints, dilation: Ints, ceil_mode: bool
    ) -> Tensor {
        largest(x, &Pool::new(x, 2, [kernel, stride, padding, dilation], ceil_mode)?)
    }
    /// `max_pool2d`, and where in its plane each result was.
    "max_pool2d_with_indices" functional max_pool2d_with_indices(
        x: Tensor, kernel: Ints; stride: Ints, padding: Ints, dilation: Ints, ceil_mode: bool
    ) -> Two {
        largest_with_places(x, &Pool::new(x, 2, [kernel, stride, padding, dilation], ceil_mode)?)
    }
    /// The mean of each window of the last two dimensions.
    "avg_pool2d" functional avg_pool2d(
        x: Tensor, kernel: Ints; stride: Ints, padding: Ints, ceil_mode: bool,
        count_include_pad: bool, divisor: Option<i64>
    ) -> Tensor {
        average(
            x,
            &Pool::new(x, 2, [kernel, stride, padding, &[1]], ceil_mode)?,
            count_include_pad,
            divisor,
        )
    }
    /// The means of windows that bring the last two dimensions to `sizes`.
    "adaptive_avg_pool2d _adaptive_avg_pool2d"
    functional adaptive_avg_pool2d(x: Tensor, sizes: Ints) -> Tensor {
        adaptive_average(x, &each(sizes, 2, "output_size")?)
    }
    /// The largest in such windows, and where in its plane each was.
    "adaptive_max_pool2d" functional adaptive_max_pool2d(x: Tensor, sizes: Ints) -> Two {
        adaptive_largest(x, &each(sizes, 2, "output_size")?)
    }
    /// The largest in each window of the last three dimensions. The windows lie side by side.
    "max_pool3d" functional max_pool3d(
        x: Tensor, kernel: Ints; stride: Ints, padding: Ints, dilation: Ints, ceil_mode: bool
    ) -> Tensor {
        largest(x, &Pool::new(x, 3, [kernel, stride, padding, dilation], ceil_mode)?)
    }
    /// `max_pool3d`, and where in its plane each result was.
    "max_pool3d_with_indices" functional max_pool3d_with_indices(
        x: Tensor, kernel: Ints; stride: Ints, padding: Ints, dilation: Ints, ceil_mode: bool
    ) -> Two {
        largest_with_places(x, &Pool::new(x, 3, [kernel, stride, padding, dilation], ceil_mode)?)
    }
    /// The mean of each window of the last three dimensions.
    "avg_pool3d" functional avg_pool3d(
        x: Tensor, kernel: Ints; stride: Ints, padding: Ints, ceil_mode: bool,
        count_include_pad: bool, divisor: Option<i64>
    ) -> Tensor {
        average(
            x,
            &Pool::new(x, 3, [kernel, stride, padding, &[1]], ceil_mode)?,
            count_include_pad,
            divisor,
        )
    }
    /// The means of windows that bring the last three dimensions to `sizes`.
    "adaptive_avg_pool3d _adaptive_avg_pool3d"
    functional adaptive_avg_pool3d(x: Tensor, sizes: Ints) -> Tensor {
        adaptive_average(x, &each(sizes, 3, "output_size")?)
    }
    /// The largest in such windows, and where in its plane each was.
    "adaptive_max_pool3d" functional adaptive_max_pool3d(x: Tensor, sizes: Ints) -> Two {
        adaptive_largest(x, &each(sizes, 3, "output_size")?)
    }
}

struct Pool {
    slides: Vec<Slide>,
    sizes: Vec<i64>,
}

/// The sizes before the last `count`, which are a channel and perhaps a batch, and those last.
fn split(x: &Tensor, count: usize) -> Result<(&[i64], &[i64])> {
    check_rank(x, count + 1, count + 2)?;
    let (outer, plane) = x.sizes()?.split_at(x.dim() as usize - count);
    ensure!(!plane.contains(&0), Shape, "sizes {:?} leave nothing to pool", x.sizes()?);
    Ok((outer, plane))
}

impl Pool {
    fn new(
        x: &Tensor,
        count: usize,
        [kernel, stride, padding, dilation]: [&[i64]; 4],
        ceil: bool,
    ) -> Result<Self> {
        let (outer, plane) = split(x, count)?;
        let slides = slides(
            plane,
            [kernel, if stride.is_empty() { kernel } else { stride }, padding, dilation],
            ceil,
        )?;
        let is_sound = slides.iter().all(|it| it.padding <= it.reach() / 2);
        ensure!(
            is_sound,
            InvalidArgument,
            "the padding {padding:?} is more than half of the kernel {kernel:?}"
        );
        Ok(Self {
            sizes: outer.iter().copied().chain(slides.iter().map(|it| it.output as i64)).collect(),
            slides,
        })
    }
}

fn largest(x: &Tensor, pool: &Pool) -> Result<Tensor> {
    if is_exact(x.dtype()) {
        return Ok(largest_with_places(x, pool)?.0);
    }
    let (first, channel) = (x.dim() as usize - pool.slides.len(), -1 - pool.slides.len() as i64);
    // With the channels last in memory, they are last here too.
    let is_turned = x.stride(channel)? == 1 && x.size(channel)? > 1;
    let (place, first) = if is_turned { (-1, first - 1) } else { (channel, first) };
    let values = x.movedim([channel], [place])?;
    let largest = on_gpu!(x => {
        let (mut sizes, end) = (values.sizes()?.to_vec(), first + pool.slides.len());
        sizes[first..].iter_mut().zip(&pool.slides).for_each(|(size, it)| *size = it.output as i64);
        let window = (Window::new(&pool.slides)?, product(&sizes[end..]) as usize);
        gpu::largest(&values, window, &sizes, false)
    }, else largest_in_passes(values, first, &pool.slides))?;
    formatted_like(&largest.movedim([place], [channel])?, x)
}

/// Pools the dimensions from `first` on, two at a time.
fn largest_in_passes(mut values: Tensor, first: usize, all: &[Slide]) -> Result<Tensor> {
    let (still, dtype) = (Slide::new(1, [1, 1, 0, 1], false)?, values.dtype());
    for (pass, slides) in all.rchunks(2).enumerate() {
        let (mut sizes, end) = (values.sizes()?.to_vec(), first + all.len() - 2 * pass);
        sizes[end - slides.len()..]
            .iter_mut()
            .zip(slides)
            .for_each(|(size, it)| *size = it.output as i64);
        let pair = [slides.iter().rev().nth(1).unwrap_or(&still), &slides[slides.len() - 1]];
        let inner = product(&sizes[end..]) as usize;
        values = with_lane!(real, dtype, |T| {
            compute(&[dense::<T>(&values)], (&sizes, dtype), |src, out| {
                Ok(pooling::largest::<T>(src.get(0), pair, inner, out))
            })
        })?;
    }
    Ok(values)
}

fn largest_with_places(x: &Tensor, pool: &Pool) -> Result<(Tensor, Tensor)> {
    let (window, first) = (Window::new(&pool.slides)?, x.dim() - pool.slides.len() as i64);
    let places = on_gpu!(x => gpu::largest(x, (window, 1), &pool.sizes, true), else {
        with_lane!(ordered, x.dtype(), |T| {
            compute(&[dense::<T>(x)], (&pool.sizes, ScalarType::Long), |src, out| {
                Ok(pooling::places_of_largest::<T>(&window, src.get(0), out))
            })
        })
    })?;
    // A dilated window may have nothing but padding.
    let (is_empty, places) = (places.lt(0)?, places.clamp_min(0)?);
    let values =
        x.flatten(first, -1)?.gather(-1, &places.flatten(first, -1)?)?.reshape(&pool.sizes)?;
    let lowest: c10_core::Scalar = match x.dtype() {
        ScalarType::Char | ScalarType::Short | ScalarType::Int | ScalarType::Long => {
            (i64::MIN >> (64 - 8 * x.dtype().item_size())).into()
        }
        dtype if is_exact(dtype) => 0.into(),
        _ => f64::NEG_INFINITY.into(),
    };
    let values = values.masked_fill(&is_empty, lowest)?;
    Ok((formatted_like(&values, x)?, formatted_like(&places, x)?))
}

fn average(x: &Tensor, pool: &Pool, counts_padding: bool, divisor: Option<i64>) -> Result<Tensor> {
    ensure!(divisor != Some(0), InvalidArgument, "the divisor is zero");
    let sums = |x: &Tensor, divisor: Divisor| {
        weighted(x, &list::collect(pool.slides.iter().map(|it| resample::average(it, divisor)))?)
    };
    let counted = if counts_padding { Divisor::Padded } else { Divisor::Inputs };
    let means = match (divisor, is_exact(x.dtype())) {
        (None, false) => sums(x, counted)?,
        (Some(divisor), false) => sums(x, Divisor::One)?.div(divisor)?,
        (Some(divisor), true) => {
            sums(&x.to_dtype(ScalarType::Double)?, Divisor::One)?.div(divisor)?
        }
        (None, true) => {
            // The sum is exact and so is the count, which a product with fractions would not be.
            let ones = x.new_ones_with(
                &x.sizes()?[x.dim() as usize - pool.slides.len()..],
                ScalarType::Double,
                None,
            )?;
            let counts = sums(&ones, Divisor::One)?.div(sums(&ones, counted)?)?.round()?;
            sums(&x.to_dtype(ScalarType::Double)?, Divisor::One)?.div(counts)?
        }
    };
    formatted_like(&means.to_dtype(x.dtype())?, x)
}

fn check_output(sizes: &[i64]) -> Result<()> {
    ensure!(sizes.iter().all(|&it| it >= 0), InvalidArgument, "the sizes {sizes:?} are negative");
    Ok(())
}

fn adaptive_average(x: &Tensor, sizes: &[i64]) -> Result<Tensor> {
    check_float(x).and(check_output(sizes))?;
    let plane = split(x, sizes.len())?.1;
    if sizes.iter().all(|&it| it == 1) {
        return x.mean_with((-(sizes.len() as i64)..0).collect::<Vec<_>>(), true, None);
    }
    let taps = plane
        .iter()
        .zip(sizes)
        .map(|(&from, &to)| resample::adaptive_average(from as usize, to as usize));
    formatted_like(&weighted(x, &list::collect(taps)?)?.to_dtype(x.dtype())?, x)
}

/// One dimension at a time, from the last, so that the first of equals in row-major order wins.
fn adaptive_largest(x: &Tensor, sizes: &[i64]) -> Result<(Tensor, Tensor)> {
    check_float(x).and(check_output(sizes))?;
    let plane = split(x, sizes.len())?.1;
    let (mut values, mut places) =
        (x.clone(), count_to(product(plane), x)?.view(plane)?.expand_as(x)?);
    for (dim, (&from, &to)) in (0..x.dim()).rev().zip(plane.iter().zip(sizes).rev()) {
        let windows =
            (0..to as usize).map(|it| resample::adaptive_window(from as usize, to as usize, it));
        let width = (from as usize).div_ceil(to.max(1) as usize) + 1;
        // A window that is too short repeats its last element.
        let mut members = list::with_capacity(width.saturating_mul(to as usize))?;
        members.extend(
            windows.flat_map(|it| {
                (0..width).map(move |step| (it.start + step).min(it.end - 1) as i64)
            }),
        );
        let members = Tensor::from_vec(members, [to * width as i64])?;
        let grouped =
            |it: &Tensor| it.index_select(dim, &members)?.unflatten(dim, [to, width as i64]);
        let (largest, best) = grouped(&values)?.max_dim_with(dim + 1, true)?;
        (values, places) = (
            largest.squeeze(dim + 1)?,
            grouped(&places)?.gather(dim + 1, &best)?.squeeze(dim + 1)?,
        );
    }
    Ok((values, places))
}
