//! Llama, for one conversation at a time over shared weights.

use std::path::Path;

use anyhow::Result;
use aten_interop::TensorFile;
use aten_native::{Device, ScalarType, Tensor, functional as F, sizes};

use crate::config::Config;
use crate::decoder::{Decoder, Step};
use crate::rotary::Rotation;

/// A weight, and perhaps a bias.
struct Part(Tensor, Option<Tensor>);

impl Part {
    fn load(file: &TensorFile, name: &str, dtype: ScalarType) -> Result<Self> {
        let get = |name: &str| file.get(name)?.to_dtype(dtype);
        let bias = file.info(&format!("{name}.bias")).map(|it| get(it.name()));
        Ok(Self(get(&format!("{name}.weight"))?, bias.transpose()?))
    }

    fn linear(&self, x: &Tensor) -> Result<Tensor> {
        Ok(F::linear(x, &self.0, self.1.as_ref())?)
    }

    /// As in transformers, a narrow result is rounded before it meets the weight.
    fn norm(&self, x: &Tensor, eps: f64) -> Result<Tensor> {
        Ok((F::rms_norm_with(x, self.0.sizes()?, None, eps)? * &self.0)?)
    }
}

const LAYER: [&str; 9] = [
    "input_layernorm",
    "self_attn.q_proj",
    "self_attn.k_proj",
    "self_attn.v_proj",
    "self_attn.o_proj",
    "post_attention_layernorm",
    "mlp.gate_proj",
    "mlp.up_proj",
    "mlp.down_proj",
];

pub struct Llama {
    config: Config,
    frequencies: Tensor,
    words: Tensor,
    /// Each has the parts that [`LAYER`] names.
    layers: Vec<[Part; 9]>,
    norm: Part,
    head: Tensor,
}

impl Llama {
    pub fn load(config: Config, weights: &Path, dtype: ScalarType) -> Result<Self> {
        let file = aten_interop::open(weights)?;
        let part = |name: &str| Part::load(&file, name, dtype);
        let layer = |index: u32| {
            let [a, b, c, d, e, f, g, h, i] =
                LAYER.map(|it| part(&format!("model.layers.{index}.{it}")));
            Ok([a?, b?, c?, d?, e?, f?, g?, h?, i?])
        };
        let words = part("model.embed_tokens")?.0;
        Ok(Self {
            frequencies: config.frequencies.of(config.head_width())?,
            layers: (0..config.num_hidden_layers).map(layer).collect::<Result<_>>()?,
            norm: part("model.norm")?,
            head: if config.tie_word_embeddings { words.clone() } else { part("lm_head")?.0 },
            words,
            config,
        })
    }

    /// The logits after `tokens`, which are the whole prompt or else one token. `cache` is
    /// `[layers, 2, heads, positions, width]`, and gets their keys and values from `start` on.
    fn forward(&self, tokens: &[i64], start: i64, cache: &Tensor) -> Result<Tensor> {
        let mut x = F::embedding(&Tensor::from_slice(tokens, sizes![tokens.len()])?, &self.words)?;
        let (end, width, eps) = (start + x.size(0)?, cache.size(-1)?, self.config.rms_norm_eps);
        let rotation = Rotation::new(&self.frequencies, start..end, x.dtype())?;
        let by_head = |x: Tensor| x.unflatten(1, [-1, width])?.transpose(0, 1);
        for (layer, cache) in self.layers.iter().zip(cache.unbind(0)?) {
            let [norm, query, key, value, mix, mixed_norm, gate, up, down] = layer;
            let normal = norm.norm(&x, eps)?;
            let queries = rotation.apply(&by_head(query.linear(&normal)?)?)?;
            cache
                .i((0, .., start..end))?
                .copy_(&rotation.apply(&by_head(key.linear(&normal)?)?)?)?;
            cache.i((1, .., start..end))?.copy_(&by_head(value.linear(&normal)?)?)?;
            let (keys, values) = (cache.i((0, .., ..end))?, cache.i((1, .., ..end))?);
            let attended = F::scaled_dot_product_attention_with(
                &queries,
                &keys,
                &values,
                None,
                0.0,
                start == 0,
                None,
                true,
            )?;
            x = (x + mix.linear(&attended.transpose(0, 1)?.flatten(1, 2)?)?)?;

            let normal = mixed_norm.norm(&x, eps)?;
            x = (x + down.linear(&(F::silu(&gate.linear(&normal)?)? * up.linear(&normal)?)?)?)?;
        }
        Ok(F::linear(&self.norm.norm(&x.i(-1)?, eps)?, &self.head, None)?)
    }
}

impl Decoder for Llama {
    fn converse(&self, length: usize) -> Result<Step<'_>> {
        let config = &self.config;
        let sizes = sizes![self.layers.len(), 2, config.key_heads(), length, config.head_width()];
        let cache = Tensor::zeros(sizes, self.words.dtype(), Device::CPU)?;
        Ok(Box::new(move |tokens, start| self.forward(tokens, start, &cache)))
    }

    fn max_length(&self) -> usize {
        self.config.max_position_embeddings as usize
    }
}
