//! Copies of the slices that indices pick.

use aten_native::Tensor;

use super::copies::is_small_tensor;
use crate::input::Input;
use crate::shape::{Piece, spliced, tabulate, wrap};
use crate::world::{World, overlaps_itself};

/// A dimension of a tensor, with a scalar taken as a list of one, and indices along it.
struct Picks {
    dim: i64,
    place: Option<usize>,
    indices: Vec<i64>,
    index: Tensor,
    /// The tensor's own, with the number of indices in that dimension.
    sizes: Vec<i64>,
    is_valid: bool,
}

impl Picks {
    fn draw(world: &mut World, input: &mut Input, own: &[i64]) -> Self {
        let dim = input.dim(own.len());
        let place = wrap(dim, own.len());
        let bound = place.map_or(1, |place| own[place]);
        let count = input.pick(&[1, 2, 3, 0, 5, 20]);
        let indices: Vec<_> = (0..count).map(|_| input.up_to(bound - 1)).collect();
        let is_valid = (place.is_some()
            || (own.is_empty() && wrap(dim, 1).is_some() && count == 1))
            && indices.iter().all(|index| (0..bound).contains(index));
        let sizes = place.map_or(own.to_vec(), |place| spliced(own, place, 1, &[count]));
        Self {
            dim,
            place,
            index: world.integers(input, &indices, &[count]),
            indices,
            sizes,
            is_valid,
        }
    }

    /// The index in the tensor for one in the picked slices.
    fn follow(&self, at: &[i64]) -> Vec<i64> {
        self.place
            .map_or(vec![], |place| spliced(at, place, 1, &[self.indices[at[place] as usize]]))
    }
}

pub fn select(world: &mut World, input: &mut Input) {
    let base = world.dense(input);
    let picks = Picks::draw(world, input, base.sizes().unwrap());
    let (result, excuses) =
        (base.index_select(picks.dim, &picks.index), world.excuses(None, [&base]));
    let call = ("index_select", &(base.as_impl(), picks.dim, &picks.indices) as _);
    if let Some(got) = world.judge(call, result, picks.is_valid, &excuses) {
        let values = world.values(&base);
        let elements = tabulate(&picks.sizes, |at| values.at(0, &picks.follow(at)));
        world.keep_new(got, &[picks.sizes], &elements);
    }
}

pub fn copy(world: &mut World, input: &mut Input) {
    let dst = world.dense(input);
    let piece = Piece::of(&dst);
    let picks = Picks::draw(world, input, &piece.sizes);
    let src = world.fitting(input, &picks.sizes, dst.dtype());
    if !is_small_tensor(&dst) || !is_small_tensor(&src) || Piece::of(&src).sizes != picks.sizes {
        return;
    }
    let (values, excuses) = (world.values(&src), world.excuses(Some(&dst), [&src]));
    let result = dst.index_copy_(picks.dim, &picks.index, &src);
    let call = ("index_copy_", &(dst.as_impl(), picks.dim, &picks.indices, src.as_impl()) as _);
    if world.judge(call, result, picks.is_valid && !overlaps_itself(&dst), &excuses).is_some() {
        world.store(
            &dst,
            tabulate(&picks.sizes, |at| (piece.position(&picks.follow(at)), values.at(0, at))),
        );
    }
}
