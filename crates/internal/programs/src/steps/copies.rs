//! Copies, casts, fills and comparisons of dense and nested tensors.

use aten_native::{ErrorKind, MemoryFormat, ScalarType, Tensor};

use super::factories::{can_follow, element};
use super::nested::scattered;
use super::view_model::{Meaning, View};
use crate::allocator::unlimited;
use crate::input::Input;
use crate::shape::{Piece, is_small, numel, tabulate};
use crate::world::{World, can_cast, cast, is_lazy, list_of, overlaps_itself, positions_of};

pub fn is_small_tensor(tensor: &Tensor) -> bool {
    is_small(tensor.numel().unwrap())
}

pub fn convert(world: &mut World, input: &mut Input) {
    let (base, format) = (world.any(input), input.format());
    // A copy of a nested tensor can be far smaller than its elements, which the model lists.
    if base.is_nested() && !is_small_tensor(&base) {
        return;
    }
    let (mut dtype, is_in_format) = (base.dtype(), base.is_contiguous_in(format));
    let (name, result, is_alias, is_valid) = match input.below(3) {
        0 => {
            dtype = input.dtype();
            ("to", base.to_dtype(dtype), dtype == base.dtype(), can_cast(base.dtype(), dtype))
        }
        1 => ("clone", base.deep_clone_in(format), false, can_follow(&base, format)),
        _ => {
            let can_copy = can_follow(&base, format) && format != MemoryFormat::Preserve;
            ("contiguous", base.contiguous_in(format), is_in_format, is_in_format || can_copy)
        }
    };
    let (call, excuses) =
        ((name, &(base.as_impl(), dtype, format) as _), world.excuses(None, [&base]));
    let Some(got) = world.judge(call, result, is_valid, &excuses) else { return };
    if is_alias {
        return assert!(got.is_alias_of(&base) && Piece::all_of(&got) == Piece::all_of(&base));
    }
    let values = world.values(&base);
    world.keep_new(got, &values.sizes(), &values.all_as(dtype));
}

/// Mostly a tensor with the sizes of `other`.
fn partner(world: &mut World, input: &mut Input, other: &Tensor, dtype: ScalarType) -> Tensor {
    let pieces = Piece::all_of(other);
    match input.below(8) {
        7 => world.any(input),
        6 => other.clone(),
        _ if other.is_nested() => {
            let sizes: Vec<_> = pieces.into_iter().map(|piece| piece.sizes).collect();
            scattered(world, input, &sizes, dtype)
        }
        5 => {
            let kept = pieces[0].sizes.iter().skip(input.below(2));
            let sizes: Vec<_> = kept.map(|&size| input.pick(&[size, 1])).collect();
            world.fitting(input, &sizes, dtype)
        }
        _ => world.fitting(input, &pieces[0].sizes, dtype),
    }
}

pub fn copy(world: &mut World, input: &mut Input) {
    let dst = world.any(input);
    let dtype = input.dtype_like(dst.dtype());
    let src = partner(world, input, &dst, dtype);
    if !is_small_tensor(&dst) {
        return;
    }
    let (to, from) = (world.values(&dst), world.values(&src));
    let broadcast = (!dst.is_nested() && !src.is_nested())
        .then(|| View::Expand(to.pieces[0].sizes.clone()).meaning(&from.pieces[0].sizes));
    let fits = match &broadcast {
        Some(meaning) => meaning.is_some(),
        None => {
            dst.is_nested() == src.is_nested()
                && dst.dim() == src.dim()
                && to.sizes() == from.sizes()
        }
    };
    let is_alias = dst.is_alias_of(&src) && dst.dtype() == src.dtype() && !is_lazy(&src);
    let is_same = is_alias && to.pieces == from.pieces;
    let stays = |meaning: &Meaning| {
        let origins = tabulate(&meaning.sizes, |at| from.pieces[0].position(&(meaning.source)(at)));
        origins == positions_of(&dst)
    };
    // A copy of each element onto itself moves nothing, and so may ignore overlap and guards.
    let is_itself = is_same || (is_alias && broadcast.iter().flatten().any(stays));
    let overlaps = overlaps_itself(&dst);
    let is_valid = fits && can_cast(src.dtype(), dst.dtype()) && (is_itself || !overlaps);
    let mut excuses = world.excuses(Some(&dst), [&src]);
    excuses.extend((overlaps && !is_same).then_some(ErrorKind::Overlap));
    let are_dense = dst.is_non_overlapping_and_dense() && src.is_non_overlapping_and_dense();
    excuses.extend((dst.is_alias_of(&src) && are_dense).then_some(ErrorKind::Overlap));
    let call = ("copy_", &(dst.as_impl(), src.as_impl()) as _);
    if world.judge(call, dst.copy_(&src), is_valid, &excuses).is_none() || is_itself {
        return;
    }
    let elements = match broadcast.flatten() {
        Some(meaning) => tabulate(&meaning.sizes, |index| from.at(0, &(meaning.source)(index))),
        None => from.all(),
    };
    world.store_all(&dst, cast(elements, src.dtype(), dst.dtype()));
}

pub fn fill(world: &mut World, input: &mut Input) {
    let (mut dst, value) = (world.any(input), input.scalar());
    // An expanded dimension costs nothing, however long it is.
    let whole = dst.clone();
    for (dim, stride) in (0..).zip(whole.strides().unwrap_or_default()) {
        if *stride == 0 && whole.size(dim).unwrap() > 1 {
            dst = dst.narrow(dim, 0, 1).unwrap();
        }
    }
    if !is_small_tensor(&dst) {
        return;
    }
    let (bits, excuses) = (element(value, dst.dtype()), world.excuses(Some(&dst), []));
    let call = ("fill_", &(whole.as_impl(), value) as _);
    if world.judge(call, whole.fill_(value), bits.is_some(), &excuses).is_some() {
        world.store_all(&dst, vec![bits.unwrap(); dst.numel().unwrap() as usize]);
    }
}

pub fn equal(world: &mut World, input: &mut Input) {
    let a = world.any(input);
    let dtype = input.dtype_like(a.dtype());
    let b = partner(world, input, &a, dtype);
    if !is_small_tensor(&a) {
        return;
    }
    let (left, right) = (world.values(&a), world.values(&b));
    let mut excuses = world.excuses(None, [&a, &b]);
    excuses.extend((a.dtype() != b.dtype()).then_some(ErrorKind::Dtype));
    let call = ("equal", &(a.as_impl(), b.as_impl()) as _);
    let Some(got) = world.judge(call, a.equal(&b), a.is_nested() == b.is_nested(), &excuses) else {
        return;
    };
    let is_empty = || left.pieces.iter().all(|piece| numel(&piece.sizes) == 0);
    let have_equal_values = || {
        let (a, b) = (list_of(&left.all(), a.dtype()), list_of(&right.all(), b.dtype()));
        unlimited(|| a.equal(&b)).unwrap()
    };
    let have_equal_sizes = a.dim() == b.dim() && left.sizes() == right.sizes();
    assert_eq!(got, have_equal_sizes && (is_empty() || have_equal_values()));
}
