//! Convolutions, and the windows that they see.

use aten_cpu::convolution::Convolution;
use aten_geometry::window::{Slide, Window};
use c10_core::{MemoryFormat, Result, ensure};

use super::common::{check_rank, check_same_dtype, check_sizes, count_to, each, product};
use super::padding::pad;
use super::products::multiply;
use crate::Tensor;
use crate::declare::operators;
use crate::execute::{compute, dense, with_lane};
use crate::prepared::{PackedConvolution, ignores_zeros, named_padding};

operators! {
    //! # Convolutions

    /// The convolution of `[batch, channels, length]`, where the batch may be absent.
    "conv1d" functional conv1d(
        x: Tensor, weight: Tensor, bias: Option<Tensor>; stride: Ints, padding: Ints,
        dilation: Ints, groups: i64
    ) -> Tensor {
        convolve(
            x,
            of_rank(weight, 3)?,
            bias,
            Settings { stride, padding, dilation, groups, extra: None },
        )
    }
    /// The transpose of `conv1d`.
    "conv_transpose1d" functional conv_transpose1d(
        x: Tensor, weight: Tensor, bias: Option<Tensor>; stride: Ints, padding: Ints,
        output_padding: Ints, groups: i64, dilation: Ints
    ) -> Tensor {
        convolve(
            x,
            of_rank(weight, 3)?,
            bias,
            Settings { stride, padding, dilation, groups, extra: Some(output_padding) },
        )
    }
    /// The convolution of `[batch, channels, height, width]`, where the batch may be absent.
    "conv2d" functional conv2d(
        x: Tensor, weight: Tensor, bias: Option<Tensor>; stride: Ints, padding: Ints,
        dilation: Ints, groups: i64
    ) -> Tensor {
        convolve(
            x,
            of_rank(weight, 4)?,
            bias,
            Settings { stride, padding, dilation, groups, extra: None },
        )
    }
    /// The transpose of `conv2d`.
    "conv_transpose2d.input" functional conv_transpose2d(
        x: Tensor, weight: Tensor, bias: Option<Tensor>; stride: Ints, padding: Ints,
        output_padding: Ints, groups: i64, dilation: Ints
    ) -> Tensor {
        convolve(
            x,
            of_rank(weight, 4)?,
            bias,
            Settings { stride, padding, dilation, groups, extra: Some(output_padding) },
        )
    }
    /// The convolution of `[batch, channels, depth, height, width]`, where the batch may be absent.
    "conv3d" functional conv3d(
        x: Tensor, weight: Tensor, bias: Option<Tensor>; stride: Ints, padding: Ints,
        dilation: Ints, groups: i64
    ) -> Tensor {
        convolve(
            x,
            of_rank(weight, 5)?,
            bias,
            Settings { stride, padding, dilation, groups, extra: None },
        )
    }
    /// The transpose of `conv3d`.
    "conv_transpose3d.input" functional conv_transpose3d(
        x: Tensor, weight: Tensor, bias: Option<Tensor>; stride: Ints, padding: Ints,
        output_padding: Ints, groups: i64, dilation: Ints
    ) -> Tensor {
        convolve(
            x,
            of_rank(weight, 5)?,
            bias,
            Settings { stride, padding, dilation, groups, extra: Some(output_padding) },
        )
    }
    "conv1d.padding conv2d.padding conv3d.padding" (
        x: Tensor, weight: Tensor, bias: Option<Tensor>, stride: Ints, padding: Text,
        dilation: Ints, groups: i64
    ) -> Tensor {
        check_rank(weight, 3, 5)?;
        let amounts = named_padding(weight, padding, stride, dilation)?;
        let x = if amounts.iter().all(|&it| it == 0) { x.clone() } else { pad(x, amounts)? };
        convolve(
            &x,
            weight,
            bias,
            Settings { stride, padding: &[0], dilation, groups, extra: None },
        )
    }
    "convolution _convolution" (
        x: Tensor, weight: Tensor, bias: Option<Tensor>, stride: Ints, padding: Ints,
        dilation: Ints, transposed: bool, output_padding: Ints, groups: i64
    ) -> Tensor {
        convolve(
            x,
            weight,
            bias,
            Settings {
                stride,
                padding,
                dilation,
                groups,
                extra: transposed.then_some(output_padding),
            },
        )
    }
    /// The windows of an image as columns: `[batch, channels × kernel, positions]`.
    "im2col" functional unfold(
        x: Tensor, kernel: Ints, dilation: Ints, padding: Ints, stride: Ints
    ) -> Tensor {
        check_rank(x, 3, 4)?;
        let slides = slides(
            &x.sizes()?[x.dim() as usize - 2..],
            [kernel, stride, padding, dilation],
            false,
        )?;
        let amounts: Vec<_> = slides.iter().rev().flat_map(|it| [it.padding as i64; 2]).collect();
        let windows =
            (x.dim() - 2..).zip(slides).try_fold(pad(x, amounts)?, |x, (dim, slide)| {
                let [reach, stride, step] =
                    [slide.reach(), slide.stride, slide.dilation].map(|it| it as i64);
                x.unfold(dim, reach, stride)?.slice(-1, None, None, step)
            })?;
        windows.movedim([-2, -1], [-4, -3])?.contiguous()?.flatten(-2, -1)?.flatten(-4, -2)
    }
    /// Sums the columns of `unfold` back into an image of `sizes`.
    "col2im" functional fold(
        x: Tensor, sizes: Ints, kernel: Ints, dilation: Ints, padding: Ints, stride: Ints
    ) -> Tensor {
        check_rank(x, 2, 3)?;
        let sizes = each(sizes, 2, "output_size")?;
        // Each element of a column learns where it came from. Number 0 is the padding.
        let numbers = count_to(product(&sizes), x)?.add(1)?.view([1, sizes[0], sizes[1]])?;
        let sources = unfold(&numbers, kernel, dilation, padding, stride)?;
        let columns =
            x.unflatten(-2, [x.size(-2)? / sources.size(0)?, sources.size(0)?])?.flatten(-2, -1)?;
        let sums =
            columns.new_zeros(super::common::sizes_with(&columns, -1, numbers.numel()? + 1)?)?;
        sums.index_add(-1, &sources.ravel()?, &columns)?
            .slice(-1, 1, None, 1)?
            .contiguous()?
            .unflatten(-1, sizes)
    }
}

