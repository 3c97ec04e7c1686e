use std::fmt::Write;

use aten_nested::{ErrorKind, NestedLayout, NestedTensorImpl, Result, Strided};
use c10_core::{
    Device, DispatchKey, DispatchKeySet, Metadata, ScalarType, Storage, TensorImpl, modes,
};

/// Elements `offset..offset + length` of a storage that holds 0 to 9.
fn buffer(offset: i64, length: i64) -> Result<TensorImpl> {
    let storage = Storage::from_vec((0..10).collect::<Vec<i32>>());
    TensorImpl::dense(storage, ScalarType::Int.into(), Strided::new(&[length], &[1], offset)?)
}

#[test]
fn a_buffers_offset_counts_and_its_length_is_checked() -> Result<()> {
    let nested = NestedTensorImpl::from_sizes(&buffer(3, 5)?, [[2], [3]])?;
    let second = nested.dense_view(nested.nested_layout().component(1)?)?;
    assert_eq!(*second.read::<i32>()?, [5, 6, 7]);

    let layout = NestedLayout::from_lengths(&[2, 4], &[])?;
    let too_far = NestedTensorImpl::view_of(&nested, layout.shifted(5)?);
    for short in [
        NestedTensorImpl::from_buffer(&buffer(3, 5)?, layout.clone()),
        NestedTensorImpl::new_view(&buffer(3, 5)?, layout),
        too_far,
    ] {
        assert_eq!(short.unwrap_err().kind(), ErrorKind::OutOfRange);
    }
    Ok(())
}

#[test]
fn the_buffer_ends_with_the_components() -> Result<()> {
    let nested = NestedTensorImpl::from_sizes(&buffer(0, 10)?, [[1], [2]])?;
    assert_eq!(*nested.buffer()?.read::<i32>()?, [0, 1, 2]);
    assert_eq!(nested.storage_as_tensor()?.sizes()?, [10]);
    let last = NestedTensorImpl::view_of(&nested, nested.nested_layout().narrow(0, 1, 1)?)?;
    assert_eq!(last.buffer().unwrap_err().kind(), ErrorKind::Shape);
    Ok(())
}

#[test]
fn the_subclass_and_not_the_key_makes_a_tensor_nested() -> Result<()> {
    let keys = DispatchKey::NestedTensorCPU.into();
    let pretender = TensorImpl::new(Storage::new(8, Device::CPU)?, keys, ScalarType::Int.into());
    assert!(pretender.is_nested() && NestedTensorImpl::try_from(pretender).is_err());

    let nested = TensorImpl::from(NestedTensorImpl::from_sizes(&buffer(0, 10)?, [[1], [2]])?);
    assert_eq!((nested.dim(), nested.numel()?, nested.size(0)?), (2, 3, 2));
    assert!(
        nested.sizes().is_err() && nested.sym_strides().is_err() && nested.read::<i32>().is_err()
    );
    assert_eq!(NestedTensorImpl::try_from(nested)?.opt_size(1)?, None);
    Ok(())
}

#[test]
fn keys_from_a_buffer_to_nested_and_back() -> Result<()> {
    let mut table = String::new();
    let mut row = |name: &str, tensor: &TensorImpl| {
        writeln!(table, "{name:<34}| {}", tensor.keys()).unwrap();
    };
    let layout = NestedLayout::from_lengths(&[4, 6], &[])?;
    let normal = buffer(0, 10)?;
    for (mode, is_inference) in [("", false), ("inference: ", true)] {
        let _mode = modes::inference(is_inference);
        let own = buffer(0, 10)?;
        let nested = NestedTensorImpl::from_buffer(&normal, layout.clone())?;
        row(&format!("{mode}new buffer"), &own);
        row(&format!("{mode}nested"), &nested);
        row(&format!("{mode}detached"), &nested.shallow_copy_and_detach(None, Metadata::Mutable)?);
        row(&format!("{mode}back to buffer"), &nested.buffer()?);
        let view = NestedTensorImpl::new_view(&normal, layout.clone())?;
        row(&format!("{mode}view of a normal one"), &view);
    }

    let keys = DispatchKeySet::of(&[
        DispatchKey::NestedTensorCPU,
        DispatchKey::ADInplaceOrView,
        DispatchKey::AutogradNestedTensor,
    ]);
    let base = TensorImpl::new_view(normal.storage()?.clone(), keys, normal.dtype());
    let nested = NestedTensorImpl::view_of(&base, layout)?;
    row("only the nested autograd key", &nested);
    row("back to buffer", &nested.buffer()?);
    insta::assert_snapshot!(table);
    Ok(())
}
