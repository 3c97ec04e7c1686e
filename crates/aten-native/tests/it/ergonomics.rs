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
