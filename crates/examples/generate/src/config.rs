//! A model's `config.json`.

use anyhow::{Result, ensure};
use serde::Deserialize;
use serde_json::Value;

use crate::rotary::Frequencies;

/// The settings that matter for running a Llama model.
#[derive(Deserialize)]
pub struct Config {
    pub hidden_size: u32,
    pub num_hidden_layers: u32,
    pub num_attention_heads: u32,
    num_key_value_heads: Option<u32>,
    head_dim: Option<u32>,
    pub max_position_embeddings: u32,
    pub rms_norm_eps: f64,
    #[serde(default)]
    pub tie_word_embeddings: bool,
    #[serde(skip)]
    pub frequencies: Frequencies,
}

impl Config {
    pub fn parse(json: Value) -> Result<Self> {
        // Other architectures use Llama's names for settings and weights, and would run, wrongly.
        for (key, wanted) in [("model_type", "llama"), ("hidden_act", "silu")] {
            let found = &json[key];
            ensure!(found == wanted, "{key} is {found}, and this program has only {wanted:?}");
        }
        let config = Self { frequencies: Frequencies::parse(&json)?, ..Self::deserialize(json)? };
        ensure!(config.num_attention_heads > 0, "num_attention_heads is 0");
        Ok(config)
    }

    pub fn key_heads(&self) -> u32 {
        self.num_key_value_heads.unwrap_or(self.num_attention_heads)
    }

    pub fn head_width(&self) -> u32 {
        self.head_dim.unwrap_or(self.hidden_size / self.num_attention_heads)
    }
}
