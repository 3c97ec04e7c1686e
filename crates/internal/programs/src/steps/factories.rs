//! Making dense tensors.

use aten_native::{Device, MemoryFormat, Scalar, ScalarType, Tensor};

use crate::allocator::unlimited;
use crate::input::Input;
use crate::shape::{Piece, are_valid, is_costly, numel};
use crate::world::{Bits, World, cast, elements_of};

/// The element that a fill writes, unless `value` is refused.
pub fn element(value: Scalar, dtype: ScalarType) -> Option<Bits> {
    unlimited(|| Tensor::full([], value, dtype, Device::CPU)).ok().map(|one| elements_of(&one)[0])
}

/// Whether a new tensor of this rank can have `format`.
pub fn suits(format: MemoryFormat, rank: usize) -> bool {
    use MemoryFormat::*;
    matches!((format, rank), (Contiguous, _) | (ChannelsLast, 4) | (ChannelsLast3d, 5))
}

pub fn over_noise(world: &mut World, input: &mut Input) {
    let (sizes, dtype) = (input.sizes(), input.dtype());
    let tensor = world.fitting(input, &sizes, dtype);
    world.keep(tensor);
}

pub fn filled(world: &mut World, input: &mut Input) {
    let (sizes, dtype, cpu) = (input.sizes(), input.dtype(), Device::CPU);
    let (value, format) = (input.scalar(), input.format());
    let (name, result, bits) = match input.below(4) {
        0 => ("full", Tensor::full(&sizes, value, dtype, cpu), element(value, dtype)),
        1 => ("zeros", Tensor::zeros(&sizes, dtype, cpu), Some(0)),
        2 => (
            "empty",
            Tensor::empty_in(&sizes, dtype, cpu, format),
            suits(format, sizes.len()).then_some(0),
        ),
        _ => return strided(world, input, &sizes, dtype),
    };
    let is_valid = are_valid(&sizes) && bits.is_some();
    if let Some(tensor) =
        world.judge((name, &(&sizes, dtype, value, format)), result, is_valid, &[])
    {
        let elements = vec![bits.unwrap(); numel(&sizes) as usize];
        world.keep_new(tensor, &[sizes], &elements);
    }
}

fn strided(world: &mut World, input: &mut Input, sizes: &[i64], dtype: ScalarType) {
    let piece = Piece::new(sizes, &input.strides(sizes), 0);
    let result = Tensor::empty_strided(sizes, &piece.strides, dtype, Device::CPU);
    let is_valid = piece.can_be_given();
    if let Some(tensor) = world.judge(("empty_strided", &piece), result, is_valid, &[]) {
        assert_eq!(
            tensor.storage().unwrap().nbytes() as i128,
            Piece::of(&tensor).bytes_needed(dtype.item_size())
        );
        assert!(Piece::of(&tensor) == piece || !piece.is_valid());
        keep_zeros(world, tensor);
    }
}

pub fn keep_zeros(world: &mut World, tensor: Tensor) {
    assert!(elements_of(&tensor).iter().all(|&bits| bits == 0));
    world.follow(tensor.storage().unwrap());
    world.keep(tensor);
}

/// Whether a copy of `tensor` can have `format`.
pub fn can_follow(tensor: &Tensor, format: MemoryFormat) -> bool {
    let rank = if tensor.is_nested() { 0 } else { tensor.dim() as usize };
    format == MemoryFormat::Preserve || suits(format, rank)
}

pub fn like(world: &mut World, input: &mut Input) {
    let (tensor, format) = (world.any(input), input.format());
    let (result, excuses) = (tensor.empty_like_in(format), world.excuses(None, [&tensor]));
    let call = ("empty_like", &(tensor.as_impl(), format) as _);
    if let Some(like) = world.judge(call, result, can_follow(&tensor, format), &excuses) {
        let sizes = |tensor| Piece::all_of(tensor).into_iter().map(|piece| piece.sizes);
        assert!(sizes(&like).eq(sizes(&tensor)));
        keep_zeros(world, like);
    }
}

pub fn arange(world: &mut World, input: &mut Input) {
    let [start, end, step] = [input.up_to(9), input.up_to(40), input.step()];
    let (distance, dtype) = (i128::from(end) - i128::from(start), input.dtype());
    let steps = distance.unsigned_abs().div_ceil(step.unsigned_abs().max(1).into()) as i128;
    if is_costly(steps) {
        return;
    }
    // The library compares the bounds as floats, as PyTorch does.
    let leads_there = step != 0 && (end as f64 - start as f64) * step.signum() as f64 >= 0.0;
    let result = Tensor::arange(start, end, step, dtype, Device::CPU);
    let is_valid = leads_there && dtype.is_castable();
    if let Some(tensor) = world.judge(("arange", &(start, end, step, dtype)), result, is_valid, &[])
    {
        let count = if (distance > 0) == (step > 0) { steps } else { 0 };
        let values =
            (0..count).map(|nth| (i128::from(start) + nth * i128::from(step)) as u64 as Bits);
        world.keep_new(
            tensor,
            &[vec![count as i64]],
            &cast(values.collect(), ScalarType::Long, dtype),
        );
    }
}
