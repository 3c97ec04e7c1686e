//! The ways in which a GPU convolves. Each gives a result with its channels last.

use c10_core::Result;

use super::{Call, PackedConvolution};
use crate::Tensor;
use crate::execute::on_gpu;

/// Groups with no more results than this leave most of a product's tile idle.
const FEW_OUTPUTS: i64 = 8;
/// The windows are copied out as rows, about this many elements at a time.
const MOST_UNFOLDED: i64 = 1 << 26;

impl PackedConvolution {
    pub(super) fn on_device(
        &self,
        call: &Call<'_>,
        weights: &Tensor,
        result: &[i64],
    ) -> Result<Tensor> {
        let by_products = || self.of_windows(&windows(call)?, result.len() - 1, weights);
        if self.channels[0] == 1 || self.channels[2] > FEW_OUTPUTS {
            return by_products();
        }
        on_gpu!(call.x => {
            let window = aten_geometry::window::Window::new(&call.slides)?;
            let (turned, channels) = (call.channels_last(call.x)?, self.channels.map(|it| it as usize));
            gpu::convolve([&turned, weights], self.bias.as_ref(), (window, channels), result)
        }, else by_products())
    }

    /// `windows` has `rank` dimensions for the positions, and then the taps and the channels.
    fn of_windows(&self, windows: &Tensor, rank: usize, weights: &Tensor) -> Result<Tensor> {
        let (positions, [groups, inputs, outputs]) = (&windows.sizes()?[..rank], self.channels);
        let parts = windows.numel()? / MOST_UNFOLDED + 1;
        if let Some(dim) = positions
            .iter()
            .position(|&it| it > 1)
            .filter(|_| parts > 1 && !windows.is_contiguous())
        {
            let parts = windows.chunk(parts, dim as i64)?;
            let sums = parts.iter().map(|it| self.of_windows(it, rank, weights));
            return Tensor::cat(&sums.collect::<Result<Vec<_>>>()?, dim as i64);
        }
        let (count, depth) = (positions.iter().product(), weights.size(0)?);
        let sums = match (groups, &self.bias) {
            (1, None) => windows.reshape([count, depth])?.mm(weights),
            (1, Some(bias)) => bias.addmm(&windows.reshape([count, depth])?, weights),
            (_, bias) => {
                let rows = windows
                    .unflatten(-1, [groups, inputs])?
                    .movedim([-2], [0])?
                    .reshape([groups, count, depth])?;
                let weights = weights.unflatten(1, [groups, outputs])?.transpose(0, 1)?;
                let add_to =
                    |bias: &Tensor| bias.reshape([groups, 1, outputs])?.baddbmm(&rows, &weights);
                bias.as_ref().map_or_else(|| rows.bmm(&weights), add_to)?.transpose(0, 1)
            }
        };
        sums?.reshape([positions, &[groups * outputs]].concat())
    }
}

/// A view of `[positions…, taps…, channels]`.
fn windows(call: &Call<'_>) -> Result<Tensor> {
    let mut slides = (call.dim..).zip(&call.slides);
    let unfolded = slides.try_fold(call.padded(call.x.dtype())?, |x, (dim, it)| {
        x.unfold(dim, it.reach() as i64, it.stride as i64)?.slice(
            -1,
            None,
            None,
            it.dilation as i64,
        )
    });
    unfolded?.movedim([call.x.dim() - 1], [-1])
}
