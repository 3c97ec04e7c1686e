//! Storages, version counters and dtypes, as the impl suite spells them.

use c10_core::{DataPtr, Device, ScalarType, Storage, TypeMeta, VersionCounter};
use serde_json::Value;

use super::Registers;
use crate::step::{Argument, Outcome, Step};

pub fn pattern(first: usize, length: usize) -> Vec<u8> {
    (first..first + length).map(|number| (number % 251) as u8).collect()
}

/// The name of the C++ enumerator.
pub fn dtype_name(dtype: TypeMeta) -> String {
    dtype.scalar_type().map_or("Undefined".into(), |dtype| format!("{dtype:?}"))
}

impl Argument<'_> for TypeMeta {
    fn read(value: &Value) -> Option<Self> {
        let mut all = ScalarType::ALL.iter().map(|&dtype| dtype.into()).chain([Self::UNDEFINED]);
        all.find(|&dtype| *value == dtype_name(dtype))
    }
}

impl Registers {
    pub(super) fn storage(&self, step: Step) -> Outcome<Storage> {
        let spec: Step = step.get("storage")?;
        if let Some(register) = spec.get("of")? {
            return Ok(self.tensor(register)?.storage()?.clone());
        }
        let (device, nbytes): (Device, _) = (spec.get("device")?, spec.get("nbytes")?);
        let Some(first) = spec.get("first")? else {
            return Ok(Storage::fixed(DataPtr::without_memory(device, nbytes)));
        };
        let data = DataPtr::from_vec(pattern(first, nbytes));
        Ok(match spec.get("resizable")? {
            true => Storage::resizable(data, c10_core::allocator_for(device.device_type())?),
            false => Storage::fixed(data),
        })
    }

    pub(super) fn version(&self, step: Step) -> Outcome<Option<VersionCounter>> {
        let Some(spec) = step.get::<Option<Step>>("version")? else { return Ok(None) };
        Ok(match spec.get("of")? {
            Some(register) => self.tensor(register)?.version_counter().cloned(),
            None => Some(VersionCounter::new(spec.get("value")?)),
        })
    }
}
