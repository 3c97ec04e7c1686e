//! Images of mixed sizes, each with a list of tokens.

use std::path::Path;

use anyhow::{Result, ensure};
use aten_native::{Generator, ScalarType, Tensor};

pub struct Dataset {
    /// Nested bytes, `[samples, *, *, 3]`.
    pub images: Tensor,
    /// Nested integers, `[samples, *]`.
    pub tokens: Tensor,
}

impl Dataset {
    pub fn open(path: &Path) -> Result<Self> {
        let (file, shown) = (aten_interop::open(path)?, path.display());
        let (images, tokens) = (file.get("images")?, file.get("tokens")?);
        let are_images = images.dtype() == ScalarType::Byte
            && images.dim() == 4
            && images.opt_size(3)? == Some(3);
        ensure!(are_images, "{shown}: `images` must be uint8, [samples, height, width, 3]");
        let are_tokens = tokens.is_nested() && tokens.dim() == 2 && tokens.dtype().is_integral();
        ensure!(are_tokens, "{shown}: `tokens` must be nested integers, [samples, length]");
        let (count, lists) = (images.size(0)?, tokens.size(0)?);
        ensure!(count == lists, "{shown} has {count} images and {lists} lists of tokens");
        Ok(Self { images, tokens })
    }

    /// Noise, in the sizes of small photographs and their captions.
    pub fn random(count: usize) -> Result<Self> {
        let _draws = Generator::new(0).enter();
        let between = |low, high| Tensor::randint(low, high, [])?.item::<i64>();
        let image = |_| {
            Tensor::randint(0, 256, [between(200, 500)?, between(200, 500)?, 3])?
                .to_dtype(ScalarType::Byte)
        };
        let caption = |_| Tensor::randint(1, 30_000, [between(4, 60)?]);
        Ok(Self {
            images: Tensor::nested(&(0..count).map(image).collect::<Result<Vec<_>, _>>()?)?,
            tokens: Tensor::nested(&(0..count).map(caption).collect::<Result<Vec<_>, _>>()?)?,
        })
    }
}
