//! Making nested tensors, and taking them apart.

use aten_native::{Device, ErrorKind, NestedLayout, Result, ScalarType, Tensor};

use super::copies::is_small_tensor;
use super::factories::keep_zeros;
use super::join::promoted;
use crate::input::Input;
use crate::shape::{Piece, is_small, numel, samples, spliced};
use crate::world::{World, can_cast, overlaps_itself, positions_of};

/// The sizes of a few components, which mostly differ in their first only.
pub fn ragged_sizes(input: &mut Input) -> Vec<Vec<i64>> {
    let (mut sizes, is_rough) = (input.sizes(), input.one_in(4));
    let next = |_| {
        let count = if is_rough { 3 } else { 1 };
        sizes.iter_mut().take(count).for_each(|size| *size = input.up_to(4));
        sizes.clone()
    };
    (0..4).map(next).collect::<Vec<_>>().split_off(input.pick(&[1, 2, 0, 3, 1, 4]))
}

fn layout_of(pieces: &[Piece]) -> Result<NestedLayout> {
    NestedLayout::new(
        pieces.first().map_or(0, |piece| piece.sizes.len()),
        pieces.iter().flat_map(|piece| piece.sizes.clone()).collect(),
        pieces.iter().flat_map(|piece| piece.strides.clone()).collect(),
        pieces.iter().map(|piece| piece.offset).collect(),
    )
}

/// Components in any order and with any strides, which may have gaps between them or overlap.
fn scatter(input: &mut Input, sizes: &[Vec<i64>]) -> Vec<Piece> {
    let mut pieces: Vec<_> =
        sizes.iter().map(|sizes| Piece::new(sizes, &input.strides(sizes), 0)).collect();
    let mut end = 0i64;
    for nth in input.order(pieces.len()) {
        let piece = &mut pieces[nth];
        let offset = end.saturating_add(input.pick(&[0, 0, 0, 0, 2, -1])).max(0);
        piece.offset = input.or_extreme(offset);
        if piece.is_valid() {
            end = end.max(piece.bytes_needed(1).try_into().unwrap_or(0));
        }
    }
    pieces
}

/// A contiguous list, on new noise or in a storage that others use.
fn buffer(world: &mut World, input: &mut Input, length: i64, dtype: ScalarType) -> Tensor {
    let tensor = world.fitting(input, &[length], dtype);
    tensor.as_strided(tensor.sizes().unwrap(), [1], None).unwrap_or(tensor)
}

/// A nested tensor with components of these sizes, or with none if there can be no such tensor.
pub fn scattered(
    world: &mut World,
    input: &mut Input,
    sizes: &[Vec<i64>],
    dtype: ScalarType,
) -> Tensor {
    let none = || layout_of(&[]).unwrap();
    let layout = if input.one_in(3) {
        NestedLayout::from_sizes(sizes)
    } else {
        layout_of(&scatter(input, sizes))
    };
    let layout = layout.unwrap_or_else(|_| none());
    Tensor::nested_from_buffer(&buffer(world, input, layout.span().end, dtype), &layout)
        .unwrap_or_else(|_| {
            Tensor::nested_from_buffer(&empty_list(world, input, dtype), &none()).unwrap()
        })
}

fn empty_list(world: &mut World, input: &mut Input, dtype: ScalarType) -> Tensor {
    Tensor::from_storage(world.noise(input, 0), dtype, 0, [0], None).unwrap()
}

/// One of the program's nested tensors, or a new one.
pub fn batch(world: &mut World, input: &mut Input) -> Tensor {
    Some(world.any(input)).filter(Tensor::is_nested).unwrap_or_else(|| {
        let (sizes, dtype) = (ragged_sizes(input), input.dtype());
        scattered(world, input, &sizes, dtype)
    })
}

