//! The steps on `TensorGeometry` registers.

use aten_geometry::{MemoryFormat, SymInt, TensorGeometry, layout};
use serde_json::json;

use super::Registers;
use crate::step::{Failure, Outcome, Step, observed};

impl Registers {
    pub(super) fn run_geometry(&mut self, step: Step) -> Outcome {
        let (sizes, strides) = (|| step.ints("sizes"), || step.ints("strides"));
        let created = match step.op() {
            "geometry_default" => TensorGeometry::default(),
            "geometry_from_sizes" => TensorGeometry::from_sizes(&sizes()?)?,
            "geometry_from_parts" => {
                TensorGeometry::new(&sizes()?, &strides()?, step.int("offset")?)?
            }
            "geometry_from_tensor" => self.tensor(step.get("t")?)?.try_into()?,
            "geometry_transpose" => {
                self.geometry(step)?.transpose(step.int("dim0")?, step.int("dim1")?)?
            }
            "geometry_recompute" => {
                let lift = |values: Vec<i64>| values.into_iter().map(SymInt::from).collect();
                let parts = (lift(sizes()?), lift(strides()?), step.int("offset")?.into());
                let geometry = self.geometry(step)?;
                geometry.edit(|sizes, strides, offset| (*sizes, *strides, *offset) = parts)?;
                return observed(snapshot(geometry));
            }
            "geometry_dim_info" => {
                let (geometry, dim) = (self.geometry(step)?, step.int("dim")?);
                return Ok(json!({"size": geometry.size(dim)?, "stride": geometry.stride(dim)?}));
            }
            "geometry_is_contiguous" => {
                let value =
                    layout::is_contiguous(&sizes()?, &strides()?, MemoryFormat::Contiguous)?;
                return Ok(json!({"value": value}));
            }
            _ => step.unknown()?,
        };
        let observation = observed(snapshot(&created));
        self.geometries.push(created);
        observation
    }

    fn geometry(&mut self, step: Step) -> Outcome<&mut TensorGeometry> {
        let register: usize = step.get("g")?;
        self.geometries.get_mut(register).ok_or_else(|| Failure::no_register(register))
    }
}

fn snapshot(geometry: &TensorGeometry) -> Outcome {
    Ok(json!({
        "sizes": geometry.sizes()?,
        "strides": geometry.strides()?,
        "offset": geometry.storage_offset()?,
        "numel": geometry.numel()?,
        "contiguous": geometry.is_contiguous()?,
    }))
}
