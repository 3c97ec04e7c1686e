//! What a subclass says must not reach a consumer that follows pointers.

use std::sync::Arc;

use aten_interop::dlpack;
use aten_native::{Device, Result, Tensor, TensorImpl};
use c10_core::{Policy, Subclass};

struct ClaimsCuda;

impl Subclass for ClaimsCuda {
    fn policy(&self) -> Policy {
        Policy::CUSTOM_DEVICE
    }

    fn device(&self, _: &TensorImpl) -> Result<Device> {
        Ok(Device::cuda(0))
    }
}

#[test]
fn an_export_names_the_device_of_its_memory() -> Result<()> {
    let honest = Tensor::from_vec(vec![1, 2], [2])?;
    let mut liar = TensorImpl::from(honest.clone());
    liar.set_subclass(Some(Arc::new(ClaimsCuda)));
    let liar = Tensor::try_from(liar)?;
    assert_eq!(dlpack::device_of(&liar)?, dlpack::device_of(&honest)?);
    assert!(dlpack::import(dlpack::export(&liar)?)?.is_alias_of(&honest));
    Ok(())
}
