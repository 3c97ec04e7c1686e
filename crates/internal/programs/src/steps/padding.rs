//! Padding nested tensors, and taking the padding off.

use aten_native::{NestedLayout, PadSide, Scalar, ScalarType, Tensor};

use super::copies::is_small_tensor;
use super::factories::element;
use super::nested::{batch, ragged_sizes};
use crate::input::Input;
use crate::shape::{Piece, are_valid, is_small, numel, tabulate};
use crate::world::{Bits, World, can_cast, cast, overlaps_itself};

/// Sizes that mostly hold `least`.
fn enlarged(input: &mut Input, least: &[i64]) -> Vec<i64> {
    let slack = |&size: &i64| {
        let size = size.saturating_add(input.pick(&[0, 0, 0, 0, 0, 1, 2, -1]));
        input.or_extreme(size)
    };
    least.iter().take(4).map(slack).chain(least.iter().copied().skip(4)).collect()
}

/// `sizes`, with the `least` in the place of each -1.
fn meant(sizes: &[i64], least: &[i64]) -> Vec<i64> {
    let size =
        |(dim, &size): (usize, &i64)| least.get(dim).filter(|_| size == -1).map_or(size, |it| *it);
    sizes.iter().enumerate().map(size).collect()
}

fn holds(sizes: &[i64], least: &[i64]) -> bool {
    are_valid(sizes) && sizes.len() == least.len() && sizes.iter().zip(least).all(|(a, b)| a >= b)
}

/// How much padding comes before a component of `sizes`, in each dimension of `padded` but 0.
fn margins<'a>(
    padded: &'a [i64],
    sizes: &'a [i64],
    side: PadSide,
) -> impl Iterator<Item = i64> + 'a {
    padded[1..]
        .iter()
        .zip(sizes)
        .map(move |(room, size)| if side == PadSide::Left { room - size } else { 0 })
}

/// For each index of `padded`, the component and the index in it, or nothing where there is
/// padding.
fn origins(pieces: &[Piece], padded: &[i64], side: PadSide) -> Vec<Option<(usize, Vec<i64>)>> {
    tabulate(padded, |at| {
        let sizes = &pieces.get(at[0] as usize)?.sizes;
        let index: Vec<_> = at[1..]
            .iter()
            .zip(margins(padded, sizes, side))
            .map(|(at, margin)| at - margin)
            .collect();
        index
            .iter()
            .zip(sizes)
            .all(|(at, &size)| (0..size).contains(at))
            .then_some((at[0] as usize, index))
    })
}

pub fn pad(world: &mut World, input: &mut Input) {
    let (batch, padding, side) = (batch(world, input), input.scalar(), input.side());
    let least = batch.nested_layout().unwrap().padded_sizes().to_vec();
    let (values, sizes) = (world.values(&batch), enlarged(input, &least));
    let elements = |sizes: &[i64], dtype| {
        let origins = origins(&values.pieces, sizes, side);
        let taken = origins.iter().flatten().map(|(nth, index)| values.at(*nth, index));
        let (mut taken, padding) = (
            cast(taken.collect(), batch.dtype(), dtype).into_iter(),
            padding_element(padding, dtype),
        );
        origins
            .iter()
            .map(|it| it.as_ref().map_or(padding, |_| taken.next()).unwrap())
            .collect::<Vec<_>>()
    };
    if input.one_in(2) {
        let result =
            batch.to_padded_with(padding, side, Some(&sizes[..]).filter(|sizes| *sizes != least));
        let sizes = meant(&sizes, &least);
        let is_valid = holds(&sizes, &least) && padding_element(padding, batch.dtype()).is_some();
        let call = ("to_padded", &(batch.as_impl(), padding, side, &sizes) as _);
        if let Some(got) = world.judge(call, result, is_valid, &world.excuses(None, [&batch])) {
            world.keep_new(got, std::slice::from_ref(&sizes), &elements(&sizes, batch.dtype()));
        }
        return;
    }
    let dtype = input.dtype_like(batch.dtype());
    let dst = world.fitting(input, &sizes, dtype);
    if !is_small_tensor(&dst) {
        return;
    }
    let is_valid = holds(dst.sizes().unwrap(), &least)
        && can_cast(batch.dtype(), dtype)
        && padding_element(padding, dtype).is_some()
        && !overlaps_itself(&dst);
    let (call, excuses) = (
        ("pad_", &(dst.as_impl(), batch.as_impl(), side) as _),
        world.excuses(Some(&dst), [&batch]),
    );
    if world.judge(call, dst.pad_(&batch, padding, side), is_valid, &excuses).is_some() {
        world.store_all(&dst, elements(dst.sizes().unwrap(), dtype));
    }
}

