//! The dense operators. Those that also take a nested tensor serve both suites.

use aten_native::{MemoryFormat, Tensor};

use super::{Registers, counted};
use crate::step::{Failure, Outcome, Step};

/// The op's name in the dense suite.
fn operator<'a>(step: Step<'a>) -> &'a str {
    step.op().trim_start_matches("nested_")
}

pub fn derive(src: &Tensor, step: Step) -> Outcome<Tensor> {
    let (int, ints) = (|name| step.int(name), |name| step.ints(name));
    let optional = |name| step.get::<Option<i64>>(name);
    Ok(match operator(step) {
        "view" => src.view(ints("sizes")?),
        "reshape" => src.reshape(ints("sizes")?),
        "expand" => src.expand(ints("sizes")?),
        "view_dtype" => src.view_dtype(step.get("dtype")?),
        "to" => src.to_dtype(step.get("dtype")?),
        "flatten" => src.flatten(int("start_dim")?, int("end_dim")?),
        "unflatten" => src.unflatten(int("dim")?, ints("sizes")?),
        "transpose" => src.transpose(int("dim0")?, int("dim1")?),
        "permute" => src.permute(ints("dims")?),
        "movedim" => src.movedim(ints("source")?, ints("destination")?),
        "squeeze" => src.squeeze(optional("dim")?),
        "unsqueeze" => src.unsqueeze(int("dim")?),
        "narrow" => src.narrow(int("dim")?, int("start")?, int("length")?),
        "select" => src.select(int("dim")?, int("index")?),
        "slice" => src.slice(int("dim")?, optional("start")?, optional("end")?, int("step")?),
        "unfold" => src.unfold(int("dim")?, int("size")?, int("step")?),
        "diagonal" => src.diagonal(int("offset")?, int("dim0")?, int("dim1")?),
        "as_strided" => src.as_strided(ints("sizes")?, ints("strides")?, optional("offset")?),
        "detach" => src.detach(),
        "contiguous" => src.contiguous_in(step.get::<Option<_>>("format")?.unwrap_or_default()),
        "clone" => src.deep_clone_in(step.get("format")?),
        "empty_like" => src.empty_like_in(step.get("format")?),
        _ => step.unknown()?,
    }?)
}

pub fn pieces(src: &Tensor, step: Step) -> Outcome<Vec<Tensor>> {
    let dim = step.get::<Option<i64>>("dim")?.unwrap_or(0);
    Ok(match operator(step) {
        "split" => src.split(step.int("size")?, dim),
        "split_with_sizes" => src.split_with_sizes(step.ints("sizes")?, dim),
        "chunk" => src.chunk(step.int("chunks")?, dim),
        "unbind" => src.unbind(dim),
        _ => step.unknown()?,
    }?)
}

impl Registers {
    pub(super) fn create_dense(&self, step: Step) -> Outcome<Tensor> {
        let (sizes, dtype) = (|| step.ints("sizes"), || step.get("dtype"));
        match step.op() {
            "new" => {
                let tensor = Tensor::empty_in(sizes()?, dtype()?, self.device, step.get("format")?);
                counted(tensor?, step.int("first")?)
            }
            "new_strided" => {
                let strides = step.ints("strides")?;
                let tensor = Tensor::empty_strided(sizes()?, strides, dtype()?, self.device);
                counted(tensor?, step.int("first")?)
            }
            "cat" => Ok(Tensor::cat(&self.sources(step)?, step.int("dim")?)?),
            "stack" => Ok(Tensor::stack(&self.sources(step)?, step.int("dim")?)?),
            _ => derive(self.named(step, "src")?, step),
        }
    }

    pub(super) fn change(&mut self, register: usize, step: Step) -> Outcome<()> {
        let src = self.named(step, "src").cloned();
        let format = step.get::<Option<MemoryFormat>>("format")?;
        let dst = self.tensors.get_mut(register).ok_or_else(|| Failure::no_register(register))?;
        Ok(match step.op() {
            "copy_" => dst.copy_(&src?),
            "fill_" => dst.fill_(step.int("value")?),
            "resize_" => match format {
                Some(format) => dst.resize_in_(step.ints("sizes")?, format),
                None => dst.resize_(step.ints("sizes")?),
            },
            "resize_as_" => dst.resize_as_(&src?, format),
            "set_" => dst.set_(&src?),
            "set_storage_" => {
                let (offset, strides) =
                    (step.int("offset")?, step.get::<Option<Vec<_>>>("strides")?);
                dst.set_storage_(src?.storage()?, offset, step.ints("sizes")?, strides.as_deref())
            }
            "set_empty_" => dst.set_empty_(),
            "transpose_" => dst.transpose_(step.int("dim0")?, step.int("dim1")?),
            "squeeze_" => dst.squeeze_(step.get::<Option<i64>>("dim")?),
            "unsqueeze_" => dst.unsqueeze_(step.int("dim")?),
            _ => step.unknown()?,
        }?)
    }
}
