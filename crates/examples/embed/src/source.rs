//! Where a model's files come from.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

pub enum Source {
    Folder(PathBuf),
    #[cfg(feature = "hub")]
    Hub(crate::hub::Repository),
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
            Some(name) => Ok(Self::Hub(crate::hub::Repository::new(name)?)),
            #[cfg(not(feature = "hub"))]
            Some(_) => anyhow::bail!(
                "there is no folder {shown}; to fetch a model of that name from the Hugging Face \
                 Hub, build with `--features hub`"
            ),
            None => anyhow::bail!("there is no folder {shown}"),
        }
    }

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
}

/// `NAME` or `OWNER/NAME`. A mistyped path such as `./model` is not sent to the Hub.
fn is_hub_name(name: &str) -> bool {
    let is_part = |part: &str| {
        part.starts_with(|first: char| first.is_ascii_alphanumeric())
            && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
    };
    name.splitn(2, '/').all(is_part)
}
