//! A model's `config.json`.

use anyhow::{Result, bail, ensure};
use serde::Deserialize;
use serde_json::Value;

use super::parts::Activation;

/// The settings that matter for running a model. The defaults are those of BERT itself.
#[derive(Deserialize)]
#[serde(default)]
pub struct Config {
    pub hidden_size: u32,
    pub intermediate_size: u32,
    pub num_hidden_layers: u32,
    pub num_attention_heads: u32,
    pub hidden_act: Activation,
    pub layer_norm_eps: f64,
    position_embedding_type: Option<String>,
    is_decoder: bool,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            hidden_size: 768,
            intermediate_size: 3072,
            num_hidden_layers: 12,
            num_attention_heads: 12,
            hidden_act: Activation::Gelu,
            layer_norm_eps: 1e-12,
            position_embedding_type: None,
            is_decoder: false,
        }
    }
}

impl Config {
    pub fn parse(json: Value) -> Result<Self> {
        check_architecture(&json)?;
        let config = Self::deserialize(json)?;
        let (width, heads) = (config.hidden_size, config.num_attention_heads);
        ensure!(
            width > 0 && width.checked_rem(heads) == Some(0),
            "a hidden_size of {width} does not divide into {heads} attention heads"
        );
        ensure!(config.intermediate_size > 0, "intermediate_size is 0");
        ensure!(!config.is_decoder, "is_decoder is set, and this program runs only encoders");
        if let Some(kind) = config.position_embedding_type.as_ref().filter(|&it| it != "absolute") {
            bail!("position_embedding_type is `{kind}`, and this program has only `absolute`");
        }
        Ok(config)
    }
}

/// Other architectures use BERT's names for settings and weights, and would run, wrongly.
fn check_architecture(json: &Value) -> Result<()> {
    let found = match (json["model_type"].as_str(), json["architectures"][0].as_str()) {
        (Some("bert"), _) => return Ok(()),
        // The first BERT checkpoints are older than `model_type`.
        (None, Some(class)) if class == "BertModel" || class.starts_with("BertFor") => {
            return Ok(());
        }
        (None, None) if json.get("num_attention_heads").is_some() => return Ok(()),
        (Some(name), _) | (None, Some(name)) => format!("the architecture is `{name}`"),
        (None, None) => "it has no model_type".to_owned(),
    };
    bail!("{found}, and this program runs only BERT models, whose model_type is `bert`")
}
