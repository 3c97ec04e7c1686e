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

#[test]
fn tensors_that_are_each_other_s_gradient_are_freed() -> Result<()> {
    for (length, is_forward) in [(2, false), (2, true), (5, false)] {
        let bytes: std::sync::Arc<[u8]> = [0; 4].into();
        let new = |_| {
            let storage = Storage::from_owner(bytes.clone());
            let mut tensor =
                TensorImpl::dense(storage, ScalarType::Float.into(), Strided::default())?;
            tensor.set_requires_grad(true).map(|()| tensor)
        };
        let mut ring = (0..length).map(new).collect::<Result<Vec<_>>>()?;
        for place in 0..length {
            let next = ring[(place + 1) % length].clone();
            match is_forward {
                true => ring[place].set_fw_grad(0, next, false)?,
                false => ring[place].set_grad(Some(next))?,
            }
        }
        let last = ring[length - 1].grad().or(ring[length - 1].fw_grad(0)).unwrap();
        assert!(last.storage()?.is_alias_of(ring[0].storage()?) && !last.requires_grad());
        drop((ring, last));
        assert_eq!(std::sync::Arc::strong_count(&bytes), 1);
    }
    Ok(())
}