struct Settings<'a> {
    stride: &'a [i64],
    padding: &'a [i64],
    dilation: &'a [i64],
    groups: i64,
    /// What is added to the sizes of the result, if the convolution is transposed.
    extra: Option<&'a [i64]>,
}

fn of_rank(weight: &Tensor, rank: usize) -> Result<&Tensor> {
    check_rank(weight, rank, rank).map(|()| weight)
}

/// From `[kernel, stride, padding, dilation]`, each with one value or one for every size.
pub(super) fn slides(sizes: &[i64], settings: [&[i64]; 4], ceil: bool) -> Result<Vec<Slide>> {
    sizes
        .iter()
        .zip(Slide::settings(sizes.len(), settings)?)
        .map(|(&size, it)| Slide::new(size, it, ceil))
        .collect()
}

fn convolve(
    x: &Tensor,
    weight: &Tensor,
    bias: Option<&Tensor>,
    settings: Settings<'_>,
) -> Result<Tensor> {
    let (rank, Settings { stride, padding, dilation, groups, extra }) =
        (weight.dim() as usize, &settings);
    check_rank(weight, 3, 5).and_then(|()| check_rank(x, rank - 1, rank))?;
    let formats = [x.suggest_memory_format()?, weight.suggest_memory_format()?];
    let format =
        formats.into_iter().find(|&it| it != MemoryFormat::Contiguous && x.dim() as usize == rank);
    let is_all = |list: &[i64], wanted: i64| {
        (list.len() == 1 || list.len() == rank - 2) && list.iter().all(|&it| it == wanted)
    };
    let is_product = is_all(&weight.sizes()?[2..], 1)
        && is_all(stride, 1)
        && is_all(padding, 0)
        && is_all(dilation, 1)
        && *groups == 1;
    let result = match extra {
        Some(extra) => transposed(x, weight, bias, &settings, extra)?,
        None if is_product && format.is_none() => {
            // With the channels first, the positions are the columns of a plain product.
            let (first, channels) = (x.dim() + 2 - rank as i64, weight.size(0)?);
            let bias = bias
                .map(|it| check_sizes(it, "the bias", &[channels]).and_then(|()| it.unsqueeze(1)))
                .transpose()?;
            multiply(&weight.flatten(1, -1)?, &x.flatten(first, -1)?, bias.as_ref())?
                .unflatten(-1, &x.sizes()?[first as usize..])?
        }
        None => PackedConvolution::new(weight, bias, [stride, padding, dilation], *groups)?
            .apply(x, None, None)?,
    };
    result.contiguous_in(format.unwrap_or(MemoryFormat::Contiguous))
}