pub fn pack(world: &mut World, input: &mut Input) {
    let (wanted, dtype) = (ragged_sizes(input), input.dtype());
    let component = |sizes: &Vec<i64>| match input.below(12) {
        11 => world.dense(input),
        9 | 10 => {
            let dtype = input.dtype();
            world.fitting(input, sizes, dtype)
        }
        _ => world.fitting(input, sizes, dtype),
    };
    let tensors: Vec<_> = wanted.iter().map(component).collect();
    let values: Vec<_> = tensors.iter().map(|tensor| world.values(tensor)).collect();
    let sizes: Vec<_> = values.iter().flat_map(|values| values.sizes()).collect();
    let elements = || values.iter().flat_map(|values| values.all_as(dtype)).collect::<Vec<_>>();
    let can_pack = sizes.iter().all(|each| each.len() == sizes[0].len() && each.len() < 64)
        && tensors.iter().all(|tensor| can_cast(tensor.dtype(), dtype));
    let arguments: Vec<_> = tensors.iter().map(Tensor::as_impl).collect();
    let total = sizes.iter().map(|sizes| numel(sizes)).sum::<i128>();

    if input.one_in(2) || !is_small(total) {
        let (result, excuses) =
            (Tensor::nested_with(&tensors, dtype, Device::CPU), world.excuses(None, &tensors));
        if let Some(got) = world.judge(("nested", &(arguments, dtype)), result, can_pack, &excuses)
        {
            assert!(got.is_contiguous());
            world.keep_new(got, &sizes, &elements());
        }
        return;
    }
    let (dst, fits) = if input.one_in(2) {
        let dst = scattered(world, input, &wanted, dtype);
        let fits = world.values(&dst).sizes() == sizes && !overlaps_itself(&dst);
        (dst, fits)
    } else {
        let length = input.pick(&[0, 3, 0, -1]) + total as i64;
        let dst = buffer(world, input, length, dtype);
        let fits = dst.is_contiguous() && i128::from(dst.numel().unwrap()) >= total;
        (dst, fits)
    };
    let excuses = world.excuses(Some(&dst), &tensors);
    let call = ("pack_", &(dst.as_impl(), arguments) as _);
    if let Some(got) = world.judge(call, dst.pack_(&tensors), can_pack && fits, &excuses) {
        assert_eq!(positions_of(&got), positions_of(&dst)[..total as usize]);
        world.store_all(&got, elements());
        world.keep(got);
    }
}

pub fn over_buffer(world: &mut World, input: &mut Input) {
    let (sizes, base) = (ragged_sizes(input), world.dense(input));
    let mut pieces = scatter(input, &sizes);
    let is_valid = pieces.iter().all(|piece| piece.is_valid() && piece.sizes.len() < 64);
    let Some(layout) = world.judge(("layout", &pieces), layout_of(&pieces), is_valid, &[]) else {
        return;
    };
    if input.one_in(4) {
        let result = Tensor::nested_zeros(&layout, base.dtype(), Device::CPU);
        let zeros = world.judge(("nested_zeros", &layout), result, true, &[]);
        return zeros.into_iter().for_each(|zeros| keep_zeros(world, zeros));
    }
    let needed = pieces.iter().map(|piece| piece.bytes_needed(1)).max().unwrap_or(0);
    let base =
        if input.one_in(3) { base } else { buffer(world, input, needed as i64, base.dtype()) };
    let is_valid =
        base.dim() == 1 && base.is_contiguous() && needed <= base.numel().unwrap().into();
    let (result, excuses) =
        (Tensor::nested_from_buffer(&base, &layout), world.excuses(None, [&base]));
    if let Some(got) =
        world.judge(("nested_from_buffer", &(base.as_impl(), &layout)), result, is_valid, &excuses)
    {
        pieces.iter_mut().for_each(|piece| piece.offset += base.storage_offset().unwrap());
        assert!(got.is_alias_of(&base) && Piece::all_of(&got) == pieces);
        world.keep(got);
    }
}

