//! The files of a Hugging Face model, from a folder or from the Hub.

#![forbid(unsafe_code)]
#![allow(clippy::missing_errors_doc, reason = "each error names the file and what is wrong")]

#[cfg(feature = "hub")]
mod hub;

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Error, Result, ensure};
use encoding_rs_io::DecodeReaderBytesBuilder;
use serde_json::Value;
use tokenizers::Tokenizer;

/// Where a model's files come from.
#[derive(Debug)]
pub enum Source {
    /// A folder that has them.
    Folder(PathBuf),
    /// A repository, from which each is fetched once.
    #[cfg(feature = "hub")]
    Hub(hub::Repository),
}

impl Source {
    /// A folder, if there is one of this name, and else a model on the Hugging Face Hub.
    pub fn new(model: &Path) -> Result<Self> {
        if model.is_dir() {
            return Ok(Self::Folder(model.to_owned()));
        }
        let shown = model.display();
        ensure!(!model.exists(), "{shown} is a file; --model takes the folder with config.json");
        match model.to_str().filter(|name| is_hub_name(name)) {
            #[cfg(feature = "hub")]
            Some(name) => Ok(Self::Hub(hub::Repository::new(name)?)),
            #[cfg(not(feature = "hub"))]
            Some(_) => anyhow::bail!(
                "there is no folder {shown}; to fetch a model of that name from the Hugging Face \
                 Hub, build with `--features hub`"
            ),
            None => anyhow::bail!("there is no folder {shown}"),
        }
    }

    /// The path of one of the files.
    pub fn file(&self, name: &str) -> Result<PathBuf> {
        match self {
            Self::Folder(folder) => {
                let path = folder.join(name);
                ensure!(
                    path.is_file(),
                    "{} is missing; a model needs config.json, tokenizer.json and model.safetensors",
                    path.display()
                );
                Ok(path)
            }
            #[cfg(feature = "hub")]
            Self::Hub(repository) => repository.file(name),
        }
    }

    /// Whether the model has this file.
    pub fn has(&self, name: &str) -> Result<bool> {
        match self {
            Self::Folder(folder) => Ok(folder.join(name).is_file()),
            #[cfg(feature = "hub")]
            Self::Hub(repository) => repository.has(name),
        }
    }

    /// What `parse` makes of a text file.
    pub fn text<T>(&self, name: &str, parse: impl FnOnce(&str) -> Result<T>) -> Result<T> {
        let path = self.file(name)?;
        let read = || {
            let (file, mut text) = (File::open(&path)?, String::new());
            let mut decoder = DecodeReaderBytesBuilder::new();
            decoder.utf8_passthru(true).strip_bom(true).build(file).read_to_string(&mut text)?;
            parse(&text)
        };
        read().with_context(|| format!("cannot use {}", path.display()))
    }

    /// What `parse` makes of a JSON file.
    pub fn json<T>(&self, name: &str, parse: impl FnOnce(Value) -> Result<T>) -> Result<T> {
        self.text(name, |text| parse(serde_json::from_str(text)?))
    }

    /// The tokenizer, which neither pads nor truncates, whatever its file says.
    pub fn tokenizer(&self) -> Result<Tokenizer> {
        self.text("tokenizer.json", |text| {
            let mut tokenizer: Tokenizer = text.parse().map_err(Error::from_boxed)?;
            tokenizer.with_padding(None).with_truncation(None).map_err(Error::from_boxed)?;
            Ok(tokenizer)
        })
    }

    /// What `aten_interop::open` takes for the weights: one file, or the index of several.
    pub fn weights(&self) -> Result<PathBuf> {
        let (whole, index) = ("model.safetensors", "model.safetensors.index.json");
        if self.has(whole)? || !self.has(index)? {
            return self.file(whole);
        }
        self.json(index, |json| {
            let shards = json["weight_map"].as_object().into_iter().flatten();
            shards.filter_map(|it| it.1.as_str()).try_for_each(|it| self.file(it).map(drop))
        })?;
        self.file(index)
    }
}

/// `NAME` or `OWNER/NAME`. A mistyped path such as `./model` is not sent to the Hub.
fn is_hub_name(name: &str) -> bool {
    let is_part = |part: &str| {
        part.starts_with(|first: char| first.is_ascii_alphanumeric())
            && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
    };
    name.splitn(2, '/').all(is_part)
}