fn transposed(
    x: &Tensor,
    weight: &Tensor,
    bias: Option<&Tensor>,
    settings: &Settings<'_>,
    extra: &[i64],
) -> Result<Tensor> {
    let (&Settings { stride, padding, dilation, groups, .. }, own, sizes) =
        (settings, x.sizes()?, weight.sizes()?);
    let (batch, rest) = own.split_at(own.len() + 1 - sizes.len());
    check_same_dtype(x, weight)?;
    ensure!(
        groups > 0 && sizes[0] > 0 && sizes[0] % groups == 0,
        Shape,
        "a weight of sizes {sizes:?} has no {groups} groups"
    );
    ensure!(
        rest[0] == sizes[0],
        Shape,
        "the input has {} channels, and the weight is for {}",
        rest[0],
        sizes[0]
    );
    let made = product(&[sizes[1], groups]);
    bias.map_or(Ok(()), |bias| {
        check_sizes(bias, "the bias", &[made]).and(check_same_dtype(x, bias))
    })?;

    let lists = Slide::settings(rest.len() - 1, [&sizes[2..], stride, padding, dilation])?;
    let slides = rest[1..].iter().zip(lists).zip(each(extra, rest.len() - 1, "output_padding")?);
    let slides = slides
        .map(|((&size, settings), extra)| Slide::transposed(size, settings, extra))
        .collect::<Result<Vec<_>>>()?;
    let result: Vec<_> = batch
        .iter()
        .copied()
        .chain([made])
        .chain(slides.iter().map(|it| it.input as i64))
        .collect();
    let grouped = weight.unflatten(0, [groups, sizes[0] / groups])?;
    let interleaves = |it: &Slide| {
        it.dilation == 1
            && it.kernel.is_multiple_of(it.stride)
            && it.input + it.padding <= (it.output - 1) * it.stride + it.kernel
    };
    if x.device().is_cpu()
        && x.numel()? > 0
        && sizes[1] > 0
        && slides.iter().all(interleaves)
        && ignores_zeros(weight)?
    {
        return by_phases(x, &grouped, bias, &slides);
    }
    if x.device().is_cuda() && weight.numel()? > 0 {
        let weight =
            grouped.transpose(1, 2)?.flatten(0, 1)?.flip((2..weight.dim()).collect::<Vec<_>>())?;
        return PackedConvolution::new(&weight, bias, [&[1], &[0], dilation], groups)?.apply(
            &spread(x, &slides)?,
            None,
            None,
        );
    }
    let turned = grouped.movedim([1], [-1])?;
    let [groups, inputs, outputs] = [groups, sizes[1], sizes[0] / groups].map(|it| it as usize);
    let convolution = Convolution { window: Window::new(&slides)?, groups, inputs, outputs };
    with_lane!(any, x.dtype(), |T| compute(
        &[dense::<T>(x), dense::<T>(&turned), dense::<T>(bias)],
        (&result, x.dtype()),
        |src, out| { Ok(convolution.run_transposed::<T>([0, 1, 2].map(|it| src.get(it)), out)) }
    ))
}

