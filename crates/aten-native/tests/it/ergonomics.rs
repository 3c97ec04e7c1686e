//! What callers may write. Much of this is a test just by compiling.

use std::sync::Arc;

use aten_native::*;

use crate::{counting, refusal, values};

#[test]
fn lists_are_of_tensors_or_references_behind_any_pointer() -> Result<()> {
    let (a, b) = (counting([1]), counting([2]));
    let owned = vec![a.clone(), b.clone()];
    let (shared, mut borrowed): (Arc<[Tensor]>, _) = (owned.clone().into(), vec![&a, &b]);
    let by_pointer: fn(&[Tensor], i64) -> Result<Tensor> = Tensor::cat;
    for joined in [
        Tensor::cat(&[&a, &b], 0)?,
        Tensor::cat(&owned, 0)?,
        Tensor::cat(&owned[..], 0)?,
        Tensor::cat(&shared, 0)?,
        Tensor::cat(shared.as_ref(), 0)?,
        Tensor::cat(&borrowed.as_mut_slice(), 0)?,
        Tensor::cat(&std::sync::Mutex::new(owned.clone()).lock().unwrap(), 0)?,
        Tensor::hstack(&[&a, &b])?,
        Tensor::nested(&borrowed)?,
        by_pointer(&owned, 0)?,
    ] {
        assert_eq!(values(&joined), [0, 0, 1]);
    }
    assert_eq!(Tensor::nested(&[])?.size(0)?, 0);
    Ok(())
}

#[test]
fn a_bare_literal_is_still_an_i64() -> Result<()> {
    let (size, place) = (1 << 40, 1);
    let huge = Tensor::empty([size, 2], ScalarType::Byte, Device::META)?;
    assert_eq!(huge.i((..3_000_000_000, place))?.shape()?, [3_000_000_000]);
    assert_eq!(Tensor::from_vec(vec![place], [])?.dtype(), ScalarType::Long);
    Ok(())
}

#[test]
fn sizes_and_indices_may_be_unsigned() -> Result<()> {
    let (rows, last) = (2usize, 2u32);
    let x = counting(sizes![rows, 3]);
    assert_eq!(values(&x.i(index![..rows, 1..=last])?), [1, 2, 4, 5]);
    assert_eq!((x.nbytes()?, x.i(index![rows - 1])?.expand([5, 3])?.nbytes()?), (48, 120));
    // It must not wrap to -1, which would mean "the rest" or "the last".
    assert_eq!(refusal(x.view(sizes![usize::MAX])), ErrorKind::Shape);
    assert_eq!(refusal(x.i(index![usize::MAX])), ErrorKind::OutOfRange);
    assert_eq!(refusal(x.shape::<3>()), ErrorKind::Shape);
    Ok(())
}

#[test]
fn a_padded_size_of_minus_one_is_the_longest() -> Result<()> {
    let batch = Tensor::nested(&[counting([1, 2]), counting([2, 2])])?;
    let (padded, mask) = batch.to_padded_and_mask(9, PadSide::Left, Some(&[3, -1, -1]))?;
    assert_eq!(values(&padded), [9, 9, 0, 1, 0, 1, 2, 3, 9, 9, 9, 9]);
    assert_eq!((mask.shape()?, values(&mask)), ([3, 2], vec![0, 1, 1, 1, 0, 0]));
    assert_eq!(batch.padding_mask(PadSide::Right, Some(&[-1, 4]))?.shape()?, [2, 4]);
    assert!(batch.to_padded_with(0, PadSide::Left, Some(&[-2, -1, -1])).is_err());
    Ok(())
}

#[test]
fn functions_take_their_arguments_as_torch_nn_functional_does() -> aten_native::Result<()> {
    use aten_native::functional::{self as F, BagMode};
    let list = |values: &[f32]| Tensor::from_slice(values, [values.len() as i64]);
    let x = list(&[1., 3., 10., 30.])?.view([1, 2, 2])?;
    let [mean, var, weight, bias] =
        [[1., 20.], [4., 100.], [3., 5.], [7., 11.]].map(|it| list(&it).unwrap());
    let is_near = |found: Tensor, wanted: &[f32]| {
        found.ravel()?.allclose_with(&list(wanted)?, 1e-4, 1e-4, false)
    };
    assert!(is_near(
        F::batch_norm(&x, &mean, &var, Some(&weight), Some(&bias))?,
        &[7., 10., 6., 16.]
    )?);
    assert!(is_near(F::instance_norm(&x)?, &[-1., 1., -1., 1.])?);
    assert!(is_near(F::interpolate(&x, 1, "area")?, &[2., 20.])?);
    assert!(is_near(
        F::interpolate_with(&x, None, Some(&[1.5]), "linear", true, false)?,
        &[1., 2., 3., 10., 20., 30.]
    )?);
    assert!(F::interpolate(&x, 3, "bilinear").unwrap_err().to_string().contains("rank 3"));
    assert!(is_near(F::max_pool1d(&x, 2)?, &[3., 30.])?);
    let (ids, offsets) =
        (Tensor::from_vec(vec![1i64, 0, 1], [3])?, Tensor::from_vec(vec![0i64, 1], [2])?);
    assert!(is_near(
        F::embedding_bag(&ids, &x.i(0)?, &offsets, BagMode::Sum)?,
        &[10., 30., 11., 33.]
    )?);
    Ok(())
}
