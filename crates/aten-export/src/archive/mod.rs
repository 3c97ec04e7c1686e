//! The members of a `.pt2` archive: its graph, its weights and its sample inputs.

pub(crate) mod schema;

use std::collections::HashMap;
use std::path::Path;

use aten_interop::{Container, TensorFile};
use aten_native::{Storage, Tensor};
use c10_core::{Error, ErrorKind, Result, bail, ensure};
use schema::{Model, Payload, Payloads, Size, Version, Versioned};
use serde::de::DeserializeOwned;

use crate::text::Shown;

const MOST_JSON_BYTES: u64 = 1 << 30;
const MOST_JSON_INFLATION: u64 = 256;
const SCHEMA_MAJOR: u32 = 8;
const EXPORT_AGAIN: &str =
    "export the model again, and `torch.export.save` it with PyTorch 2.9 or later";

#[derive(Debug)]
pub(crate) struct Archive {
    container: Container,
    /// The top folder, with its slash.
    root: String,
    /// The name of the one program.
    model: String,
    most_json_bytes: u64,
}

/// The stored tensors by name, each with the member that has its storage.
pub(crate) type Stored = HashMap<String, (String, Payload)>;

impl Archive {
    /// `None` for a file that has tensors and no program.
    ///
    /// # Safety
    /// If it `is_mapped`, the file does not change while a tensor from it lives.
    pub unsafe fn open(path: &Path, is_mapped: bool) -> Result<Option<Self>> {
        // SAFETY: the caller promises what a mapping needs.
        let Some(container) = unsafe { Container::open(path, is_mapped) }? else { return Ok(None) };
        let has = |part: &str| container.names().any(|name| name.contains(part));
        ensure!(
            !has("serialized_exported_program.json"),
            Unsupported,
            "it is from before PyTorch 2.8; {EXPORT_AGAIN}"
        );
        let roots = container.names().filter_map(|name| name.strip_suffix("archive_format"));
        let Some(root) = roots.min_by_key(|root| root.len()).map(str::to_owned) else {
            return Ok(None);
        };
        let names = container.names().filter_map(|it| {
            it.strip_prefix(&root)?.strip_prefix("models/")?.strip_suffix(".json")
        });
        let model = match names.collect::<Vec<_>>()[..] {
            [only] => only.to_owned(),
            [] if has("data/aotinductor/") => bail!(
                Unsupported,
                "it is a package of AOTInductor, which has machine code and no graph; {EXPORT_AGAIN}"
            ),
            [] => bail!(Format, "it has no program under `models/`"),
            ref names => bail!(
                Unsupported,
                "it has several programs ({}); save each on its own",
                Shown(&names.join(", "))
            ),
        };
        let is_old = container.size_of(&format!("{root}data/weights/{model}.pt")).is_some();
        ensure!(!is_old, Unsupported, "it is from PyTorch 2.8; {EXPORT_AGAIN}");
        let file_bytes = path.metadata().map_or(0, |it| it.len());
        let most_json_bytes = MOST_JSON_BYTES.min(file_bytes.saturating_mul(MOST_JSON_INFLATION));
        let archive = Self { container, root, model, most_json_bytes };
        let order = archive.container.bytes(&format!("{}byteorder", archive.root), 64);
        ensure!(
            !order.is_ok_and(|it| it == b"big"),
            Unsupported,
            "it was written on a big-endian machine"
        );
        Ok(Some(archive))
    }

    fn json<T: DeserializeOwned>(&self, member: &str) -> Result<T> {
        let text = self.container.bytes(&format!("{}{member}", self.root), self.most_json_bytes)?;
        serde_json::from_slice(&text).map_err(|cause| {
            Error::new(
                ErrorKind::Format,
                format!("`{}` is not as expected: {}", Shown(member), Shown(&cause.to_string())),
            )
        })
    }

    pub fn model(&self) -> Result<Model> {
        let member = format!("models/{}.json", self.model);
        let check = |&Version { major, minor }: &Version| {
            ensure!(
                major == SCHEMA_MAJOR,
                Unsupported,
                "its schema is {major}.{minor}, and we read {SCHEMA_MAJOR}.x, as PyTorch 2.9 to 2.14 write"
            );
            Ok(())
        };
        match self.json::<Model>(&member) {
            Ok(model) => check(&model.schema_version).map(|()| model),
            Err(error) => self
                .json(&member)
                .map_or(Ok(()), |it: Versioned| check(&it.schema_version))
                .and(Err(error)),
        }
    }

    pub fn stored(&self) -> Result<Stored> {
        let mut stored = Stored::new();
        for kind in ["weights", "constants"] {
            let payloads: Payloads =
                self.json(&format!("data/{kind}/{}_{kind}_config.json", self.model))?;
            let member =
                |payload: &Payload| format!("{}data/{kind}/{}", self.root, payload.path_name);
            stored.extend(
                payloads
                    .config
                    .into_iter()
                    .map(|(name, payload)| (name, (member(&payload), payload))),
            );
        }
        Ok(stored)
    }

    pub fn size_of(&self, member: &str) -> u64 {
        self.container.size_of(member).unwrap_or(0)
    }

    /// Tensors that are tied get one of `storages`, which are by member.
    pub fn tensor(
        &self,
        (member, payload): &(String, Payload),
        storages: &mut HashMap<String, Storage>,
    ) -> Result<Tensor> {
        let Some(meta) = payload
            .tensor_meta
            .as_ref()
            .filter(|it| !payload.use_pickle && it.layout == schema::STRIDED)
        else {
            bail!(
                Unsupported,
                "it is an object, a subclass of tensors or sparse, and only plain tensors are read"
            )
        };
        let fixed = |sizes: &[Size]| sizes.iter().map(Size::fixed).collect::<Option<Vec<_>>>();
        let (Some(sizes), Some(strides), Some(offset)) =
            (fixed(&meta.sizes), fixed(&meta.strides), meta.storage_offset.fixed())
        else {
            bail!(Format, "its sizes are symbolic")
        };
        if !storages.contains_key(member) {
            storages.insert(member.clone(), self.container.storage(member)?);
        }
        let storage = storages[member].clone();
        ensure!(
            storage.nbytes() > 0 || sizes.contains(&0),
            Format,
            "it has no data; export the model with its real weights"
        );
        Tensor::from_storage(storage, schema::dtype(meta.dtype)?, offset, sizes, Some(&strides))
    }

    pub fn sample_inputs(&self) -> Result<TensorFile> {
        let member = format!("{}data/sample_inputs/{}.pt", self.root, self.model);
        ensure!(self.size_of(&member) > 0, InvalidArgument, "it has no sample inputs");
        self.container.checkpoint(&member)
    }
}