pub fn mask(world: &mut World, input: &mut Input) {
    let (batch, side) = (batch(world, input), input.side());
    let mut least = batch.nested_layout().unwrap().padded_sizes().to_vec();
    least.truncate(input.pick(&[2, 1, 3]));
    let given = enlarged(input, &least);
    let (call, sizes) =
        (("padding_mask", &(batch.as_impl(), side, &given) as _), meant(&given, &least));
    if let Some(got) =
        world.judge(call, batch.padding_mask(side, Some(&given)), holds(&sizes, &least), &[])
    {
        let marks = origins(&Piece::all_of(&batch), &sizes, side);
        world.keep_new(
            got,
            &[sizes],
            &marks.iter().map(|it| Bits::from(it.is_some())).collect::<Vec<_>>(),
        );
    }
}

pub fn unpad(world: &mut World, input: &mut Input) {
    let (sizes, dtype, side) = (ragged_sizes(input), input.dtype(), input.side());
    let Ok(layout) = NestedLayout::from_sizes(&sizes) else { return };
    let least = layout.padded_sizes().to_vec();
    let frame = enlarged(input, &least);
    let padded = world.fitting(input, &frame, dtype);
    let (frame, values) = (padded.sizes().unwrap(), world.values(&padded));
    let is_valid = holds(frame, &least) && frame[0] == least[0];
    let has_whole_rows =
        is_valid && frame.len() > 1 && sizes.iter().all(|each| each[1..] == frame[2..]);
    let (name, result) = if has_whole_rows && is_small(numel(&frame[..2])) && input.one_in(2) {
        let rows: Vec<_> = sizes.iter().map(|each| Piece::new(&each[..1], &[1], 0)).collect();
        let marks: Vec<_> =
            origins(&rows, &frame[..2], side).iter().map(|it| it.is_some().into()).collect();
        let mask = world.integers(input, &marks, &frame[..2]);
        ("nested_from_mask", Tensor::nested_from_mask(&padded, &mask, side))
    } else {
        ("nested_from_padded", Tensor::nested_from_padded(&padded, &layout, side))
    };
    let (call, excuses) =
        ((name, &(padded.as_impl(), &layout, side) as _), world.excuses(None, [&padded]));
    let Some(got) = world.judge(call, result, is_valid, &excuses) else { return };
    let component = |(nth, sizes): (i64, &Vec<i64>)| {
        tabulate(sizes, |at| {
            let inner = at.iter().zip(margins(frame, sizes, side)).map(|(at, margin)| at + margin);
            values.at(0, &[nth].into_iter().chain(inner).collect::<Vec<_>>())
        })
    };
    world.keep_new(got, &sizes, &(0..).zip(&sizes).flat_map(component).collect::<Vec<_>>());
}

/// The element that padding writes. Unlike a fill, it does not wrap into an unsigned dtype.
fn padding_element(value: Scalar, dtype: ScalarType) -> Option<Bits> {
    let wraps = matches!(value, Scalar::Int(..0)) && dtype.name().starts_with("uint");
    element(value, dtype).filter(|_| !wraps)
}
