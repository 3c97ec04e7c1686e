//! A model's weights, checked against its configuration.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use aten_interop::TensorFile;
use aten_native::{ScalarType, Tensor};

pub const WORDS: &str = "embeddings.word_embeddings.weight";

pub struct Weights {
    file: TensorFile,
    /// What comes before BERT's own names: `bert.` in a model that was saved with a head.
    prefix: String,
}

impl Weights {
    pub fn open(path: &Path) -> Result<Self> {
        let file = aten_interop::open(path)?;
        let prefix = file.tensors().iter().find_map(|tensor| tensor.name().strip_suffix(WORDS));
        let prefix = prefix
            .with_context(|| format!("{} is not a BERT model: it lacks {WORDS}", path.display()))?;
        Ok(Self { prefix: prefix.to_owned(), file })
    }

    /// A weight in `f32`.
    pub fn get(&self, name: &str, sizes: &[i64]) -> Result<Tensor> {
        Ok(self.stored(name, sizes)?.to_dtype(ScalarType::Float)?)
    }

    /// A weight as the file has it. A size of -1 stands for any but 0.
    pub fn stored(&self, name: &str, sizes: &[i64]) -> Result<Tensor> {
        let name = format!("{}{name}", self.prefix);
        // Checkpoints that came from TensorFlow keep its names.
        let old = name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta");
        let name = if self.file.info(&old).is_some() { old } else { name };
        let (tensor, path) = (self.file.get(&name)?, self.file.path().display());
        let (dtype, found) = (tensor.dtype(), tensor.sizes()?);
        let fits = |(&found, &size): (&i64, &i64)| found == size || size == -1 && found > 0;
        ensure!(
            found.len() == sizes.len() && found.iter().zip(sizes).all(fits),
            "{path}: {name} has sizes {found:?}, and config.json implies {sizes:?}"
        );
        ensure!(
            dtype.is_floating_point() && dtype.item_size() > 1,
            "{path}: {name} is {dtype}, and this program cannot run a quantised model"
        );
        Ok(tensor)
    }
}
