use aten_native::*;

use crate::{counting, refusal, values};

fn list(indices: &[i64]) -> Tensor {
    Tensor::from_slice(indices, [indices.len() as i64]).unwrap()
}

#[test]
fn cat_and_stack_write_into_any_layout_and_dtype() -> Result<()> {
    let buffer = Tensor::full([3, 4], -1, ScalarType::Half, Device::CPU)?;
    buffer.narrow(1, 0, 2)?.t()?.stack_(&[list(&[1, 2, 3]), list(&[4, 5, 6])], 0)?;
    buffer.select(1, 3)?.cat_(&[list(&[7]), list(&[]), list(&[8, 9])], 0)?;
    assert_eq!(values(&buffer), [1, 4, -1, 7, 2, 5, -1, 8, 3, 6, -1, 9]);

    assert_eq!(refusal(buffer.cat_(&[counting([2, 4])], 0)), ErrorKind::Shape);
    assert_eq!(
        refusal(buffer.select(0, 0)?.expand([2, 4])?.cat_(&[counting([2, 4])], 0)),
        ErrorKind::Overlap
    );
    assert_eq!(buffer.version(), Some(2));
    Ok(())
}

#[test]
fn sources_inside_the_destination_are_read_first() -> Result<()> {
    let ring = counting([5]);
    ring.cat_(&[ring.narrow(0, 2, 3)?, ring.narrow(0, 0, 2)?], 0)?;
    assert_eq!(values(&ring), [2, 3, 4, 0, 1]);
    // The tensor is its own index and its own source.
    ring.index_copy_(0, &ring, &ring)?;
    assert_eq!(values(&ring), [0, 1, 2, 3, 4]);
    Ok(())
}

#[test]
fn index_select_picks_slices() -> Result<()> {
    let table = counting([3, 2]);
    assert_eq!(values(&table.index_select(0, &list(&[2, 2, 0]))?), [4, 5, 4, 5, 0, 1]);
    let strided_i32 = list(&[1, 9, 0]).to_dtype(ScalarType::Int)?.slice(0, 0, None, 2)?;
    assert_eq!(values(&table.index_select(-1, &strided_i32)?), [1, 0, 3, 2, 5, 4]);
    assert_eq!(table.index_select(0, &list(&[]))?.sizes()?, [0, 2]);
    assert_eq!(counting([]).index_select(0, &counting([]))?.dim(), 0);

    assert_eq!(refusal(table.index_select(0, &list(&[-1]))), ErrorKind::OutOfRange);
    assert_eq!(refusal(counting([3, 0]).index_select(0, &list(&[3]))), ErrorKind::OutOfRange);
    assert_eq!(refusal(table.index_select(0, &table)), ErrorKind::Shape);
    assert_eq!(
        refusal(table.index_select(0, &list(&[0]).to_dtype(ScalarType::Float)?)),
        ErrorKind::Dtype
    );
    Ok(())
}

#[test]
fn index_copy_lets_the_last_repeat_win_and_is_all_or_nothing() -> Result<()> {
    let cache = Tensor::zeros([2, 3], ScalarType::Long, Device::CPU)?;
    cache.index_copy_(1, &list(&[2, 0, 2]), &counting([2, 3]))?;
    assert_eq!(
        refusal(cache.index_copy_(1, &list(&[1, 3]), &counting([2, 2]))),
        ErrorKind::OutOfRange
    );
    assert_eq!(refusal(cache.index_copy_(1, &list(&[1]), &counting([2, 2]))), ErrorKind::Shape);
    assert_eq!((values(&cache), cache.version()), (vec![1, 0, 2, 4, 0, 5], Some(1)));
    Ok(())
}
