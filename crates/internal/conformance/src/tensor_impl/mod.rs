//! The impl suite.

mod arguments;
mod geometry;
mod nested;
mod snapshot;

use aten_geometry::TensorGeometry;
use c10_core::{DataPtr, Metadata, ShrinkPolicy, TensorImpl, TypeMeta};
use serde_json::json;

use crate::scopes::Scopes;
use crate::step::{Failure, Outcome, Step, observed};

#[derive(Default)]
pub struct Registers {
    /// A dropped register is `None`.
    tensors: Vec<Option<TensorImpl>>,
    geometries: Vec<TensorGeometry>,
    scopes: Scopes,
    has_set_shrink_policy: bool,
}

impl Registers {
    pub fn run(&mut self, step: Step) -> Outcome {
        if step.op().starts_with("geometry_") {
            return self.run_geometry(step);
        }
        if step.get::<Option<usize>>("out")?.is_some() {
            let tensor = self.create(step)?;
            self.tensors.push(Some(tensor));
            return observed(self.snapshot(self.tensors.len() - 1));
        }
        if step.op() == "set_shrink_policy" {
            let mut policy = ShrinkPolicy::KEEP_ALL;
            policy.keep_on_shrink = step.get("keep_on_shrink")?;
            policy.max_keep_bytes = step.get("max_keep_bytes")?;
            policy.install();
            self.has_set_shrink_policy = true;
            return Ok(json!({}));
        }
        match step.get("t")? {
            Some(register) => self.run_on(register, step),
            None => self.scopes.run(step),
        }
    }

    fn tensor(&self, register: usize) -> Outcome<&TensorImpl> {
        self.tensors
            .get(register)
            .and_then(Option::as_ref)
            .ok_or_else(|| Failure::no_register(register))
    }

    fn create(&self, step: Step) -> Outcome<TensorImpl> {
        Ok(match step.op() {
            "new" => TensorImpl::new(self.storage(step)?, step.get("keys")?, step.get("dtype")?),
            "new_view" => {
                TensorImpl::new_view(self.storage(step)?, step.get("keys")?, step.get("dtype")?)
            }
            "new_without_storage" => {
                let (keys, dtype) = (step.get("keys")?, step.get("dtype")?);
                TensorImpl::without_storage(keys, dtype, step.get("device")?)?
            }
            "shallow_copy_and_detach" => {
                let is_mutable = step.get("allow_metadata_change")?;
                let metadata = if is_mutable { Metadata::Mutable } else { Metadata::Frozen };
                self.tensor(step.get("t")?)?
                    .shallow_copy_and_detach(self.version(step)?, metadata)?
            }
            _ => nested::create(self.tensor(step.get("t")?)?, step)?,
        })
    }

    fn run_on(&mut self, register: usize, step: Step) -> Outcome {
        let tensor = self.tensor(register)?;
        Ok(match step.op() {
            "drop" => {
                self.tensors[register] = None;
                json!({})
            }
            "shallow_copy_compatible" => {
                let keys = self.tensor(step.get("src")?)?.keys();
                json!({"value": tensor.has_compatible_shallow_copy_type(keys)})
            }
            "layout" => json!({"value": format!("{:?}", tensor.layout()?)}),
            "dim_info" => {
                let dim = step.int("dim")?;
                json!({"size": tensor.size(dim)?, "stride": tensor.stride(dim)?})
            }
            "fill" => {
                let (start, length) = (byte_offset(tensor)?, data_bytes(tensor, tensor.dtype())?);
                let mut bytes = tensor.storage()?.write_bytes()?;
                let part = bytes.get_mut(start..start + length).ok_or_else(outside)?;
                part.copy_from_slice(&arguments::pattern(step.get("first")?, length));
                json!({})
            }
            "read" => {
                let (start, length) = (byte_offset(tensor)?, step.get::<usize>("nbytes")?);
                let bytes = tensor.storage()?.read_bytes()?;
                let part = bytes.get(start..start + length).ok_or_else(outside)?;
                json!({"bytes": part.iter().map(|byte| format!("{byte:02x}")).collect::<String>()})
            }
            _ => {
                self.change(register, step)?;
                observed(self.snapshot(register))?
            }
        })
    }

