//! The dense and nested suites.

mod dense;
mod nested;
mod observe;

use aten_native::{Device, ScalarType, Storage, Tensor};
use serde_json::json;

use crate::step::{Failure, Outcome, Step, merged, observed};
use crate::words::{checksum, storage_bytes};

pub struct Registers {
    tensors: Vec<Tensor>,
    device: Device,
}

impl Registers {
    pub fn new(device: Device) -> Self {
        Self { tensors: Vec::new(), device }
    }

    pub fn run(&mut self, step: Step) -> Outcome {
        if let Some(register) = step.get::<Option<usize>>("dst")? {
            self.change(register, step)?;
            let tensor = self.tensor(register)?;
            let bytes = observed(storage_bytes(tensor.storage()?))?;
            return Ok(merged(self.observe(tensor)?, json!({"storage_checksum": checksum(bytes)})));
        }
        if let Some(pick) = step.get::<Option<usize>>("pick")? {
            let mut outputs = dense::pieces(self.named(step, "src")?, step)?;
            let count = json!({"count": outputs.len()});
            return match pick.checked_rem(outputs.len()) {
                Some(index) => Ok(merged(self.store(outputs.swap_remove(index))?, count)),
                None => Ok(count),
            };
        }
        let src = || self.named(step, "src");
        match step.op() {
            "observe" => self.observe(src()?),
            "equal" => Ok(json!({"equal": src()?.equal(self.named(step, "other")?)?})),
            "nested_size" => Ok(json!({"size": src()?.size(step.int("dim")?)?})),
            op if op.starts_with("nested_") => self.store(self.create_nested(step)?),
            _ => self.store(self.create_dense(step)?),
        }
    }

    fn store(&mut self, tensor: Tensor) -> Outcome {
        self.tensors.push(tensor);
        self.observe(&self.tensors[self.tensors.len() - 1])
    }

    fn tensor(&self, register: usize) -> Outcome<&Tensor> {
        self.tensors.get(register).ok_or_else(|| Failure::no_register(register))
    }

    /// The register that the argument `name` names.
    fn named(&self, step: Step, name: &str) -> Outcome<&Tensor> {
        self.tensor(step.get(name)?)
    }

    fn sources(&self, step: Step) -> Outcome<Vec<Tensor>> {
        let registers: Vec<usize> = step.get("srcs")?;
        registers.into_iter().map(|register| self.tensor(register).cloned()).collect()
    }
}

/// Fills the storage of a new tensor with `first`, `first + 1` and so on. That is done through
/// another tensor, so that the version stays 0.
fn counted(tensor: Tensor, first: i64) -> Outcome<Tensor> {
    let (storage, dtype): (&Storage, _) = (tensor.storage()?, tensor.dtype());
    let length = (storage.nbytes() / dtype.item_size()) as i64;
    let numbers = Tensor::arange(first, first + length, 1, ScalarType::Long, tensor.device())?;
    Tensor::from_storage(storage.clone(), dtype, 0, [length], None)?.copy_(&numbers)?;
    Ok(tensor)
}
