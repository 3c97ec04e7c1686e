//! A convolution whose weights are packed, and whose results have their channels last.

mod device;
mod host;

use aten_cpu::depthwise::GROUP_SIZES;
use aten_geometry::window::Slide;
use c10_core::{Result, ScalarType, bail, ensure};

use super::{Activation, PackedMatrix};
use crate::Tensor;

#[derive(Clone, Debug)]
enum Weights {
    /// A `[taps × inputs, outputs]` for each group.
    Matrices(PackedMatrix),
    /// `[taps × inputs, channels]`, for groups of very few channels.
    ByChannel(Tensor),
    /// An `[inputs, outputs]` for each of Winograd's points.
    Points(PackedMatrix),
    /// `[taps × inputs, channels]`, on a GPU.
    Columns(Tensor),
}

/// An input, and how the window slides over it.
struct Call<'a> {
    x: &'a Tensor,
    /// The dimension of the channels.
    dim: i64,
    slides: Vec<Slide>,
}

impl Call<'_> {
    /// The sizes of the batch, of a plane, and last of `channels`.
    fn sizes(&self, size: fn(&Slide) -> usize, channels: i64) -> Result<Vec<i64>> {
        let batch = self.x.sizes()?[..self.dim as usize].iter().copied();
        Ok(batch.chain(self.slides.iter().map(|it| size(it) as i64)).chain([channels]).collect())
    }

    fn channels_last(&self, x: &Tensor) -> Result<Tensor> {
        x.movedim([self.dim], [-1])
    }

    /// The input with its channels last, in a copy of `dtype` if it has any padding.
    fn padded(&self, dtype: ScalarType) -> Result<Tensor> {
        let turned = self.channels_last(self.x)?;
        if self.slides.iter().all(|it| it.padded() == it.input) {
            return Ok(turned);
        }
        let sizes = self.sizes(Slide::padded, turned.size(-1)?)?;
        let padded = Tensor::full(sizes, 0, dtype, self.x.device())?;
        let inside =
            (self.dim..).zip(&self.slides).try_fold(padded.clone(), |all, (dim, it)| {
                all.narrow(dim, it.padding as i64, it.input as i64)
            })?;
        inside.copy_(&turned).map(|()| padded)
    }
}

/// The amounts, as `pad` takes them, of the padding `"valid"` or `"same"`.
///
/// # Errors
/// It has another name, or the settings do not suit it.
pub fn named_padding(
    weight: &Tensor,
    name: &str,
    stride: &[i64],
    dilation: &[i64],
) -> Result<Vec<i64>> {
    let kernel = weight.sizes()?.get(2..).unwrap_or_default();
    let settings = Slide::settings(kernel.len(), [kernel, stride, &[0], dilation])?;
    let halves = |&[kernel, _, _, dilation]: &[i64; 4]| {
        let reach = dilation.saturating_mul(kernel - 1).max(0);
        [reach / 2, reach - reach / 2]
    };
    match name {
        "valid" => Ok(Vec::new()),
        "same" if stride.iter().all(|&it| it == 1) => {
            Ok(settings.iter().rev().flat_map(halves).collect())
        }
        _ => bail!(
            InvalidArgument,
            "the padding is `valid`, or `same` with a stride of 1, and not {name:?}"
        ),
    }
}

/// Whether zeros of padding may be multiplied by `weight` or be left out, with the same result.
pub(crate) fn ignores_zeros(weight: &Tensor) -> Result<bool> {
    Ok(weight.device().is_meta() || weight.isfinite()?.all(..)?.item()?)
}

/// A convolution of one to three dimensions.
#[derive(Clone, Debug)]
pub struct PackedConvolution {
    weights: Weights,
    bias: Option<Tensor>,
    dtype: ScalarType,
    /// The groups, and the inputs and outputs of each.
    channels: [i64; 3],
    /// The kernel, stride, padding and dilation of each dimension.
    settings: Vec<[i64; 4]>,
    /// The padding at the end of each.
    after: Vec<i64>,
}

