use c10_core::*;

use crate::{refusal, tensor};

#[test]
fn aliases_share_autograd_state_and_views_start_without() -> Result<()> {
    let mut leaf = tensor(&[1f32, 2.], &[2]);
    leaf.set_requires_grad(true)?;
    let mut alias = leaf.clone();
    alias.set_grad(Some(tensor(&[3f32, 4.], &[2])))?;
    assert_eq!(*leaf.grad().unwrap().read::<f32>()?, [3., 4.]);
    assert!(leaf.view_with(Strided::default()).autograd_meta().is_none());
    assert!(leaf.shallow_copy_and_detach(None, Metadata::Mutable)?.autograd_meta().is_none());

    assert_eq!(refusal(alias.set_grad(Some(leaf.clone()))), ErrorKind::InvalidArgument);
    assert_eq!(refusal(alias.set_grad(Some(tensor(&[0f32], &[1])))), ErrorKind::Shape);
    leaf.release_resources();
    assert!(!leaf.has_storage() && !leaf.requires_grad() && alias.requires_grad());
    Ok(())
}

#[test]
fn forward_gradients_are_kept_by_level() -> Result<()> {
    let mut primal = tensor(&[0f32], &[1]);
    primal.set_fw_grad(2, tensor(&[5f32], &[1]), false)?;
    assert!(primal.fw_grad(0).is_none());
    assert_eq!(
        refusal(primal.set_fw_grad(2, tensor(&[6f32], &[1]), false)),
        ErrorKind::InvalidState
    );
    primal.set_fw_grad(2, tensor(&[7f32], &[1]), true)?;
    assert_eq!(*primal.fw_grad(2).unwrap().read::<f32>()?, [7.]);
    Ok(())
}
