use aten_native::*;

use crate::{counting, refusal, values};

#[test]
fn a_guard_blocks_only_the_range_that_it_holds() -> Result<()> {
    let rows = counting([3, 2]);
    let mut middle = rows.select(0, 1)?.write::<i64>()?;
    rows.select(0, 2)?.copy_(&rows.select(0, 0)?)?;
    assert_eq!(refusal(rows.to_vec::<i64>()), ErrorKind::Busy);
    assert_eq!(refusal(rows.clone().resize_([9])), ErrorKind::Busy);
    middle.fill(9);
    std::thread::spawn(move || drop(middle)).join().unwrap();
    assert_eq!((values(&rows), rows.version()), (vec![0, 1, 9, 9, 0, 1], Some(2)));
    Ok(())
}

#[test]
fn a_guard_keeps_its_storage_alive() -> Result<()> {
    let guard = counting([3]).read::<i64>()?;
    assert_eq!(*guard, [0, 1, 2]);
    Ok(())
}

#[test]
fn strided_guards_give_elements_and_never_the_gaps() -> Result<()> {
    let base = counting([2, 3, 4]);
    let window = base.narrow(2, 1, 2)?.transpose(0, 1)?;
    assert_eq!(refusal(window.read::<i64>()), ErrorKind::Shape);
    let guard = window.read_strided::<i64>()?;
    assert_eq!(guard.iter().copied().collect::<Vec<_>>(), values(&window));
    assert_eq!(guard.rows()?.collect::<Vec<_>>().concat(), values(&window));
    assert_eq!(
        [guard.get([2, 1, 1]), guard.get([3, 0, 0]), guard.get([0, 0, -1]), guard.get([0])],
        [Some(&22), None, None, None]
    );
    assert_eq!(
        (guard.as_slice(), base.read_strided::<i64>()?.as_slice().map(<[_]>::len)),
        (None, Some(24))
    );
    assert_eq!(refusal(base.transpose(1, 2)?.read_strided::<i64>()?.rows()), ErrorKind::Shape);

    assert_eq!(counting([]).read_strided::<i64>()?.rows()?.collect::<Vec<_>>(), [[0]]);
    assert_eq!(counting([3, 0]).write_strided::<i64>()?.rows_mut()?.len(), 0);
    Ok(())
}

#[test]
fn the_parts_of_a_write_guard_go_to_different_threads() -> Result<()> {
    let heads = Tensor::zeros([2, 4, 2], ScalarType::Long, Device::CPU)?;
    let mut halves = heads.write_strided::<i64>()?.chunk(2, 1)?;
    let mut parts = halves.pop().unwrap().split_with_sizes([1, 0, 1], 1)?;
    std::thread::scope(|scope| {
        for (number, part) in (1..).zip(parts.iter_mut().chain(&mut halves)) {
            scope.spawn(move || part.rows_mut().unwrap().for_each(|row| row.fill(number)));
        }
    });
    *halves[0].get_mut([1, 1, 1]).unwrap() = 9;
    drop(halves);
    assert_eq!(refusal(heads.to_vec::<i64>()), ErrorKind::Busy);
    drop(parts);
    assert_eq!(values(&heads), [4, 4, 4, 4, 1, 1, 3, 3, 4, 4, 4, 9, 1, 1, 3, 3]);
    Ok(())
}

#[test]
fn bool_bytes_are_checked_by_guards_and_tolerated_by_operators() -> Result<()> {
    let flags = Tensor::from_vec(vec![1u8, 2, 0], [3])?.view_dtype(ScalarType::Bool)?;
    assert_eq!(refusal(flags.read_strided::<bool>()), ErrorKind::Dtype);
    assert_eq!(flags.slice(0, 0, None, 2)?.read_strided::<bool>()?.iter().count(), 2);
    assert_eq!(flags.to_vec::<bool>()?, [true, true, false]);
    assert!(flags.select(0, 1)?.item::<bool>()? && flags.select(0, 1)?.is_scalar_tensor_true()?);
    Ok(())
}

#[test]
fn the_parts_of_a_read_guard_are_the_views_and_keep_its_lease() -> Result<()> {
    let base = counting([2, 5]);
    let guard = || base.read_strided::<i64>();
    for (parts, views) in [
        (guard()?.unbind(1)?, base.unbind(1)?),
        (guard()?.split(2, 1)?, base.split(2, 1)?),
        (guard()?.chunk(2, -1)?, base.chunk(2, -1)?),
        (guard()?.split_with_sizes([0, 2], 0)?, base.split_with_sizes([0, 2], 0)?),
    ] {
        let parts = parts.iter().map(|part| part.iter().copied().collect::<Vec<_>>());
        assert_eq!(parts.collect::<Vec<_>>(), views.iter().map(values).collect::<Vec<_>>());
    }
    assert!(guard()?.split(0, 1).is_err());
    let last = guard()?.unbind(0)?.pop();
    assert_eq!(refusal(base.fill_(0)), ErrorKind::Busy);
    drop(last);
    base.fill_(0)
}

#[test]
fn a_write_guard_splits_into_panels() -> Result<()> {
    let base = counting([2, 3]);
    for (number, mut panel) in (1..).zip(base.write_strided::<i64>()?.split(2, 1)?) {
        panel.iter_mut().for_each(|element| *element = number);
    }
    assert_eq!(values(&base), [1, 1, 2, 1, 1, 2]);
    Ok(())
}

#[test]
fn aligned_copies_only_what_a_guard_would_refuse() -> Result<()> {
    static BYTES: [u8; 12] = [1; 12];
    for start in 0..4 {
        let storage = Storage::from_owner(&BYTES[start..]);
        let dense = Tensor::from_storage(storage, ScalarType::Int, 0, [2], None)?;
        let nested = Tensor::nested_from_buffer(&dense, &NestedLayout::from_lengths(&[2], &[])?)?;
        let is_readable = dense.read::<i32>().is_ok();
        assert_eq!(dense.aligned()?.is_alias_of(&dense), is_readable);
        assert_eq!(nested.aligned()?.is_alias_of(&dense), is_readable);
        assert_eq!(*dense.aligned()?.read::<i32>()?, [0x0101_0101; 2]);
        assert_eq!(*nested.aligned()?.rows()?.read::<i32>()?, [0x0101_0101; 2]);
    }
    Ok(())
}
