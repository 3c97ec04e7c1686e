//! A model's `model.safetensors`, mapped.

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
        // SAFETY: like every program that maps a model, this one needs the file to be left alone
        // while it runs. Its own output replaces a file by renaming, which a mapping survives.
        let file = unsafe { aten_interop::open_mapped(path) }?;
        let prefix = file.tensors().iter().find_map(|tensor| tensor.name().strip_suffix(WORDS));
        let prefix = prefix
            .with_context(|| format!("{} is not a BERT model: it lacks {WORDS}", path.display()))?;
        Ok(Self { prefix: prefix.to_owned(), file })
    }

    /// A weight as guards need it. That is a view of the file, unless it has another dtype than
    /// `f32` or is misaligned there.
    pub fn get(&self, name: &str, sizes: &[i64]) -> Result<Tensor> {
        Ok(self.stored(name, sizes)?.to_dtype(ScalarType::Float)?.aligned()?)
    }

    /// A view of a weight as the file has it. A size of -1 stands for any but 0.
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_aligned_weight_is_a_view_of_the_file() -> Result<()> {
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/tiny/model.safetensors");
        let weight =
            Weights::open(&path)?.get("encoder.layer.1.output.dense.weight", &[21, 203])?;
        assert!(weight.storage()?.is_read_only(), "a copy would be writable");
        Ok(())
    }
}