/// Checks that the components of `nested` are the rows of `rows`, one after another.
fn check_rows(nested: &Tensor, rows: &Tensor) {
    let (whole, mut before) = (Piece::of(rows), 0);
    for piece in Piece::all_of(nested) {
        let skipped = piece.sizes.len().min(1);
        assert_eq!(piece.sizes[skipped..], whole.sizes[1..]);
        for index in samples(&piece.sizes) {
            let row = before + index.first().unwrap_or(&0);
            assert_eq!(
                piece.position(&index),
                whole.position(&spliced(&index, 0, skipped, &[row]))
            );
        }
        before += piece.sizes.first().unwrap_or(&1);
    }
    assert!(rows.is_alias_of(nested) && before == whole.sizes[0]);
}

pub fn over_rows(world: &mut World, input: &mut Input) {
    let rows = world.dense(input);
    let total = rows.size(0).unwrap_or(-1);
    let mut offsets: Vec<_> = (0..input.below(4)).map(|_| input.up_to(total)).collect();
    offsets.sort_unstable();
    let offsets = [vec![input.or_extreme(0)], offsets, vec![input.or_extreme(total)]].concat();
    let is_valid = offsets.is_sorted() && (offsets[0], offsets[offsets.len() - 1]) == (0, total);
    let given = world.integers(input, &offsets, &[offsets.len() as i64]);
    let (result, excuses) = (Tensor::nested_from_rows(&rows, &given), world.excuses(None, [&rows]));
    let call = ("nested_from_rows", &(rows.as_impl(), &offsets) as _);
    if let Some(got) = world.judge(call, result, is_valid && rows.dim() < 64, &excuses) {
        assert_eq!(
            got.cumulative_offsets(ScalarType::Long).unwrap().to_vec::<i64>().unwrap(),
            offsets
        );
        check_rows(&got, &rows);
        world.keep(got);
    }
}

pub fn flatten(world: &mut World, input: &mut Input) {
    let batch = batch(world, input);
    let excuses = world.excuses(None, [&batch]);
    if input.one_in(2) {
        if let Some(rows) =
            world.judge(("rows", batch.as_impl()), batch.rows(), true, &[ErrorKind::Shape])
        {
            check_rows(&batch, &rows);
            batch.with_rows(&rows).iter().for_each(|again| check_rows(again, &rows));
            world.keep(rows);
        }
    } else if let Some(got) =
        world.judge(("packed_values", batch.as_impl()), batch.packed_values(), true, &excuses)
    {
        match batch.is_contiguous() {
            true => assert!(got.is_alias_of(&batch) && positions_of(&got) == positions_of(&batch)),
            false => {
                world.keep_new(got, &[vec![batch.numel().unwrap()]], &world.values(&batch).all())
            }
        }
    }
}

pub fn cat(world: &mut World, input: &mut Input) {
    let batches = [batch(world, input), batch(world, input)];
    let values = batches.each_ref().map(|batch| world.values(batch));
    let sizes: Vec<_> = values.iter().flat_map(|values| values.sizes()).collect();
    let dtype = promoted(&batches);
    // Without components, a batch's rank and dtype may or may not count.
    let is_vague = values.iter().any(|values| values.pieces.is_empty());
    let is_valid = is_vague || (dtype.is_some() && batches[0].dim() == batches[1].dim());
    let mut excuses = world.excuses(None, &batches);
    excuses.extend([ErrorKind::Shape, ErrorKind::Dtype].iter().filter(|_| is_vague));
    if !batches.iter().all(is_small_tensor) || sizes.len() > 64 {
        return;
    }
    let call = ("nested cat", &batches.each_ref().map(Tensor::as_impl) as _);
    if let Some(got) = world.judge(call, Tensor::cat(&batches, 0), is_valid, &excuses) {
        let elements: Vec<_> =
            values.iter().flat_map(|values| values.all_as(got.dtype())).collect();
        world.keep_new(got, &sizes, &elements);
    }
}
