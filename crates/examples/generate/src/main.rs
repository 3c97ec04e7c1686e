//! Text from a Llama-style model, written by hand or exported. `docs/examples.md` describes it.

#![forbid(unsafe_code)]

mod config;
mod decoder;
mod llama;
mod rotary;
mod sampling;
mod text;

use std::io::{self, Write};
use std::num::NonZero;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::mpsc::{self, Sender};
use std::thread;
use std::time::Instant;

use anyhow::{Result, ensure};
use aten_native::{Generator, ScalarType};
use clap::{Parser, ValueEnum};
use model_folder::Source;

use crate::config::Config;
use crate::decoder::{Decoder, Exported};
use crate::llama::Llama;
use crate::sampling::Sampling;
use crate::text::Text;

/// Answers each prompt with a language model, and prints the text as it comes.
#[derive(Parser)]
struct Options {
    /// A folder with config.json, tokenizer.json and model.safetensors, or a name on the Hugging
    /// Face Hub, which needs the feature `hub`.
    #[arg(long, value_name = "FOLDER_OR_HUB_NAME")]
    #[arg(default_value = "HuggingFaceTB/SmolLM2-135M-Instruct")]
    model: PathBuf,
    /// Run the decoder that export_decoder.py wrote. The model then gives only its tokenizer.
    #[arg(long, value_name = "FILE.pt2", conflicts_with = "dtype")]
    program: Option<PathBuf>,
    /// What the weights and the cache are kept in.
    #[arg(long, default_value = "f32")]
    dtype: Dtype,
    /// The most tokens of an answer.
    #[arg(long, value_name = "N", default_value = "256")]
    max_tokens: usize,
    #[command(flatten)]
    sampling: Sampling,
    /// Draw the tokens that transformers draws after manual_seed(N).
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// Continue the prompt as it is, without the model's chat template.
    #[arg(long)]
    raw: bool,
    /// Print the numbers of the tokens, and not their text.
    #[arg(long)]
    ids: bool,
    /// How many threads an operator may use [default: one for each CPU].
    #[arg(long, value_name = "N")]
    threads: Option<NonZero<usize>>,
    /// Each is a conversation of its own. They run at the same time, and are printed in order.
    #[arg(default_value = "Why is the sky blue?")]
    prompts: Vec<String>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Dtype {
    F32,
    Bf16,
}

fn main() -> ExitCode {
    match run(&Options::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn run(options: &Options) -> Result<()> {
    options.sampling.check()?;
    aten_native::set_num_threads(options.threads.map_or(0, NonZero::get));
    let source = Source::new(&options.model)?;
    let text = &Text::load(&source, options.raw)?;
    let dtype = match options.dtype {
        Dtype::F32 => ScalarType::Float,
        Dtype::Bf16 => ScalarType::BFloat16,
    };
    let decoder: &dyn Decoder = match &options.program {
        Some(path) => &Exported::load(path)?,
        None => {
            &Llama::load(source.json("config.json", Config::parse)?, &source.weights()?, dtype)?
        }
    };
    thread::scope(|scope| {
        let conversations = options.prompts.iter().map(|prompt| {
            let (sender, pieces) = mpsc::channel();
            (pieces, scope.spawn(move || answer(decoder, text, prompt, options, &sender)))
        });
        let mut out = io::stdout();
        for (pieces, conversation) in conversations.collect::<Vec<_>>() {
            pieces.iter().try_for_each(|it| write!(out, "{it}").and_then(|()| out.flush()))?;
            let report = conversation.join().expect("no thread panics")?;
            writeln!(out)?;
            eprintln!("{report}");
        }
        Ok(())
    })
}

/// Sends the answer in pieces, and returns a line on its speed.
fn answer(
    decoder: &dyn Decoder,
    text: &Text,
    prompt: &str,
    options: &Options,
    pieces: &Sender<String>,
) -> Result<String> {
    let mut tokens = text.encode(prompt)?;
    let (given, most) = (tokens.len(), decoder.max_length());
    ensure!(
        (1..most).contains(&given),
        "the prompt has {given} tokens, and the model takes 1 to {}",
        most.saturating_sub(1)
    );
    let length = most.min(given.saturating_add(options.max_tokens));
    let _draws = options.seed.map(|seed| Generator::new(seed).enter());
    let (mut step, mut decode) = (decoder.converse(length)?, text.stream());
    let (mut seen, mut times) = (0, vec![Instant::now()]);
    while tokens.len() < length {
        let token = options.sampling.choose(&step(&tokens[seen..], seen.try_into()?)?)?;
        seen = tokens.len();
        tokens.push(token);
        times.push(Instant::now());
        pieces.send(if options.ids { format!("{token} ") } else { decode(token)? })?;
        if text.ends.contains(&token) {
            break;
        }
    }
    let [start, first, .., last] = times[..] else { return Ok(format!("{given} tokens read")) };
    let (made, speed) =
        (tokens.len() - given, (times.len() - 2) as f64 / (last - first).as_secs_f64());
    let end = if tokens.len() == most { "; the model has no more positions" } else { "" };
    Ok(format!(
        "{given} tokens read in {:.2?}; {made} written at {speed:.1} a second{end}",
        first - start
    ))
}