    fn change(&mut self, register: usize, step: Step) -> Outcome<()> {
        // Arguments come first, as they may name the register that changes.
        let source = step.get::<Option<usize>>("src")?.map(|src| self.tensor(src).cloned());
        let source = source.transpose()?;
        let source = || source.as_ref().ok_or(Failure::Broken("src is missing".into()));
        let storage = (step.op() == "set_storage").then(|| self.storage(step)).transpose()?;
        let version = self.version(step)?;
        let slot = self.tensors.get_mut(register).and_then(Option::as_mut);
        let tensor = slot.ok_or_else(|| Failure::no_register(register))?;
        if let Some(storage) = storage {
            return Ok(tensor.set_storage(storage)?);
        }
        match step.op() {
            "inspect" => {}
            "change_backend" => tensor.change_backend(step.get("device")?)?,
            "set_python_dispatch" => tensor.set_python_dispatch(step.get("value")?),
            "set_requires_grad" => tensor.set_requires_grad(step.get("value")?)?,
            "set_wrapped_number" => tensor.set_wrapped_number(step.get("value")?)?,
            "set_conj" => tensor.set_conj(step.get("value")?)?,
            "set_neg" => tensor.set_neg(step.get("value")?),
            "set_zero" => tensor.set_zero(step.get("value")?)?,
            "bump_version" => tensor.bump_version()?,
            "set_version_counter" => tensor.set_version_counter(version)?,
            "shallow_copy_from" => tensor.shallow_copy_from(source()?),
            "set_sizes_contiguous" => tensor.set_sizes_contiguous(&step.ints("sizes")?)?,
            "set_sizes_and_strides" => {
                let (sizes, strides) = (step.ints("sizes")?, step.ints("strides")?);
                tensor.set_sizes_and_strides(&sizes, &strides, step.get("offset")?)?;
            }
            "set_size" => tensor.set_size(step.int("dim")?, step.int("value")?)?,
            "set_stride" => tensor.set_stride(step.int("dim")?, step.int("value")?)?,
            "set_storage_offset" => tensor.set_storage_offset(step.int("offset")?)?,
            "restride" => tensor.restride(step.get("format")?)?,
            "resize" => tensor.resize(&step.ints("sizes")?)?,
            "reshape" => tensor.reshape(&step.ints("sizes")?)?,
            "extend" => tensor.extend(step.int("rows")?, step.get::<f64>("growth_pct")? as f32)?,
            "reserve_space" => tensor.reserve_space(step.int("rows")?)?,
            "free_memory" => tensor.free_memory()?,
            "raw_mutable_data" => tensor.ensure_data(step.get("dtype")?)?,
            "share_data" => tensor.share_data(source()?)?,
            "share_external" => {
                let dtype = step.get("dtype")?;
                let length = match step.get("nbytes")? {
                    0 => data_bytes(tensor, dtype)?,
                    nbytes => nbytes,
                };
                let data = DataPtr::from_vec(arguments::pattern(step.get("first")?, length));
                tensor.share_external(data, dtype)?;
            }
            _ => step.unknown()?,
        }
        Ok(())
    }
}

impl Drop for Registers {
    fn drop(&mut self) {
        if self.has_set_shrink_policy {
            ShrinkPolicy::KEEP_ALL.install();
        }
    }
}

fn byte_offset(tensor: &TensorImpl) -> Outcome<usize> {
    Ok(tensor.storage_offset()? as usize * tensor.dtype().item_size())
}

fn data_bytes(tensor: &TensorImpl, dtype: TypeMeta) -> Outcome<usize> {
    Ok(tensor.numel()? as usize * dtype.item_size())
}

fn outside() -> Failure {
    Failure::Broken("the bytes are outside the storage".into())
}
