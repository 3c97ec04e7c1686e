//! Models from the Hugging Face Hub, in the cache that its other clients use.

use std::path::PathBuf;

use anyhow::{Context, Result};
use hf_hub::progress::{DownloadEvent, ProgressEvent, ProgressHandler};
use hf_hub::{HFClientSync, HFError, HFRepositorySync, RepoTypeModel};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

pub struct Repository(HFRepositorySync<RepoTypeModel>);

impl std::fmt::Debug for Repository {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0.repo_path())
    }
}

impl Repository {
    pub fn new(name: &str) -> Result<Self> {
        let (owner, name) = hf_hub::split_id(name);
        Ok(Self(HFClientSync::new()?.model(owner, name)))
    }

    pub fn has(&self, name: &str) -> Result<bool> {
        match self.file(name) {
            Err(error) if matches!(error.downcast_ref(), Some(HFError::EntryNotFound { .. })) => {
                Ok(false)
            }
            found => found.map(|_| true),
        }
    }

    /// A file that is in the cache needs no network.
    pub fn file(&self, name: &str) -> Result<PathBuf> {
        let request = || self.0.download_file().filename(name);
        // The cache also knows which files a model lacks.
        let cached = request().local_files_only(true).send();
        if matches!(cached, Ok(_) | Err(HFError::EntryNotFound { .. })) {
            return Ok(cached?);
        }
        let model = self.0.repo_path();
        eprintln!("fetching {name} of {model}");
        let style = ProgressStyle::with_template("{wide_bar} {bytes}/{total_bytes}, {eta} left")?;
        let bar = ProgressBar::no_length().with_style(style).with_finish(ProgressFinish::AndClear);
        request().progress(Download(bar)).send().with_context(|| {
            format!("{model} is not a folder, and its {name} cannot be fetched from the Hub")
        })
    }
}

struct Download(ProgressBar);

impl ProgressHandler for Download {
    fn on_progress(&self, event: &ProgressEvent) {
        let ProgressEvent::Download(event) = event else { return };
        match event {
            DownloadEvent::Start { total_bytes, .. } => self.0.set_length(*total_bytes),
            DownloadEvent::Progress { files } => {
                files.iter().for_each(|file| self.0.set_position(file.bytes_completed));
            }
            DownloadEvent::AggregateProgress { bytes_completed, .. } => {
                self.0.set_position(*bytes_completed);
            }
            DownloadEvent::Complete => self.0.finish_and_clear(),
        }
    }
}
