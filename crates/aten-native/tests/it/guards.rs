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

#[test]
fn threads_write_interleaved_views_through_guards_and_operators() -> Result<()> {
    let x = Tensor::zeros([64, 12, 8], ScalarType::Long, Device::CPU)?;
    let all_hold = std::sync::Barrier::new(12);
    std::thread::scope(|scope| {
        for (number, piece) in (0..).zip(x.unbind(1).unwrap()) {
            let all_hold = &all_hold;
            scope.spawn(move || {
                let guard = (number % 4 != 0).then(|| piece.write_strided::<i64>());
                all_hold.wait();
                match guard {
                    Some(guard) => guard.unwrap().iter_mut().for_each(|it| *it = number),
                    None => piece.add_(number).unwrap(),
                }
            });
        }
    });
    assert!(x.equal(&counting([12, 1]).expand([64, 12, 8])?)?);
    Ok(())
}

#[test]
fn a_cache_is_appended_to_and_attended_over_beside_guards() -> Result<()> {
    let cache = Tensor::ones([2, 8, 4], ScalarType::Float, Device::CPU)?;
    let (past, next) = (cache.i((.., ..3))?, cache.i((.., 3))?);
    let reader = past.read_strided::<f32>()?;
    next.fill_(2)?;
    assert_eq!(refusal(cache.i((.., 2))?.fill_(2)), ErrorKind::Busy);
    drop(reader);

    let _writer = next.write_strided::<f32>()?;
    assert_eq!(values(&past.matmul(&past.mt()?)?), [4; 18]);
    assert_eq!(values(&functional::scaled_dot_product_attention(&past, &past, &past)?), [1; 24]);
    assert_eq!(values(&past.sum(..)?), [24]);
    assert_eq!(refusal(cache.i((.., ..4))?.matmul(&past.mt()?)), ErrorKind::Busy);
    // A slice has the whole of its range.
    assert_eq!(refusal(cache.i(0)?.read::<f32>()), ErrorKind::Busy);
    Ok(())
}

#[test]
fn thousands_of_guards_on_columns_conflict_only_with_their_own() -> Result<()> {
    let x = counting([3, 20_000]);
    let column = |index: i64| x.i((.., index));
    let even = (0..10_000).map(|it| column(2 * it)?.write_strided::<i64>());
    let mut even = even.collect::<Result<Vec<_>>>()?;
    x.slice(1, 1, None, 2)?.fill_(-1)?;
    x.i((1, 19_999))?.write::<i64>()?[0] = -2;
    for taken in [column(19_998)?, x.i((2, 5000))?, x.i((.., 77..79))?, x.i(1)?] {
        assert_eq!(refusal(taken.read_strided::<i64>()), ErrorKind::Busy);
    }
    even.pop();
    assert_eq!(values(&x.i((.., 19_998..))?), [19_998, -1, 39_998, -2, 59_998, -1]);
    Ok(())
}

#[test]
fn halves_of_a_ragged_batch_do_not_conflict() -> Result<()> {
    let batch = Tensor::nested(&[counting([2, 4]), counting([1, 4])])?;
    let half = |start| batch.narrow(2, start, 2)?.transpose(1, 2);
    let _left = half(0)?.write_components::<i64>()?;
    half(2)?.fill_(7)?;
    assert_eq!(values(&half(2)?), [7; 6]);
    assert_eq!(refusal(half(1)?.read_components::<i64>()), ErrorKind::Busy);
    Ok(())
}

#[test]
fn the_parts_of_a_guard_are_transposed_and_copied_into() -> Result<()> {
    let (x, source) = (Tensor::zeros([2, 2, 3], ScalarType::Float, Device::CPU)?, counting([3, 2]));
    let [first, mut second] = x.write_strided::<f32>()?.unbind(1)?.try_into().unwrap();
    let mut first = first.transpose(0, 1)?;
    first.copy_(&source)?;
    assert_eq!(refusal(first.copy_(&x.i((.., 1))?.t()?)), ErrorKind::Busy);
    assert_eq!(refusal(second.copy_(&source)), ErrorKind::Shape);
    second.copy_from(&source.i((.., 1..))?.read_strided::<i64>()?.permute([1, 0])?)?;
    drop((first, second));
    assert_eq!(values(&x), [0, 2, 4, 1, 3, 5, 1, 3, 5, 1, 3, 5]);
    Ok(())
}
