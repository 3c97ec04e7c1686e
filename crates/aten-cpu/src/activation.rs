//! A function that a layer applies to its results while they are in the cache.

use std::mem::MaybeUninit;

use c10_core::{Scalar, ScalarType};

use crate::number::from_scalar;
use crate::pack::within;
use crate::vector::vectorized;
use crate::{Function, Lane};

/// How many values go through the function together.
const PIECE: usize = 256;

/// A function of the values, whose other operands are numbers.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Activation {
    function: Function,
    numbers: [f32; 3],
}

impl Activation {
    /// `None` unless `numbers` are all of the function's operands after the first.
    pub fn new(function: Function, numbers: &[Scalar]) -> Option<Self> {
        let all = std::array::from_fn(|it| numbers.get(it).copied().map_or(0.0, from_scalar));
        (numbers.len() + 1 == function.arity()).then_some(Self { function, numbers: all })
    }

    /// The function, and its operands after the first.
    #[inline]
    pub fn parts(&self) -> (Function, &[f32]) {
        (self.function, &self.numbers[..self.function.arity() - 1])
    }

    /// The least and the largest result, if it only holds values between those. A kernel does that
    /// in its registers.
    pub(crate) fn bounds<T: Lane>(self) -> Option<[T; 2]> {
        let bounds = match (self.function, self.numbers) {
            (Function::Relu, _) => [0.0, f32::INFINITY],
            (Function::Clamp, [low, high, _]) if low <= high => [low, high],
            _ => return None,
        };
        Some(bounds.map(|it| T::from_f64(it.into())))
    }

    /// # Panics
    /// The function is not defined for `T`.
    pub(crate) fn apply<T: Lane>(self, values: &mut [T]) {
        if let (ScalarType::Float, Some([low, high])) = (T::DTYPE, self.bounds()) {
            let values: &mut [f32] = bytemuck::cast_slice_mut(values);
            return vectorized!(values.iter_mut().for_each(|it| *it = within(*it, low, high)));
        }
        let tile = T::tile(self.function).expect("an activation is defined for its layer's type");
        let mut room = [[MaybeUninit::<T>::uninit(); PIECE]; 4];
        let ([results, for_numbers @ ..], mut numbers) = (&mut room, [&[][..]; 3]);
        for ((operand, room), &number) in numbers.iter_mut().zip(for_numbers).zip(self.parts().1) {
            let room = &mut room[..values.len().min(PIECE)];
            room.fill(MaybeUninit::new(T::from_f64(number.into())));
            // SAFETY: it has just been filled.
            *operand = unsafe { std::slice::from_raw_parts(room.as_ptr().cast(), room.len()) };
        }
        for piece in values.chunks_mut(PIECE) {
            let operands = [&*piece, numbers[0], numbers[1], numbers[2]];
            tile(&mut results[..piece.len()], &operands[..self.function.arity()]);
            // SAFETY: a tile fills its slice, which is as long as the piece.
            unsafe {
                piece.as_mut_ptr().copy_from_nonoverlapping(results.as_ptr().cast(), piece.len())
            };
        }
    }
}
