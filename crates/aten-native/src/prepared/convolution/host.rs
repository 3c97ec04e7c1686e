//! The ways in which the CPU convolves. Each gives a result with its channels last.

use aten_cpu::convolution::{Convolution, Ending};
use aten_cpu::depthwise::LARGEST_PLANE_STRIDE;
use aten_cpu::winograd::{self, Winograd};
use aten_geometry::window::Window;
use c10_core::{Result, ScalarType, bail};

use super::{Call, PackedConvolution, Weights};
use crate::Tensor;
use crate::execute::{Slices, compute, dense, lane_of, with_lane};
use crate::prepared::{Activation, PackedMatrix};

/// Applies `change` to both dimensions of a square that is the first of `x`.
fn transformed<const M: usize, const N: usize>(
    x: &Tensor,
    change: [[f64; N]; M],
) -> Result<Tensor> {
    let change = Tensor::from_slice(change.as_flattened(), [M as i64, N as i64])?;
    change.kron(&change)?.to_dtype(x.dtype())?.tensordot(x, [1], [0])
}

/// The bias and the addend are the third source and the fourth.
fn ending<'a, T: bytemuck::Pod>(src: &Slices<'a>, activation: Option<Activation>) -> Ending<'a, T> {
    Ending { bias: src.get(2), addend: src.get(3), activation: activation.map(|it| it.0) }
}

impl PackedConvolution {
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

    fn kernel(&self, call: &Call<'_>) -> Result<Convolution> {
        let [groups, inputs, outputs] = self.channels.map(|it| it as usize);
        Ok(Convolution { window: Window::new(&call.slides)?, groups, inputs, outputs })
    }

    pub(super) fn by_channel(
        &self,
        call: &Call<'_>,
        weights: &Tensor,
        (addend, activation): (Option<&Tensor>, Option<Activation>),
        result: &[i64],
    ) -> Result<Tensor> {
        let (kernel, dim) = (self.kernel(call)?, call.dim as usize);
        // Short rows are worth a change of layout, if the channels fill a vector.
        let keeps_planes = call.x.is_contiguous()
            && kernel.inputs == 1
            && (kernel.groups < 16 || call.slides.last().is_some_and(|it| it.output >= 24))
            && call.slides.iter().all(|it| it.stride <= LARGEST_PLANE_STRIDE)
            && (64..=1 << 18).contains(&kernel.window.padded_inputs());
        with_lane!(any, self.dtype, |T| {
            let sources = |x| [Some(x), Some(weights), self.bias.as_ref(), addend].map(dense::<T>);
            if keeps_planes {
                let mut sizes = result.to_vec();
                sizes[dim..].rotate_right(1);
                let sums = compute(&sources(call.x), (&sizes, self.dtype), |src, out| {
                    kernel.run_by_plane::<T>(src.get(0), src.get(1), src.get(2), out)
                });
                let sums = call.channels_last(&sums?)?;
                return Activation::apply(
                    activation,
                    addend.map_or(Ok(sums.clone()), |it| sums.add(it))?,
                );
            }
            let turned = call.channels_last(call.x)?;
            compute(&sources(&turned), (result, self.dtype), |src, out| {
                kernel.run_by_channel::<T>([src.get(0), src.get(1)], ending(src, activation), out);
                Ok(())
            })
        })
    }

    /// The addend has the sizes of the result.
    pub(super) fn by_products(
        &self,
        call: &Call<'_>,
        end: (Option<&Tensor>, Option<Activation>),
        result: &[i64],
    ) -> Result<Tensor> {
        let (kernel, (addend, activation)) = (self.kernel(call)?, end);
        let matrices = match &self.weights {
            Weights::Matrices(matrices) => matrices,
            Weights::Points(points) => {
                let slides = [call.slides[0], call.slides[1]];
                let winograd = Winograd { slides, inputs: kernel.inputs, outputs: kernel.outputs };
                let (turned, mut is_finite) = (call.channels_last(call.x)?, true);
                let sources = [
                    dense::<f32>(&turned),
                    points.source::<f32>(),
                    dense::<f32>(self.bias.as_ref()),
                    dense::<f32>(addend),
                ];
                let sums = compute(&sources, (result, self.dtype), |src, out| {
                    is_finite = winograd.run(
                        src.get(0),
                        points.elements(src, 1),
                        ending(src, activation),
                        out,
                    );
                    Ok(())
                })?;
                if is_finite {
                    return Ok(sums);
                }
                let taps = transformed(&points.unpacked()?, winograd::TO_TAPS)?;
                &PackedMatrix::new(&taps.reshape([1, -1, self.channels[2]])?)?
            }
            _ => bail!(InvalidArgument, "the weights are no matrices"),
        };
        let padded = call.padded(lane_of(self.dtype)?)?;
        with_lane!(any, self.dtype, |T| {
            let sources = [
                dense::<T>(&padded),
                matrices.source::<T>(),
                dense::<T>(self.bias.as_ref()),
                dense::<T>(addend),
            ];
            compute(&sources, (result, self.dtype), |src, out| {
                kernel.run::<T>(src.get(0), matrices.elements(src, 1), ending(src, activation), out)
            })
        })
    }
}
