//! Nested tensors, in what the recorded cases leave out.

use std::sync::{Arc, Mutex};

use aten_native::dispatch::Call;
use aten_native::*;

use crate::{counting, refusal, values};

/// Components of the given lengths and one width, which hold `0, 1, 2, ...`.
fn batch(lengths: &[i64], inner: &[i64]) -> Tensor {
    let layout = NestedLayout::from_lengths(lengths, inner).unwrap();
    Tensor::nested_from_buffer(&counting([layout.numel()]), &layout).unwrap()
}

fn over(buffer: &Tensor, sizes: &[i64], strides: &[i64], offsets: &[i64]) -> Result<Tensor> {
    let layout = NestedLayout::new(1, sizes.into(), strides.into(), offsets.into())?;
    Tensor::nested_from_buffer(buffer, &layout)
}

#[test]
fn a_dimension_is_ragged_even_if_its_first_size_is_zero() -> Result<()> {
    let nested = batch(&[0, 3], &[]);
    assert_eq!(nested.opt_size(1)?, None);
    assert_eq!(refusal(nested.size(1)), ErrorKind::Shape);
    assert_eq!(values(&nested.to_padded(9)?), [9, 9, 9, 0, 1, 2]);
    Ok(())
}

#[test]
fn a_buffers_offset_counts_and_a_short_one_is_refused() -> Result<()> {
    let (buffer, sizes) = (counting([10]).narrow(0, 4, 3)?, Tensor::from_vec(vec![1, 2], [2, 1])?);
    assert_eq!(values(&Tensor::nested_from_sizes(&buffer, &sizes)?.to_padded(0)?), [4, 0, 5, 6]);
    let short = buffer.narrow(0, 0, 2)?;
    assert_eq!(refusal(Tensor::nested_from_sizes(&short, &sizes)), ErrorKind::OutOfRange);
    let scalars = Tensor::zeros([1 << 40, 0], ScalarType::Long, Device::CPU)?;
    assert_eq!(refusal(Tensor::nested_from_sizes(&buffer, &scalars)), ErrorKind::OutOfRange);
    Ok(())
}

#[test]
fn padding_follows_narrow_transpose_and_reordering() -> Result<()> {
    let nested = batch(&[1, 2, 1], &[2]);
    assert_eq!(values(&nested.narrow(0, 1, 2)?.to_padded(-1)?), [2, 3, 4, 5, 6, 7, -1, -1]);
    let columns = nested.narrow(0, 0, 2)?.transpose(1, 2)?;
    assert_eq!(values(&columns.to_padded(-1)?), [0, -1, 1, -1, 2, 4, 3, 5]);
    assert_eq!(
        values(&columns.to_padded_with(-1, PadSide::Left, None)?),
        [-1, 0, -1, 1, 2, 4, 3, 5]
    );
    let reordered = over(&counting([6]), &[1, 2], &[1, 2], &[5, 0])?;
    assert_eq!(values(&reordered.to_padded(-1)?), [5, -1, 0, 2]);
    Ok(())
}

type Program = fn(&Tensor) -> Result<Tensor>;

/// Operators on a nested tensor, with the name that a mode sees last.
const PROGRAMS: &[(&str, Program)] = &[
    ("pack", |x| Tensor::nested_with(&x.unbind(0)?, x.dtype(), x.device())),
    ("pack_", |x| counting([32]).pack_(&x.unbind(0)?)),
    ("nested_view", |x| Tensor::nested_from_sizes(&x.packed_values()?, &x.nested_sizes()?)),
    ("nested_view", |x| x.with_rows(&x.rows()?)),
    ("nested_view", |x| {
        Tensor::nested_from_rows(&x.rows()?, &x.cumulative_offsets(ScalarType::Int)?)
    }),
    ("nested_from_padded", |x| {
        let padded = x.to_padded_with(7, PadSide::Left, None)?;
        Tensor::nested_from_padded(&padded, x.nested_layout()?, PadSide::Left)
    }),
    ("values", |x| x.values()),
    ("rows", |x| x.rows()),
    ("to_padded", |x| x.to_padded(7)),
    ("padding_mask", |x| x.padding_mask(PadSide::Right, None)),
    ("pad_", |x| {
        let out = counting(x.nested_layout()?.padded_sizes());
        out.pad_(x, 7, PadSide::Right).map(|()| out)
    }),
    ("detach", |x| x.detach()),
    ("unsqueeze", |x| x.unsqueeze(1)),
    ("squeeze", |x| x.unsqueeze(1)?.squeeze(1)),
    ("transpose", |x| x.unsqueeze(1)?.transpose(1, -1)),
    ("unflatten", |x| x.unsqueeze(1)?.unflatten(1, [1, 1])),
    ("narrow", |x| x.narrow(0, 0, 0)),
    ("slice", |x| x.slice(-1, None, None, 2)),
    ("chunk", |x| Ok(x.chunk(2, 0)?.remove(0))),
    ("split", |x| Ok(x.split(1, 0)?.remove(0))),
    ("contiguous", |x| x.slice(-1, 1, None, 1)?.contiguous()),
    ("clone", |x| x.deep_clone()),
    ("to", |x| x.to_dtype(ScalarType::Half)),
    ("empty_like", |x| x.empty_like_in(MemoryFormat::Contiguous)),
    ("cat", |x| Tensor::cat(&[x.clone(), x.clone()], 0)),
    ("copy_", |x| x.empty_like().and_then(|out| out.copy_(x).map(|()| out))),
    ("fill_", |x| x.deep_clone().and_then(|out| out.fill_(3).map(|()| out))),
    ("equal", |x| Tensor::from_vec(vec![x.equal(x)?], [])),
];

