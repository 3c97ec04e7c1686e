//! Changing a tensor's geometry, and the size of a storage under its views.

use std::fmt::Debug;

use aten_native::{ErrorKind, Result, Tensor};

use super::factories::suits;
use super::view_model::View;
use super::views;
use crate::input::Input;
use crate::shape::{Piece, are_valid};
use crate::world::{World, is_lazy};

/// Runs `change` on an alias of `tensor`, and gives that alias unless it is refused.
fn changed(
    world: &mut World,
    (name, arguments): (&'static str, &dyn Debug),
    tensor: &Tensor,
    (is_valid, excuses): (bool, &[ErrorKind]),
    change: impl FnOnce(&mut Tensor) -> Result<()>,
) -> Option<Tensor> {
    let mut alias = tensor.clone();
    let result = change(&mut alias);
    if world.judge((name, &(tensor.as_impl(), arguments)), result, is_valid, excuses).is_none() {
        assert!(alias.is_alias_of(tensor) && Piece::of(&alias) == Piece::of(tensor));
        return None;
    }
    Some(alias)
}

/// Keeps a tensor whose storage had `before` bytes, and must have grown just enough to hold it.
fn keep_grown(world: &mut World, tensor: Tensor, before: usize) {
    let needed = Piece::of(&tensor).bytes_needed(tensor.dtype().item_size());
    if needed > before as i128 {
        world.resize(tensor.storage().unwrap(), needed as usize);
    }
    world.keep(tensor);
}

pub fn resize(world: &mut World, input: &mut Input) {
    let (tensor, sizes) = (world.dense(input), input.sizes());
    let (storage, format) = (tensor.storage().unwrap(), input.one_in(3).then(|| input.format()));
    let (before, excuses) = (storage.nbytes(), world.obstacles_to_resizing(storage));
    let is_valid = are_valid(&sizes) && format.is_none_or(|format| suits(format, sizes.len()));
    let change = |alias: &mut Tensor| match format {
        Some(format) => alias.resize_in_(&sizes, format),
        None => alias.resize_(&sizes),
    };
    let Some(got) =
        changed(world, ("resize_", &(&sizes, format)), &tensor, (is_valid, &excuses), change)
    else {
        return;
    };
    let (old, new) = (Piece::of(&tensor), Piece::of(&got));
    assert_eq!((&new.sizes, new.offset), (&sizes, old.offset));
    if format.is_some() || old.sizes != sizes {
        assert!(got.is_contiguous_in(format.unwrap_or_default()));
        keep_grown(world, got, before);
    }
}

pub fn set(world: &mut World, input: &mut Input) {
    let (tensor, source) = (world.dense(input), world.dense(input));
    let storage = source.storage().unwrap();
    let (before, mut excuses) = (storage.nbytes(), world.obstacles_to_resizing(storage));
    let (piece, got) = if input.one_in(2) {
        excuses.extend((is_lazy(&tensor) || is_lazy(&source)).then_some(ErrorKind::Unsupported));
        let rules = (tensor.dtype() == source.dtype(), &excuses[..]);
        (
            Piece::of(&source),
            changed(world, ("set_", source.as_impl()), &tensor, rules, |it| it.set_(&source)),
        )
    } else {
        let sizes = input.sizes();
        let piece = Piece::new(&sizes, &input.strides(&sizes), input.up_to(4));
        // With the strides that it has, the storage does not grow.
        excuses
            .extend((Piece::of(&tensor).strides == piece.strides).then_some(ErrorKind::OutOfRange));
        let change =
            |it: &mut Tensor| it.set_storage_(storage, piece.offset, &sizes, Some(&piece.strides));
        let got = changed(
            world,
            ("set_storage_", &piece),
            &tensor,
            (piece.can_be_given(), &excuses),
            change,
        );
        (piece, got)
    };
    if let Some(got) = got {
        assert!(got.is_alias_of(&source) && (Piece::of(&got) == piece || !piece.is_valid()));
        keep_grown(world, got, before);
    }
}

pub fn become_view(world: &mut World, input: &mut Input) {
    let tensor = world.dense(input);
    let (a, b) = (input.dim(tensor.dim() as usize), input.dim(tensor.dim() as usize));
    let views = [View::Transpose(a, b), View::Squeeze(Some(a)), View::Unsqueeze(a)];
    let kind = input.below(views.len());
    let (name, view) = (["transpose_", "squeeze_", "unsqueeze_"][kind], &views[kind]);
    let is_valid = view.meaning(tensor.sizes().unwrap()).is_some();
    let change = |alias: &mut Tensor| match kind {
        0 => alias.transpose_(a, b),
        1 => alias.squeeze_(a),
        _ => alias.unsqueeze_(a),
    };
    if let Some(got) = changed(world, (name, view), &tensor, (is_valid, &[]), change) {
        views::check(&tensor, view, &got);
        world.keep(got);
    }
}

pub fn resize_storage(world: &mut World, input: &mut Input) {
    let storage = world.any(input).storage().unwrap().clone();
    let nbytes = input.up_to(storage.nbytes() as i64 + 20) as usize;
    let (excuses, call) =
        (world.obstacles_to_resizing(&storage), ("resize", &(&storage, nbytes) as _));
    if world.judge(call, storage.resize(nbytes), true, &excuses).is_some() {
        world.resize(&storage, nbytes);
    }
}
