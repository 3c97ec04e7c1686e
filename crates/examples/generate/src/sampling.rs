//! From logits to the next token.

use anyhow::{Result, ensure};
use aten_native::{ScalarType, Tensor};

#[derive(clap::Args)]
pub struct Sampling {
    /// Above 0, tokens are drawn at this temperature. At 0 the likeliest is taken.
    #[arg(long, value_name = "T", default_value = "0")]
    temperature: f64,
    /// Draw among this many of the likeliest tokens, or with 0 among all.
    #[arg(long, value_name = "K", default_value = "50")]
    top_k: u32,
    /// Of those, draw among the fewest that have this much of the probability.
    #[arg(long, value_name = "P", default_value = "1")]
    top_p: f64,
}

impl Sampling {
    pub fn check(&self) -> Result<()> {
        let Self { temperature, top_p, .. } = *self;
        ensure!(
            (0.0..f64::INFINITY).contains(&temperature),
            "--temperature is {temperature}, and must be 0 or more"
        );
        ensure!(
            top_p > 0.0 && top_p <= 1.0,
            "--top-p is {top_p}, and must be above 0 and at most 1"
        );
        Ok(())
    }

    pub fn choose(&self, logits: &Tensor) -> Result<i64> {
        if self.temperature == 0.0 {
            return Ok(logits.argmax(0)?.item()?);
        }
        let (logits, all) = (logits.to_dtype(ScalarType::Float)?, logits.size(0)?);
        let (best, tokens) =
            logits.topk(if self.top_k == 0 { all } else { all.min(self.top_k.into()) })?;
        // A smaller temperature would be zero as an `f32`.
        let temperature = self.temperature.max(f32::MIN_POSITIVE.into());
        let chances = ((&best - best.i(0)?)? / temperature)?.softmax(0)?;
        let is_beyond = (chances.cumsum(0)? - &chances)?.ge(self.top_p)?;
        // Drawn over the whole vocabulary, a seed gives the tokens that it gives in transformers.
        let chances =
            logits.zeros_like()?.scatter(0, &tokens, chances.masked_fill(&is_beyond, 0)?)?;
        Ok(chances.multinomial(1)?.item()?)
    }
}