#[test]
fn every_operator_works_on_odd_batches_and_shows_itself_to_a_mode() -> Result<()> {
    let scalars = Tensor::nested(&counting([3]).unbind(0)?)?;
    let none = Tensor::nested_with(&[], ScalarType::Long, Device::CPU)?;
    let odd = [batch(&[], &[2]), batch(&[0, 0], &[2]), batch(&[2, 1], &[0]), scalars, none];
    for nested in odd.into_iter().chain([batch(&[2, 0, 3], &[2])]) {
        for &(name, program) in PROGRAMS {
            let plain = program(&nested).unwrap_or_else(|error| panic!("{error}: {nested:?}"));
            let last = Arc::new(Mutex::new(""));
            let log = last.clone();
            let watched = {
                let _mode = modes::push(Arc::new(move |call: Call<'_>| {
                    *log.lock().unwrap() = call.name();
                    call.forward()
                }));
                program(&nested)?
            };
            assert_eq!(*last.lock().unwrap(), name);
            assert_eq!((watched.dim(), values(&watched)), (plain.dim(), values(&plain)), "{name}");
        }
    }
    Ok(())
}

#[test]
fn rows_and_offsets_are_views_that_share_the_version() -> Result<()> {
    let qkv = batch(&[1, 2, 1], &[6]);
    let keys = qkv.narrow(0, 1, 2)?.chunk(3, -1)?.remove(1);
    assert_eq!(keys.cumulative_offsets(ScalarType::Long)?.to_vec::<i64>()?, [0, 2, 3]);
    let rows = keys.rows()?;
    assert_eq!((rows.sizes()?, values(&rows)), (&[3, 2][..], vec![8, 9, 14, 15, 20, 21]));
    rows.fill_(-1)?;
    assert_eq!((qkv.version(), values(&keys)), (Some(1), vec![-1; 6]));
    assert_eq!(refusal(keys.transpose(1, 2)?.rows()), ErrorKind::Shape);
    assert_eq!(refusal(keys.cumulative_offsets(ScalarType::Float)), ErrorKind::Dtype);
    Ok(())
}

#[test]
fn one_buffer_collates_batches_of_any_size() -> Result<()> {
    let buffer = Tensor::full([6], 9, ScalarType::Float, Device::CPU)?;
    let nested = buffer.pack_(&[counting([2, 2]).t()?, counting([1, 1])])?;
    assert!(nested.is_alias_of(&buffer) && nested.opt_size(1)?.is_none());
    assert_eq!(refusal(buffer.pack_(&[counting([7])])), ErrorKind::OutOfRange);
    assert_eq!((values(&buffer), buffer.version()), (vec![0, 2, 1, 3, 0, 9], Some(1)));

    // A source in the buffer itself is read first.
    let swapped = buffer.pack_(&[buffer.narrow(0, 2, 2)?, buffer.narrow(0, 0, 2)?])?;
    assert_eq!(values(&swapped), [1, 3, 0, 2]);
    let frame = buffer.view([3, 2])?.t()?;
    frame.pad_(&swapped, -1, PadSide::Left)?;
    assert_eq!(values(&frame), [-1, 1, 3, -1, 0, 2]);
    Ok(())
}

#[test]
fn writes_follow_the_overlap_rules() -> Result<()> {
    let nested = batch(&[3, 3], &[]);
    nested.slice(1, 1, None, 1)?.copy_(&nested.slice(1, None, -1, 1)?)?;
    assert_eq!(values(&nested), [0, 0, 1, 3, 3, 4]);

    let buffer = counting([5]);
    let tangled = over(&buffer, &[2, 3], &[1, 1], &[0, 1])?;
    assert_eq!(refusal(tangled.copy_(&batch(&[2, 3], &[]))), ErrorKind::Overlap);
    assert_eq!(refusal(tangled.write_components::<i64>()), ErrorKind::Overlap);
    assert_eq!(buffer.version(), Some(0));
    tangled.copy_(&tangled)?;
    tangled.fill_(7)?;
    assert_eq!(values(&buffer), [7, 7, 7, 7, 4]);
    Ok(())
}

#[test]
fn guards_by_component_may_interleave_and_share_one_lease() -> Result<()> {
    let buffer = counting([5]);
    let nested = over(&buffer, &[3, 2], &[2, 2], &[0, 1])?;
    let mut guards = nested.write_components::<i64>()?;
    guards.remove(1).iter_mut().for_each(|element| *element = -1);
    assert_eq!(refusal(nested.to_padded(0)), ErrorKind::Busy);
    drop(guards);
    assert_eq!((values(&buffer), buffer.version()), (vec![0, -1, 2, -1, 4], Some(1)));
    assert_eq!(nested.read_components::<i64>()?[0].get([2]), Some(&4));
    Ok(())
}

