//! The factory is the whole process's, so this test has a process of its own.

use std::any::Any;
use std::sync::Arc;

use c10_core::*;

#[test]
fn an_installed_factory_makes_the_state() -> Result<()> {
    struct Engine;
    impl AutogradMeta for Engine {
        fn requires_grad(&self) -> bool {
            true
        }
        fn set_requires_grad(&self, _: &TensorImpl, _: bool) -> Result<()> {
            Ok(())
        }
        fn grad(&self) -> Option<TensorImpl> {
            None
        }
        fn set_grad(&self, _: &TensorImpl, _: Option<TensorImpl>) -> Result<()> {
            Ok(())
        }
        fn fw_grad(&self, _: &TensorImpl, _: u64) -> Option<TensorImpl> {
            None
        }
        fn set_fw_grad(&self, _: &TensorImpl, _: u64, _: TensorImpl, _: bool) -> Result<()> {
            Ok(())
        }
    }
    impl AutogradMetaFactory for Engine {
        fn make(&self) -> Arc<dyn AutogradMeta> {
            Arc::new(Engine)
        }
    }

    let mut leaf = TensorImpl::new(
        Storage::new(0, Device::CPU)?,
        DispatchKey::CPU.into(),
        ScalarType::Float.into(),
    );
    assert!(set_autograd_meta_factory(Some(&Engine)).is_none());
    leaf.set_requires_grad(true)?;
    assert!(set_autograd_meta_factory(None).is_some());
    assert!((leaf.autograd_meta().unwrap().as_ref() as &dyn Any).is::<Engine>());

    let mut view = leaf.view_with(Strided::default());
    assert!(!view.requires_grad());
    view.set_autograd_meta(Some(Arc::new(Engine)));
    assert!(view.requires_grad());
    view.set_autograd_meta(None);
    assert!(!view.requires_grad() && leaf.requires_grad());
    Ok(())
}