impl PackedConvolution {
    /// From PyTorch's `[outputs, inputs of a group, kernel…]`, and `[stride, padding, dilation]`.
    ///
    /// # Errors
    /// They do not fit each other.
    pub fn new(
        weight: &Tensor,
        bias: Option<&Tensor>,
        settings: [&[i64]; 3],
        groups: i64,
    ) -> Result<Self> {
        let (sizes, dtype) = (weight.sizes()?, weight.dtype());
        ensure!(
            (3..=5).contains(&sizes.len()) && sizes[0] > 0,
            Shape,
            "sizes {sizes:?} are no weights of a convolution"
        );
        ensure!(
            groups > 0 && sizes[0] % groups == 0,
            Shape,
            "a weight of sizes {sizes:?} has no {groups} groups"
        );
        ensure!(dtype != ScalarType::Bool, Dtype, "it is not defined for bool");
        if let Some(bias) = bias {
            ensure!(
                bias.sizes()? == [sizes[0]],
                Shape,
                "the bias has sizes {:?}, and needs [{}]",
                bias.sizes()?,
                sizes[0]
            );
            ensure!(
                bias.dtype() == dtype,
                Dtype,
                "the bias is {}, and the weight {dtype}",
                bias.dtype()
            );
        }
        let settings =
            Slide::settings(sizes.len() - 2, [&sizes[2..], settings[0], settings[1], settings[2]])?;
        let channels = [groups, sizes[1], sizes[0] / groups];
        // Each group as `[kernel…, input, output]`.
        let turned = weight
            .unflatten(0, [groups, channels[2]])?
            .movedim([2, 1], [-2, -1])?
            .flatten(1, -2)?;
        let weights = match channels {
            _ if weight.device().is_cuda() => {
                Weights::Columns(turned.transpose(0, 1)?.flatten(1, 2)?.contiguous()?)
            }
            [groups, inputs, outputs]
                if groups > 1
                    && inputs == outputs
                    && GROUP_SIZES.contains(&(inputs as usize))
                    && ignores_zeros(weight)? =>
            {
                Weights::ByChannel(turned.transpose(0, 1)?.flatten(1, 2)?.contiguous()?)
            }
            _ => Weights::Matrices(PackedMatrix::new(&turned)?),
        };
        let after = settings.iter().map(|it| it[2]).collect();
        Ok(Self { weights, bias: bias.cloned(), dtype, channels, settings, after })
    }

    /// With more zeros before and after each of the last dimensions, from the last to the first as
    /// `pad` takes them. `None` if those cut, pad the channels, or are uneven on a GPU.
    pub fn with_padding(mut self, amounts: &[i64]) -> Option<Self> {
        let (pairs, []) = amounts.as_chunks() else { return None };
        let is_on_host = !matches!(self.weights, Weights::Columns(_));
        let suits =
            |&[before, after]: &[i64; 2]| before.min(after) >= 0 && (is_on_host || before == after);
        let is_valid = self.after.iter().all(|&it| it >= 0);
        (is_valid && pairs.len() <= self.after.len() && pairs.iter().all(suits)).then_some(())?;
        for ((settings, end), &[before, after]) in
            self.settings.iter_mut().zip(&mut self.after).rev().zip(pairs)
        {
            (settings[2], *end) = (settings[2].checked_add(before)?, end.checked_add(after)?);
        }
        Some(self)
    }

    /// `activation(convolution + addend)`. The batch may be absent.
    ///
    /// # Errors
    /// The sizes or the dtype do not fit.
    pub fn apply(
        &self,
        x: &Tensor,
        addend: Option<&Tensor>,
        activation: Option<Activation>,
    ) -> Result<Tensor> {
        let call = self.call(x)?;
        let result = call.sizes(|it| it.output, self.channels[0] * self.channels[2])?;
        let turned = addend.filter(|it| it.dim() == x.dim() && it.dtype() == self.dtype);
        let turned = turned.map(|it| call.channels_last(it)).transpose()?;
        let fits = addend.is_none()
            || turned.as_ref().is_some_and(|it| it.sizes().is_ok_and(|it| it == result));
        let on_host = |end| match &self.weights {
            Weights::ByChannel(weights) => self.by_channel(&call, weights, end, &result),
            _ => self.by_products(&call, end, &result),
        };
        let sums = match &self.weights {
            Weights::Columns(weights) => self.on_device(&call, weights, &result),
            _ if fits => return on_host((turned.as_ref(), activation))?.movedim([-1], [call.dim]),
            _ => on_host((None, None)),
        };
        let sums = sums?.movedim([-1], [call.dim])?;
        Activation::apply(activation, addend.map_or(Ok(sums.clone()), |it| sums.add(it))?)
    }

    fn call<'a>(&self, x: &'a Tensor) -> Result<Call<'a>> {
        let ([groups, inputs, _], rank) = (self.channels, self.settings.len());
        let (own, dim) = (x.sizes()?, x.dim() - 1 - rank as i64);
        let (given, wanted) = (x.dtype(), self.dtype);
        ensure!(
            given == wanted,
            Dtype,
            "the input is {given}, and the weight {wanted}; cast one with `to_dtype` first"
        );
        ensure!(
            matches!(dim, 0 | 1),
            Shape,
            "sizes {own:?} are not for a convolution of {rank} dimensions"
        );
        let (channels, plane) = (own[dim as usize], &own[dim as usize + 1..]);
        ensure!(
            Some(channels) == groups.checked_mul(inputs),
            Shape,
            "the input has {channels} channels, and the weight is for {inputs} in each of {groups} groups"
        );
        let slides = plane.iter().zip(&self.settings).zip(&self.after);
        let slides =
            slides.map(|((&size, &settings), &after)| Slide::uneven(size, settings, after));
        Ok(Call { x, dim, slides: slides.collect::<Result<_>>()? })
    }
}
