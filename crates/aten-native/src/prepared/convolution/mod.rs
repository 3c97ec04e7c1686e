//! A convolution whose weights are packed, and whose results have their channels last.

mod device;
mod host;

use aten_geometry::window::Slide;
use c10_core::{Result, ScalarType, ensure};

use super::{Activation, PackedMatrix};
use crate::Tensor;

#[derive(Clone, Debug)]
enum Weights {
    /// A `[taps × inputs, outputs]` for each group.
    Matrices(PackedMatrix),
    /// `[taps, channels]`, where each channel is a group.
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
        if self.slides.iter().all(|it| it.padding == 0) {
            return Ok(turned);
        }
        let sizes = self.sizes(|it| it.input + 2 * it.padding, turned.size(-1)?)?;
        let padded = Tensor::full(sizes, 0, dtype, self.x.device())?;
        let inside =
            (self.dim..).zip(&self.slides).try_fold(padded.clone(), |all, (dim, it)| {
                all.narrow(dim, it.padding as i64, it.input as i64)
            })?;
        inside.copy_(&turned).map(|()| padded)
    }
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
            [groups, 1, 1] if groups > 1 => {
                Weights::ByChannel(turned.squeeze(2)?.t()?.contiguous()?)
            }
            _ => Weights::Matrices(PackedMatrix::new(&turned)?),
        };
        Ok(Self { weights, bias: bias.cloned(), dtype, channels, settings })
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
        let sums = match &self.weights {
            Weights::Columns(weights) => self.on_device(&call, weights, &result),
            Weights::ByChannel(weights) => self.by_channel(&call, weights, &result),
            _ if !fits => self.by_products(&call, (None, None), &result),
            _ => {
                return self
                    .by_products(&call, (turned.as_ref(), activation), &result)?
                    .movedim([-1], [call.dim]);
            }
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
        let slides =
            plane.iter().zip(&self.settings).map(|(&size, &it)| Slide::new(size, it, false));
        Ok(Call { x, dim, slides: slides.collect::<Result<_>>()? })
    }
}
