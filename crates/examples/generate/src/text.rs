//! Between text and tokens: the tokenizer, the chat template and the tokens that end an answer.

use anyhow::{Error, Result};
use minijinja::{Environment, ErrorKind};
use model_folder::Source;
use serde_json::{Value, json};
use tokenizers::Tokenizer;

/// A template that takes more steps than this is taken to be endless.
const FUEL: u64 = 1 << 20;

pub struct Text {
    tokenizer: Tokenizer,
    /// With `tokenizer_config.json`, whose special tokens it may name.
    template: Option<(String, Value)>,
    pub ends: Vec<i64>,
}

impl Text {
    pub fn load(source: &Source, is_raw: bool) -> Result<Self> {
        let optional = |name| if source.has(name)? { source.json(name, Ok) } else { Ok(json!({})) };
        let settings = optional("tokenizer_config.json")?;
        let template = match settings["chat_template"].as_str() {
            _ if is_raw => None,
            Some(template) => Some(template.to_owned()),
            None if source.has("chat_template.jinja")? => {
                Some(source.text("chat_template.jinja", |it| Ok(it.to_owned()))?)
            }
            None => None,
        };
        let configs = [optional("generation_config.json")?, optional("config.json")?];
        let ends = configs.iter().find_map(|it| it.get("eos_token_id")).into_iter();
        let ends =
            ends.flat_map(|it| it.as_array().map_or(std::slice::from_ref(it), Vec::as_slice));
        Ok(Self {
            tokenizer: source.tokenizer()?,
            template: template.map(|it| (it, settings)),
            ends: ends.filter_map(Value::as_i64).collect(),
        })
    }

    /// The tokens of `prompt`, as a user's message if the model has a template for that.
    pub fn encode(&self, prompt: &str) -> Result<Vec<i64>> {
        let chat = self.template.as_ref().map(|(it, settings)| as_message(it, settings, prompt));
        let chat = chat
            .transpose()
            .map_err(|it| it.context("the chat template failed; --raw does without"))?;
        let encoding =
            self.tokenizer.encode_fast(chat.as_deref().unwrap_or(prompt), chat.is_none());
        Ok(encoding.map_err(Error::from_boxed)?.get_ids().iter().map(|&it| it.into()).collect())
    }

    /// Gives the text that each token completes. A model must not command the terminal, so control
    /// characters are spelt out.
    pub fn stream(&self) -> impl FnMut(i64) -> Result<String> {
        let mut stream = self.tokenizer.decode_stream(true);
        move |token| {
            let text =
                stream.step(token.try_into()?).map_err(Error::from_boxed)?.unwrap_or_default();
            let shown = |it: char| match it.is_control() && !"\n\t".contains(it) {
                true => it.escape_default().to_string(),
                false => it.to_string(),
            };
            Ok(text.chars().map(shown).collect())
        }
    }
}

fn as_message(template: &str, settings: &Value, prompt: &str) -> Result<String> {
    let mut jinja = Environment::new();
    jinja.set_trim_blocks(true);
    jinja.set_lstrip_blocks(true);
    jinja.set_fuel(Some(FUEL));
    jinja.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
    jinja.add_function("raise_exception", |message: String| {
        Err::<(), _>(minijinja::Error::new(ErrorKind::InvalidOperation, message))
    });
    let token = |name: &str| {
        settings[name].get("content").unwrap_or(&settings[name]).as_str().unwrap_or("")
    };
    let values = json!({
        "messages": [{"role": "user", "content": prompt}],
        "add_generation_prompt": true,
        "bos_token": token("bos_token"),
        "eos_token": token("eos_token"),
    });
    Ok(jinja.render_str(template, values)?)
}