/// A transposed convolution whose kernel is whole strides. The results at each phase of a stride are
/// then a plain convolution. `weight` is `[group, input, output, kernel…]`.
fn by_phases(
    x: &Tensor,
    weight: &Tensor,
    bias: Option<&Tensor>,
    slides: &[Slide],
) -> Result<Tensor> {
    let (rank, groups, outputs) = (slides.len() as i64, weight.size(0)?, weight.size(2)?);
    let list =
        |size: fn(&Slide) -> usize| slides.iter().map(|it| size(it) as i64).collect::<Vec<_>>();
    let (strides, taps) = (list(|it| it.stride), list(|it| it.kernel / it.stride));
    let split = taps.iter().zip(&strides).flat_map(|(&taps, &stride)| [taps, stride]);
    let split =
        weight.reshape([groups, -1, outputs].into_iter().chain(split).collect::<Vec<_>>())?;
    let every_other = |first: i64| (0..rank).map(move |it| first + 2 * it);
    // `[group, phase…, output, input, tap…]`, with the taps from the last to the first.
    let order: Vec<_> =
        [0].into_iter().chain(every_other(4)).chain([2, 1]).chain(every_other(3)).collect();
    let turned =
        split.permute(order)?.flatten(0, rank + 1)?.flip((2..2 + rank).collect::<Vec<_>>())?;
    let of_each_phase = |bias: &Tensor| {
        bias.reshape([groups, 1, outputs])?.expand([-1, product(&strides), -1])?.ravel()
    };
    let (bias, padding) =
        (bias.map(of_each_phase).transpose()?, list(|it| it.kernel / it.stride - 1));
    let phases = PackedConvolution::new(&turned, bias.as_ref(), [&[1], &padding, &[1]], groups)?
        .apply(x, None, None)?;

    // From `[…, group, phase…, output, position…]` to `[…, group, output, (position, phase)…]`.
    let first = x.dim() - 1 - rank;
    let phases = phases.unflatten(first, [&[groups], &strides[..], &[outputs]].concat())?;
    let spread = phases.movedim(
        (first + 1..=first + rank).collect::<Vec<_>>(),
        every_other(first + 3).collect::<Vec<_>>(),
    )?;
    let mut result = spread.contiguous()?.flatten(first, first + 1)?;
    for (dim, slide) in (first + 1..).zip(slides) {
        result =
            result.flatten(dim, dim + 1)?.narrow(dim, slide.padding as i64, slide.input as i64)?;
    }
    // What is cut off must not stay in the storage before it.
    if result.storage_offset()? == 0 { Ok(result) } else { result.deep_clone() }
}

/// `x` with the zeros between and around its elements that make a transposed convolution a plain one.
fn spread(x: &Tensor, slides: &[Slide]) -> Result<Tensor> {
    let first = x.dim() as usize - slides.len();
    let spans = slides.iter().map(|it| ((it.output - 1) * it.stride + 1) as i64);
    let spread =
        x.new_zeros(x.sizes()?[..first].iter().copied().chain(spans).collect::<Vec<_>>())?;
    let mut dims = (first as i64..).zip(slides);
    dims.try_fold(spread.clone(), |all, (dim, it)| all.slice(dim, None, None, it.stride as i64))?
        .copy_(x)?;
    let margins = slides.iter().zip(&spread.sizes()?[first..]).rev().flat_map(|(it, &span)| {
        let before = it.reach() as i64 - 1 - it.padding as i64;
        [before, (it.input + it.padding) as i64 - span]
    });
    // Zeros come first, since a negative margin may cut more than there is.
    let (wide, cuts): (Vec<_>, Vec<_>) = margins.map(|it| (it.max(0), it.min(0))).unzip();
    pad(&pad(&spread, wide)?, cuts)
}
