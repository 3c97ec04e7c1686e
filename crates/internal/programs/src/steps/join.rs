//! `cat` and `stack` of dense tensors.

use aten_native::{ScalarType, Tensor};

use super::copies::is_small_tensor;
use crate::input::Input;
use crate::shape::{Piece, are_valid, numel, spliced, wrap};
use crate::world::{World, can_cast, overlaps_itself};

/// The dtype to which all of `tensors` are promoted.
pub fn promoted(tensors: &[Tensor]) -> Option<ScalarType> {
    let dtype =
        tensors.iter().try_fold(tensors.first()?.dtype(), |all, it| all.promote(it.dtype()).ok());
    dtype.filter(|&dtype| tensors.iter().all(|tensor| can_cast(tensor.dtype(), dtype)))
}

/// The sizes of the result, and the place of `dim` in them.
fn joined(mut inputs: Vec<Vec<i64>>, dim: i64, stacks: bool) -> Option<(Vec<i64>, usize)> {
    if stacks {
        let place =
            wrap(dim, inputs[0].len() + 1).filter(|_| inputs.iter().all(|it| *it == inputs[0]))?;
        return Some((spliced(&inputs[0], place, 0, &[inputs.len() as i64]), place));
    }
    // An empty list goes with anything.
    inputs.retain(|sizes| sizes != &[0]);
    let Some(first) = inputs.first() else { return Some((vec![0], 0)) };
    let place = wrap(dim, first.len())?;
    let total = inputs.iter().try_fold(0i64, |total, sizes| {
        let size = *sizes.get(place)?;
        total.checked_add(size).filter(|_| spliced(first, place, 1, &[size]) == *sizes)
    })?;
    Some((spliced(first, place, 1, &[total]), place))
}

pub fn join(world: &mut World, input: &mut Input) {
    let (first, stacks) = (world.dense(input), input.one_in(2));
    let own = Piece::of(&first).sizes;
    let dim = input.dim(own.len() + usize::from(stacks));
    let mut tensors = vec![first];
    for _ in 0..input.below(4) {
        let sizes = match wrap(dim, own.len()).filter(|_| !stacks) {
            Some(place) => spliced(&own, place, 1, &[input.size()]),
            None => own.clone(),
        };
        let dtype = input.dtype_like(tensors[0].dtype());
        tensors.push(if input.one_in(8) {
            world.dense(input)
        } else {
            world.fitting(input, &sizes, dtype)
        });
    }
    let expected = joined(tensors.iter().map(|it| Piece::of(it).sizes).collect(), dim, stacks);
    let expected = expected.filter(|(sizes, _)| are_valid(sizes));
    let (sizes, place) = expected.clone().unwrap_or((own, 0));
    let values: Vec<_> = tensors.iter().map(|tensor| world.values(tensor)).collect();
    // Each input gives one run of elements for each index of the dimensions before `place`.
    let elements = |dtype| {
        let inputs: Vec<_> = values.iter().map(|values| values.all_as(dtype)).collect();
        let runs = if numel(&sizes) == 0 { 0 } else { numel(&sizes[..place]) as usize };
        let run = |nth| {
            inputs.iter().flat_map(move |all| &all[all.len() / runs * nth..][..all.len() / runs])
        };
        (0..runs).flat_map(run).copied().collect::<Vec<_>>()
    };
    let arguments = (tensors.iter().map(Tensor::as_impl).collect::<Vec<_>>(), dim);

    if input.one_in(2) {
        let dtype = input.dtype_like(tensors[0].dtype());
        let dst = world.fitting(input, &sizes, dtype);
        if !is_small_tensor(&dst) {
            return;
        }
        let is_valid = expected.is_some()
            && Piece::of(&dst).sizes == sizes
            && tensors.iter().all(|tensor| can_cast(tensor.dtype(), dtype))
            && !overlaps_itself(&dst);
        let excuses = world.excuses(Some(&dst), &tensors);
        let (name, result) = if stacks {
            ("stack_", dst.stack_(&tensors, dim))
        } else {
            ("cat_", dst.cat_(&tensors, dim))
        };
        if world.judge((name, &(dst.as_impl(), arguments)), result, is_valid, &excuses).is_some() {
            world.store_all(&dst, elements(dtype));
        }
    } else {
        let (dtype, excuses) = (promoted(&tensors), world.excuses(None, &tensors));
        let (name, result) = if stacks {
            ("stack", Tensor::stack(&tensors, dim))
        } else {
            ("cat", Tensor::cat(&tensors, dim))
        };
        if let Some(got) =
            world.judge((name, &arguments), result, expected.and(dtype).is_some(), &excuses)
        {
            world.keep_new(got, std::slice::from_ref(&sizes), &elements(dtype.unwrap()));
        }
    }
}
