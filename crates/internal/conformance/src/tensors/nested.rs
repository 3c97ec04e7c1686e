//! The operators that only nested tensors have.

use aten_native::{NestedLayout, PadSide, Tensor, ops};

use super::{Registers, counted, dense};
use crate::matrices::nested_layout;
use crate::step::{Outcome, Step};

impl Registers {
    pub(super) fn create_nested(&self, step: Step) -> Outcome<Tensor> {
        let src = || self.named(step, "src");
        let packed =
            || -> Outcome<_> { Ok(NestedLayout::from_sizes(step.get::<Vec<Vec<i64>>>("sizes")?)?) };
        Ok(match step.op() {
            "nested_new" => {
                let zeros = Tensor::nested_zeros(&packed()?, step.get("dtype")?, self.device)?;
                counted(zeros, step.int("first")?)?
            }
            "nested_from_list" => {
                Tensor::nested_with(&self.sources(step)?, step.get("dtype")?, self.device)?
            }
            "nested_from_buffer" => Tensor::nested_from_buffer(src()?, &nested_layout(step)?)?,
            "nested_from_padded" => Tensor::nested_from_padded(src()?, &packed()?, PadSide::Right)?,
            "nested_from_mask" => {
                let rows: Vec<Vec<i64>> = step.get("mask")?;
                let mask = Tensor::from_vec(
                    rows.concat(),
                    [rows.len(), rows.first().map_or(0, Vec::len)].map(|size| size as i64),
                )?;
                Tensor::nested_from_mask(src()?, &mask.to_device(self.device)?, PadSide::Right)?
            }
            "nested_values" => src()?.values()?,
            "nested_to_padded" => {
                let sizes: Option<Vec<i64>> = step.get("output_size")?;
                let (src, padding, sizes) = (src()?, step.int("padding")?, sizes.as_deref());
                match sizes.is_some_and(|it| it.contains(&-1)) {
                    // The method gives -1 a meaning of its own, and the operator has PyTorch's.
                    true => ops::TO_PADDED
                        .call((src.as_impl(), padding.into(), false, sizes))?
                        .try_into()?,
                    false => src.to_padded_with(padding, PadSide::Right, sizes)?,
                }
            }
            _ => dense::derive(src()?, step)?,
        })
    }
}
