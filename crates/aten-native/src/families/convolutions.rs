//! Convolutions, and the windows that they see.

use aten_cpu::convolution::Convolution;
use aten_geometry::window::{Slide, Window};
use c10_core::{MemoryFormat, Result, ScalarType, bail, ensure};

use super::common::{check_rank, check_same_dtype, check_sizes, count_to, each, product, with_rank};
use super::padding::pad;
use crate::Tensor;
use crate::declare::operators;
use crate::execute::{compute, dense, with_lane};

operators! {
    //! # Convolutions

    /// The convolution of `[batch, channels, length]`, where the batch may be absent.
    "conv1d" functional conv1d(
        x: Tensor, weight: Tensor, bias: Option<Tensor>; stride: Ints, padding: Ints, dilation: Ints, groups: i64
    ) -> Tensor {
        convolve(x, of_rank(weight, 3)?, bias, Settings { stride, padding, dilation, groups, extra: None })
    }
    /// The transpose of `conv1d`.
    "conv_transpose1d" functional conv_transpose1d(
        x: Tensor, weight: Tensor, bias: Option<Tensor>;
        stride: Ints, padding: Ints, output_padding: Ints, groups: i64, dilation: Ints
    ) -> Tensor {
        convolve(x, of_rank(weight, 3)?, bias, Settings { stride, padding, dilation, groups, extra: Some(output_padding) })
    }
    /// The convolution of `[batch, channels, height, width]`, where the batch may be absent.
    "conv2d" functional conv2d(
        x: Tensor, weight: Tensor, bias: Option<Tensor>; stride: Ints, padding: Ints, dilation: Ints, groups: i64
    ) -> Tensor {
        convolve(x, of_rank(weight, 4)?, bias, Settings { stride, padding, dilation, groups, extra: None })
    }
    /// The transpose of `conv2d`.
    "conv_transpose2d.input" functional conv_transpose2d(
        x: Tensor, weight: Tensor, bias: Option<Tensor>;
        stride: Ints, padding: Ints, output_padding: Ints, groups: i64, dilation: Ints
    ) -> Tensor {
        convolve(x, of_rank(weight, 4)?, bias, Settings { stride, padding, dilation, groups, extra: Some(output_padding) })
    }
    /// The convolution of `[batch, channels, depth, height, width]`, where the batch may be absent.
    "conv3d" functional conv3d(
        x: Tensor, weight: Tensor, bias: Option<Tensor>; stride: Ints, padding: Ints, dilation: Ints, groups: i64
    ) -> Tensor {
        convolve(x, of_rank(weight, 5)?, bias, Settings { stride, padding, dilation, groups, extra: None })
    }
    /// The transpose of `conv3d`.
    "conv_transpose3d.input" functional conv_transpose3d(
        x: Tensor, weight: Tensor, bias: Option<Tensor>;
        stride: Ints, padding: Ints, output_padding: Ints, groups: i64, dilation: Ints
    ) -> Tensor {
        convolve(x, of_rank(weight, 5)?, bias, Settings { stride, padding, dilation, groups, extra: Some(output_padding) })
    }
    "conv1d.padding conv2d.padding conv3d.padding"
    (x: Tensor, weight: Tensor, bias: Option<Tensor>, stride: Ints, padding: Text, dilation: Ints, groups: i64) -> Tensor {
        check_rank(weight, 3, 5)?;
        let reach = |(&kernel, dilation): (&i64, i64)| dilation.saturating_mul(kernel - 1).max(0);
        let reaches = weight.sizes()?[2..].iter().zip(each(dilation, weight.dim() as usize - 2, "dilation")?).map(reach);
        let x = match padding {
            "valid" => x.clone(),
            "same" if stride.iter().all(|&it| it == 1) => pad(x, reaches.rev().flat_map(|it| [it / 2, it - it / 2]).collect::<Vec<_>>())?,
            _ => bail!(InvalidArgument, "the padding is `valid`, or `same` with a stride of 1, and not {padding:?}"),
        };
        convolve(&x, weight, bias, Settings { stride, padding: &[0], dilation, groups, extra: None })
    }
    "convolution _convolution" (
        x: Tensor, weight: Tensor, bias: Option<Tensor>,
        stride: Ints, padding: Ints, dilation: Ints, transposed: bool, output_padding: Ints, groups: i64
    ) -> Tensor {
        convolve(x, weight, bias, Settings { stride, padding, dilation, groups, extra: transposed.then_some(output_padding) })
    }
    /// The windows of an image as columns: `[batch, channels × kernel, positions]`.
    "im2col" functional unfold(x: Tensor, kernel: Ints, dilation: Ints, padding: Ints, stride: Ints) -> Tensor {
        check_rank(x, 3, 4)?;
        let slides = slides(&x.sizes()?[x.dim() as usize - 2..], [kernel, stride, padding, dilation], false)?;
        let amounts: Vec<_> = slides.iter().rev().flat_map(|it| [it.padding as i64; 2]).collect();
        let windows = (x.dim() - 2..).zip(slides).try_fold(pad(x, amounts)?, |x, (dim, slide)| {
            let [reach, stride, step] = [slide.reach(), slide.stride, slide.dilation].map(|it| it as i64);
            x.unfold(dim, reach, stride)?.slice(-1, None, None, step)
        })?;
        windows.movedim([-2, -1], [-4, -3])?.contiguous()?.flatten(-2, -1)?.flatten(-4, -2)
    }
    /// Sums the columns of `unfold` back into an image of `sizes`.
    "col2im" functional fold(x: Tensor, sizes: Ints, kernel: Ints, dilation: Ints, padding: Ints, stride: Ints) -> Tensor {
        check_rank(x, 2, 3)?;
        let sizes = each(sizes, 2, "output_size")?;
        // Each element of a column learns where it came from. Number 0 is the padding.
        let numbers = count_to(product(&sizes), x)?.add(1)?.view([1, sizes[0], sizes[1]])?;
        let sources = unfold(&numbers, kernel, dilation, padding, stride)?;
        let columns = x.unflatten(-2, [x.size(-2)? / sources.size(0)?, sources.size(0)?])?.flatten(-2, -1)?;
        let sums = columns.new_zeros(super::common::sizes_with(&columns, -1, numbers.numel()? + 1)?)?;
        sums.index_add(-1, &sources.ravel()?, &columns)?.slice(-1, 1, None, 1)?.contiguous()?.unflatten(-1, sizes)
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
    let named = settings.iter().zip(["kernel_size", "stride", "padding", "dilation"]);
    let lists = named.map(|(values, name)| each(values, sizes.len(), name)).collect::<Result<Vec<_>>>()?;
    (0..sizes.len()).map(|dim| Slide::new(sizes[dim], std::array::from_fn(|it| lists[it][dim]), ceil)).collect()
}

fn convolve(x: &Tensor, weight: &Tensor, bias: Option<&Tensor>, settings: Settings<'_>) -> Result<Tensor> {
    let (rank, Settings { stride, padding, dilation, groups, extra }) = (weight.dim() as usize, settings);
    check_rank(weight, 3, 5).and_then(|()| check_rank(x, rank - 1, rank)).and(check_same_dtype(x, weight))?;
    ensure!(x.dtype() != ScalarType::Bool, Dtype, "it is not defined for bool");
    let batched = with_rank(x, rank)?;
    let ((&[batch, channels], plane), (&[outer, inner], kernel)) = (split(&batched)?, split(weight)?);
    ensure!(groups > 0 && outer % groups == 0, Shape, "a weight of sizes {:?} has no {groups} groups", weight.sizes()?);
    let (wanted, made) = if extra.is_some() { (outer, product(&[inner, groups])) } else { (product(&[inner, groups]), outer) };
    ensure!(channels == wanted, Shape, "the input has {channels} channels, and the weight is for {wanted}");
    bias.map_or(Ok(()), |bias| check_sizes(bias, "the bias", &[made]).and(check_same_dtype(x, bias)))?;

    let settings = [kernel, stride, padding, dilation];
    let (slides, made_plane) = match extra {
        None => {
            let slides = slides(plane, settings, false)?;
            let sizes = slides.iter().map(|it| it.output as i64).collect();
            (slides, sizes)
        }
        Some(extra) => transposed(plane, settings, extra)?,
    };
    let [groups, inputs, outputs] = [groups, inner, outer / groups].map(|it| it as usize);
    let convolution = Convolution { window: Window::new(&slides)?, groups, inputs, outputs };
    let sizes = [&[batch, made][rank - x.dim() as usize..], &made_plane].concat();
    let result = with_lane!(any T of x.dtype() => {
        compute(&[dense::<T>(x), dense::<T>(weight), dense::<T>(bias)], (&sizes, x.dtype()), |src, out| {
            let run = if extra.is_some() { Convolution::transposed::<T> } else { Convolution::forward };
            Ok(run(&convolution, [0, 1, 2].map(|it| src.get(it)), out))
        })
    })?;
    let formats = [x.suggest_memory_format()?, weight.suggest_memory_format()?];
    match formats.into_iter().find(|&it| it != MemoryFormat::Contiguous && x.dim() as usize == rank) {
        Some(format) => result.contiguous_in(format),
        None => Ok(result),
    }
}

fn split(x: &Tensor) -> Result<(&[i64; 2], &[i64])> {
    x.sizes()?.split_first_chunk().map_or_else(|| bail!(Shape, "it needs two dimensions"), Ok)
}

/// The slides of the convolution of which this is the transpose, and the sizes that it slides over.
fn transposed(plane: &[i64], settings: [&[i64]; 4], extra: &[i64]) -> Result<(Vec<Slide>, Vec<i64>)> {
    let [kernel, stride, padding, dilation, extra] = [settings[0], settings[1], settings[2], settings[3], extra].map(|it| each(it, plane.len(), "a setting"));
    let (kernel, stride, padding, dilation, extra) = (kernel?, stride?, padding?, dilation?, extra?);
    let slide = |dim: usize| Slide::transposed(plane[dim], [kernel[dim], stride[dim], padding[dim], dilation[dim]], extra[dim]);
    let slides = (0..plane.len()).map(slide).collect::<Result<Vec<_>>>()?;
    let sizes = slides.iter().map(|it| it.input as i64).collect();
    Ok((slides, sizes))
}
