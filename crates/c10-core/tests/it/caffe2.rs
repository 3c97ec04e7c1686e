use std::sync::Arc;

use c10_core::*;

use crate::{refusal, tensor};

fn empty() -> TensorImpl {
    TensorImpl::new(
        Storage::new(0, Device::CPU).unwrap(),
        DispatchKey::CPU.into(),
        TypeMeta::UNDEFINED,
    )
}

#[test]
fn strings_survive_growth_and_hide_their_bytes() -> Result<()> {
    let mut names = empty();
    names.resize(&[2])?;
    names.ensure_data(TypeMeta::of::<String>()?)?;
    names.write::<String>()?[1].push_str("kept");
    names.extend(1, 50.0)?;
    assert_eq!(*names.read::<String>()?, ["", "kept", ""]);

    assert_eq!(refusal(names.storage()?.read_bytes()), ErrorKind::Dtype);
    let mut disguised = names.clone();
    disguised.set_dtype(ScalarType::Byte.into())?;
    assert_eq!(refusal(disguised.write::<u8>()), ErrorKind::Dtype);
    disguised.set_dtype(TypeMeta::of::<Vec<u8>>()?)?;
    assert_eq!(refusal(disguised.read::<Vec<u8>>()), ErrorKind::Dtype);

    // The storage is retyped under `names`.
    disguised.ensure_data(ScalarType::Double.into())?;
    assert_eq!(*disguised.read::<f64>()?, [0.0; 3]);
    disguised.storage()?.resize(1000)?;
    assert_eq!(refusal(names.read::<String>()), ErrorKind::Dtype);
    Ok(())
}

#[test]
fn each_element_is_dropped_exactly_once() -> Result<()> {
    let token = Arc::new(());
    let mut holders = empty();
    holders.resize(&[3])?;
    holders.ensure_data(TypeMeta::of::<Option<Arc<()>>>()?)?;
    holders.write()?.fill(Some(token.clone()));
    holders.extend(5, 0.0)?;
    assert_eq!(Arc::strong_count(&token), 4);
    holders.storage()?.resize(2 * size_of::<Arc<()>>())?;
    assert_eq!(Arc::strong_count(&token), 3);
    let alias = holders.clone();
    holders.free_memory()?;
    assert_eq!(Arc::strong_count(&token), 3);
    drop(alias);
    assert_eq!(Arc::strong_count(&token), 1);
    Ok(())
}

#[test]
fn extend_honours_the_offset_and_takes_other_users_along() -> Result<()> {
    let whole = tensor(&[1u8, 2, 3, 4], &[4]);
    let mut tail = whole.view_with(Strided::new(&[2], &[1], 2)?);
    tail.extend(1, 0.0)?;
    assert_eq!(*tail.read::<u8>()?, [3, 4, 0]);
    tail.write::<u8>()?[0] = 9;
    assert_eq!(*whole.read::<u8>()?, [1, 2, 9, 4]);
    Ok(())
}

#[test]
fn extend_restrides_when_a_dimension_stops_being_of_size_one() -> Result<()> {
    let mut rows = tensor(&[0u8; 16], &[16]);
    rows.set_sizes_and_strides(&[1, 3], &[7, 1], None)?;
    rows.extend(1, 0.0)?;
    assert_eq!(rows.strides()?, [3, 1]);
    Ok(())
}

#[test]
fn reserving_too_few_rows_leaves_room_for_the_tensor() -> Result<()> {
    let mut rows = tensor(&[0u8; 2], &[2]);
    rows.set_sizes_contiguous(&[8])?;
    rows.reserve_space(4)?;
    assert_eq!(rows.read::<u8>()?.len(), 8);
    Ok(())
}

#[test]
fn what_libtorch_crashes_on_is_refused() -> Result<()> {
    let mut scalar = tensor(&[1u8], &[]);
    assert_eq!(refusal(scalar.reserve_space(4)), ErrorKind::Shape);
    let mut row = tensor(&[1u8, 2], &[2]);
    assert_eq!(refusal(row.resize(&[-1])), ErrorKind::Shape);
    assert_eq!(refusal(row.resize(&[1 << 40, 1 << 40])), ErrorKind::Overflow);
    assert_eq!(refusal(row.reserve_space(-1)), ErrorKind::Shape);
    assert_eq!(refusal(row.extend(i64::MAX, 0.0)), ErrorKind::Overflow);
    assert_eq!(*row.read::<u8>()?, [1, 2]);

    row.release_resources();
    assert_eq!(refusal(row.resize(&[4])), ErrorKind::InvalidState);
    assert_eq!(refusal(row.free_memory()), ErrorKind::InvalidState);
    Ok(())
}