#[test]
fn the_negative_bit_is_resolved_or_refused() -> Result<()> {
    let negative = over(&counting([4]).neg_view()?, &[1, 2], &[1, 1], &[3, 1])?;
    assert_eq!(values(&negative), [-3, -1, -2]);
    assert_eq!(values(&negative.to_padded(9)?), [-3, 9, -1, -2]);
    assert_eq!(refusal(negative.fill_(0)), ErrorKind::Unsupported);
    assert_eq!(refusal(negative.read_components::<i64>()), ErrorKind::Unsupported);
    Ok(())
}

#[test]
fn a_storage_that_shrank_is_not_read() -> Result<()> {
    let nested = batch(&[2, 3], &[]);
    nested.storage()?.resize(24)?;
    for result in [nested.to_padded(0), nested.deep_clone(), nested.fill_(0).and(Ok(counting([])))]
    {
        assert_eq!(refusal(result), ErrorKind::OutOfRange);
    }
    Ok(())
}

#[test]
fn masks_must_match_the_side_and_be_exact() -> Result<()> {
    let (padded, mask) = (counting([2, 2]), Tensor::from_vec(vec![0i64, 1, 1, 1], [2, 2])?);
    assert_eq!(values(&Tensor::nested_from_mask(&padded, &mask, PadSide::Left)?), [1, 2, 3]);
    assert_eq!(
        Tensor::nested_from_mask(&padded, &mask, PadSide::Right).unwrap_err().to_string(),
        "nested_from_mask: row 0 of the mask has padding that is not on the right; check `side`"
    );
    let additive = mask.to_dtype(ScalarType::Float)?;
    assert_eq!(
        refusal(Tensor::nested_from_mask(&padded, &additive, PadSide::Left)),
        ErrorKind::Dtype
    );
    assert_eq!(refusal(padded.to_padded(0)), ErrorKind::InvalidArgument);
    Ok(())
}

#[test]
fn a_copy_of_a_slice_is_packed_and_reads_only_the_slice() -> Result<()> {
    let parent = Tensor::nested_from_slices(&[vec![1i64; 500], vec![2, 3], vec![4], vec![5; 500]])?;
    let _elsewhere = parent.select(0, 3)?.write::<i64>()?;
    for (first, expected) in [(1, vec![2, 3, 4]), (0, [vec![1; 500], vec![2, 3]].concat())] {
        let slice = parent.narrow(0, first, 2)?;
        let copies = [
            slice.deep_clone()?,
            slice.deep_clone_in(MemoryFormat::Contiguous)?,
            slice.to_dtype(ScalarType::Double)?,
        ];
        copies.iter().for_each(|copy| assert_eq!(values(copy), expected));
        for copy in copies.iter().chain([&slice.empty_like()?]) {
            assert!(copy.is_contiguous());
            assert_eq!(copy.storage()?.nbytes(), expected.len() * 8);
        }
    }
    Ok(())
}

#[test]
fn a_copy_keeps_its_layout_only_if_that_uses_the_whole_storage() -> Result<()> {
    for (offsets, is_kept) in [([3, 0, 6], true), ([0, 2, 4], true), ([0, 0, 4], false)] {
        let layout = NestedLayout::new(1, vec![3; 3], vec![1; 3], offsets.to_vec())?;
        let batch = Tensor::nested_from_buffer(&counting([layout.span().end]), &layout)?;
        let copy = batch.deep_clone()?;
        assert!(copy.equal(&batch)?);
        assert_eq!((copy.nested_layout()? == &layout, copy.is_contiguous()), (is_kept, !is_kept));
    }
    Ok(())
}

#[test]
#[cfg(not(miri))]
fn a_time_major_batch_is_written_however_many_components_it_has() -> Result<()> {
    const COUNT: i64 = 3000;
    let lengths: Vec<_> = (0..COUNT).map(|index| 2 + index % 2).collect();
    let packed = NestedLayout::from_lengths(&lengths, &[])?;
    let src = Tensor::nested_from_buffer(&counting([packed.numel()]), &packed)?;
    // The wide spacing leaves the positions too sparse for a bitmap.
    for (spacing, step, overlaps) in
        [(1, COUNT, false), (1, COUNT - 1, true), (100, COUNT, false), (100, 7, true)]
    {
        let offsets = (0..COUNT).map(|index| index * spacing).collect();
        let layout =
            NestedLayout::new(1, lengths.clone(), vec![step * spacing; COUNT as usize], offsets)?;
        let dst = Tensor::nested_zeros(&layout, ScalarType::Long, Device::CPU)?;
        match overlaps {
            true => assert_eq!(refusal(dst.copy_(&src)), ErrorKind::Overlap),
            false => assert!(dst.copy_(&src).and_then(|()| dst.equal(&src))?),
        }
    }
    Ok(())
}
