//! A convolution whose weights are packed, and whose results have their channels last.

use aten_cpu::convolution::{Convolution, Ending};
use aten_cpu::winograd::{self, Winograd};
use aten_geometry::window::{Slide, Window};
use c10_core::{Result, ScalarType, ensure};

use super::{Activation, PackedMatrix};
use crate::Tensor;
use crate::execute::{compute, dense, with_lane};

#[derive(Clone, Debug)]
enum Weights {
    /// A `[taps × inputs, outputs]` for each group.
    Matrices(PackedMatrix),
    /// `[taps, channels]`, where each channel is a group.
    ByChannel(Tensor),
    /// An `[inputs, outputs]` for each of Winograd's points.
    Points(PackedMatrix),
}

/// Applies `change` to both dimensions of a square that is the first of `x`.
fn transformed<const M: usize, const N: usize>(
    x: &Tensor,
    change: [[f64; N]; M],
) -> Result<Tensor> {
    let change = Tensor::from_slice(change.as_flattened(), [M as i64, N as i64])?;
    change.kron(&change)?.to_dtype(x.dtype())?.tensordot(x, [1], [0])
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
            [groups, 1, 1] if groups > 1 => {
                Weights::ByChannel(turned.squeeze(2)?.t()?.contiguous()?)
            }
            _ => Weights::Matrices(PackedMatrix::new(&turned)?),
        };
        Ok(Self { weights, bias: bias.cloned(), dtype, channels, settings })
    }

    /// Takes Winograd's way, if that is quicker for results with about this many `positions`. Its
    /// weights are four times as large, and few positions would wait for them.
    ///
    /// # Errors
    /// Memory runs out.
    pub fn for_positions(self, positions: i64) -> Result<Self> {
        let [groups, inputs, outputs] = self.channels;
        let suits = (groups, self.dtype, self.settings.len()) == (1, ScalarType::Float, 2)
            && self.settings.iter().all(|it| matches!(it, [3, 1, _, 1]))
            && [inputs, outputs]
                .iter()
                .all(|&it| (32..=4096).contains(&it) && it % winograd::CHANNELS as i64 == 0);
        let (Weights::Matrices(matrix), true) = (&self.weights, suits && positions >= 144) else {
            return Ok(self);
        };
        let taps = matrix.unpacked()?.reshape([9, inputs, outputs])?;
        if !taps.abs()?.amax(..)?.lt(1e30)?.item::<bool>()? {
            return Ok(self);
        }
        Ok(Self {
            weights: Weights::Points(PackedMatrix::new(&transformed(&taps, winograd::TO_POINTS)?)?),
            ..self
        })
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
        let ([groups, inputs, outputs], own, dim) =
            (self.channels, x.sizes()?, x.dim() - 1 - self.settings.len() as i64);
        ensure!(
            x.dtype() == self.dtype,
            Dtype,
            "the input is {}, and the weight {}; cast one with `to_dtype` first",
            x.dtype(),
            self.dtype
        );
        ensure!(
            matches!(dim, 0 | 1),
            Shape,
            "sizes {own:?} are not for a convolution of {} dimensions",
            self.settings.len()
        );
        let (batch, channels, plane) =
            (&own[..dim as usize], own[dim as usize], &own[dim as usize + 1..]);
        ensure!(
            Some(channels) == groups.checked_mul(inputs),
            Shape,
            "the input has {channels} channels, and the weight is for {groups} × {inputs}"
        );
        let slides = plane
            .iter()
            .zip(&self.settings)
            .map(|(&size, &it)| Slide::new(size, it, false))
            .collect::<Result<Vec<_>>>()?;
        let sizes = |size: fn(&Slide) -> usize, channels: i64| {
            [batch, &slides.iter().map(|it| size(it) as i64).collect::<Vec<_>>(), &[channels]]
                .concat()
        };
        let (result, turned) = (sizes(|it| it.output, groups * outputs), x.movedim([dim], [-1])?);

        let turned_addend = addend
            .filter(|it| it.dim() == x.dim() && it.dtype() == self.dtype)
            .map(|it| it.movedim([dim], [-1]))
            .transpose()?;
        let fits = turned_addend.as_ref().is_some_and(|it| it.sizes().is_ok_and(|it| it == result));
        let has_ending = addend.is_some() || activation.is_some();
        if (addend.is_some() && !fits)
            || (has_ending && matches!(self.weights, Weights::ByChannel(_)))
        {
            let sums = self.apply(x, None, None)?;
            return Activation::apply(
                activation,
                addend.map_or(Ok(sums.clone()), |it| sums.add(it))?,
            );
        }
        let window = Window::new(&slides)?;
        let convolution = Convolution {
            window,
            groups: groups as usize,
            inputs: inputs as usize,
            outputs: outputs as usize,
        };
        if let Weights::Points(points) = &self.weights {
            let winograd = Winograd {
                slides: [slides[0], slides[1]],
                inputs: convolution.inputs,
                outputs: convolution.outputs,
            };
            let sources = [
                dense::<f32>(&turned),
                points.source::<f32>(),
                dense::<f32>(self.bias.as_ref()),
                dense::<f32>(turned_addend.as_ref()),
            ];
            let mut is_finite = true;
            let sums = compute(&sources, (&result, self.dtype), |src, out| {
                let ending = Ending {
                    bias: src.get(2),
                    addend: src.get(3),
                    activation: activation.map(|it| it.0),
                };
                is_finite = winograd.run(src.get(0), points.elements(src, 1), ending, out);
                Ok(())
            })?;
            if is_finite {
                return sums.movedim([-1], [dim]);
            }
            let taps = transformed(&points.unpacked()?, winograd::TO_TAPS)?.reshape([
                1,
                9 * inputs,
                outputs,
            ])?;
            let plain =
                Self { weights: Weights::Matrices(PackedMatrix::new(&taps)?), ..self.clone() };
            return plain.apply(x, addend, activation);
        }
        if let Weights::ByChannel(weights) = &self.weights
            && x.is_contiguous()
            && slides.iter().all(|it| it.stride == 1)
            && (64..=1 << 18).contains(&window.padded_inputs())
        {
            let sizes = [batch, &[groups], &result[batch.len()..result.len() - 1]].concat();
            return with_lane!(any, self.dtype, |T| {
                let sources = [dense::<T>(x), dense::<T>(weights), dense::<T>(self.bias.as_ref())];
                compute(&sources, (&sizes, self.dtype), |src, out| {
                    convolution.run_by_plane::<T>(src.get(0), src.get(1), src.get(2), out)
                })
            });
        }
        let padded = match slides.iter().any(|it| it.padding > 0) {
            false => turned,
            true => {
                let padded = Tensor::full(
                    sizes(|it| it.input + 2 * it.padding, channels),
                    0,
                    crate::execute::lane_of(self.dtype)?,
                    x.device(),
                )?;
                let inside = (dim..).zip(&slides).try_fold(padded.clone(), |all, (dim, it)| {
                    all.narrow(dim, it.padding as i64, it.input as i64)
                })?;
                inside.copy_(&turned).map(|()| padded)?
            }
        };
        let sums = with_lane!(any, self.dtype, |T| {
            let weights = match &self.weights {
                Weights::Matrices(matrices) | Weights::Points(matrices) => matrices.source::<T>(),
                Weights::ByChannel(weights) => dense::<T>(weights),
            };
            let sources = [
                dense::<T>(&padded),
                weights,
                dense::<T>(self.bias.as_ref()),
                dense::<T>(turned_addend.as_ref()),
            ];
            compute(&sources, (&result, self.dtype), |src, out| match &self.weights {
                Weights::ByChannel(_) => {
                    convolution.run_by_channel::<T>(src.get(0), src.get(1), src.get(2), out)
                }
                Weights::Matrices(matrices) | Weights::Points(matrices) => {
                    let ending = Ending {
                        bias: src.get(2),
                        addend: src.get(3),
                        activation: activation.map(|it| it.0),
                    };
                    convolution.run(src.get(0), matrices.elements(src, 1), ending, out)
                }
            })
        })?;
        sums.movedim([-1], [dim])
    }
}
