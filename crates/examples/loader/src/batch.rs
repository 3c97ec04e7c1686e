//! From samples to a batch.

use std::ops::Range;

use anyhow::{Context, Result, ensure};
use aten_native::{Device, Generator, MemoryFormat, PadSide, ScalarType, Tensor, functional as F};
use rayon::prelude::*;

use crate::dataset::Dataset;

/// Those of ImageNet's red, green and blue.
const MEAN: [f32; 3] = [0.485, 0.456, 0.406];
const DEVIATION: [f32; 3] = [0.229, 0.224, 0.225];

pub struct Batch {
    /// `[samples, 3, side, side]`, with the channels last.
    pub pixels: Tensor,
    /// `[samples, longest]`, padded with zeros.
    pub ids: Tensor,
    /// True where `ids` has a token.
    pub mask: Tensor,
}

pub struct Loader {
    pub dataset: Dataset,
    pub side: i64,
    pub seed: u64,
}

impl Loader {
    /// Each worker fills rows of the one batch, so nothing is collated afterwards.
    pub fn batch(&self, samples: Range<i64>) -> Result<Batch> {
        let sizes = [samples.end - samples.start, 3, self.side, self.side];
        let pixels =
            Tensor::empty_in(sizes, ScalarType::Float, Device::CPU, MemoryFormat::ChannelsLast)?;
        pixels.split(1, 0)?.par_iter().enumerate().try_for_each(|(row, out)| {
            let sample = samples.start + row as i64;
            self.fill(out, sample).with_context(|| format!("in image {sample}"))
        })?;
        let tokens = self.dataset.tokens.i(samples)?.to_dtype(ScalarType::Long)?;
        let (ids, mask) = tokens.to_padded_and_mask(0, PadSide::Right, None)?;
        Ok(Batch { pixels, ids, mask })
    }

    /// A random crop of the image, resized, perhaps flipped, and normalised.
    fn fill(&self, out: &Tensor, sample: i64) -> Result<()> {
        let image = self.dataset.images.i(sample)?.unsqueeze(0)?.permute([0, 3, 1, 2])?;
        let [_, _, height, width] = image.shape()?;
        ensure!(height > 0 && width > 0, "it has no pixels");
        // A sample has draws of its own, so that the result does not depend on the workers.
        let _draws = Generator::new(self.seed.wrapping_add_signed(sample)).enter();
        let crop = image.i((.., .., most_of(height)?, most_of(width)?))?;
        let resized =
            F::interpolate_with(&crop, Some(&[self.side]), None, "bilinear", false, true)?;
        let image = if draw(0..2)? == 1 { resized.flip([3])? } else { resized };
        out.copy_(&image)?;
        out.div_(255)?;
        out.sub_(Tensor::from_slice(&MEAN, [3, 1, 1])?)?;
        Ok(out.div_(Tensor::from_slice(&DEVIATION, [3, 1, 1])?)?)
    }
}

fn draw(range: Range<i64>) -> Result<i64> {
    Ok(Tensor::randint(range.start, range.end, [])?.item()?)
}

/// A random part of `0..size`, of at least half.
fn most_of(size: i64) -> Result<Range<i64>> {
    let length = draw(size - size / 2..size + 1)?;
    let start = draw(0..size - length + 1)?;
    Ok(start..start + length)
}
