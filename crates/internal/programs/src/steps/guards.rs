//! Reading and writing through guards, which a program keeps while it goes on.

use std::sync::Arc;

use aten_native::{
    Element, ErrorKind, Result, ScalarType, StridedReadGuard, StridedWriteGuard, Tensor,
};
use c10_core::Fence;

use super::copies::is_small_tensor;
use crate::elements::Elements;
use crate::input::Input;
use crate::shape::{Piece, is_costly, samples, tabulate};
use crate::world::{Bits, Hold, Use, Values, World, id_of, is_lazy, overlaps_itself};

/// The element types that stand for all others of their size.
trait Word: Element + Into<i64> + From<bool> {
    fn bits(self) -> Bits {
        self.into_i64() as Bits & (Bits::MAX >> (128 - 8 * size_of::<Self>()))
    }

    fn into_i64(self) -> i64 {
        Into::<i64>::into(self)
    }
}

impl<T: Element + Into<i64> + From<bool>> Word for T {}

fn bits_of<'a, T: Word>(elements: impl IntoIterator<Item = &'a T>) -> Vec<Bits> {
    elements.into_iter().map(|element| element.bits()).collect()
}

struct Ended;

impl Fence for Ended {
    fn wait(&self) -> Result<()> {
        Ok(())
    }
}

pub fn take(world: &mut World, input: &mut Input) {
    let mut tensor = world.any(input);
    let take = match tensor.dtype().item_size() {
        _ if tensor.dtype() == ScalarType::Bool => take_as::<bool>,
        1 => take_as::<u8>,
        2 => take_as::<i16>,
        4 => take_as::<i32>,
        _ => take_as::<i64>,
    };
    if is_small_tensor(&tensor) {
        take(world, input, &mut tensor);
    }
}

fn take_as<T: Word>(world: &mut World, input: &mut Input, tensor: &mut Tensor) {
    if let Ok(view) = tensor.view_dtype(T::DTYPE) {
        *tensor = view;
    }
    let (kind, values) = (input.below(5), world.values(tensor));
    if kind == 4 {
        return to_vec::<T>(world, &values);
    }
    let purpose = if kind % 2 == 0 { Use::Read } else { Use::Write };
    let (is_slice, is_nested) = (kind < 2 && !tensor.is_nested(), tensor.is_nested());
    let is_valid = tensor.dtype() == T::DTYPE
        && !is_lazy(tensor)
        && world.obstacles(tensor, purpose).is_empty()
        && (!is_slice || tensor.is_contiguous())
        && (purpose == Use::Read || !overlaps_itself(tensor))
        && (T::DTYPE != ScalarType::Bool || values.all().iter().all(|&byte| byte <= 1));
    let mut judge = Judge { world, tensor, is_valid };
    let release = match purpose {
        Use::Read if is_slice => judge.of("read", tensor.read::<T>()).map(|guard| {
            Box::new(move || {
                assert_eq!(bits_of(&*guard), values.all());
                guard.into_lease().into_fence(Arc::new(Ended));
            }) as Box<dyn FnOnce()>
        }),
        Use::Read => {
            let guards = match is_nested {
                true => judge.of("read_components", tensor.read_components::<T>()),
                false => judge.of("read_strided", tensor.read_strided::<T>()).map(|one| vec![one]),
            };
            guards.map(|guards| Box::new(move || check_strided(&guards, &values)) as _)
        }
        _ if is_slice => judge.of("write", tensor.write::<T>()).map(|mut guard| {
            assert_eq!(bits_of(&*guard), values.all());
            guard.fill(true.into());
            judge.world.store_all(tensor, vec![1; guard.len()]);
            Box::new(move || assert!(guard.iter().all(|element| element.bits() == 1))) as _
        }),
        _ => write_parts::<T>(&mut judge, input, &values),
    };
    if let Some(release) = release {
        world.holds.push(Hold {
            storage: id_of(tensor),
            elements: Elements::of(tensor),
            purpose,
            release,
        });
    }
}

struct Judge<'a, 'b> {
    world: &'a mut World<'b>,
    tensor: &'a Tensor,
    is_valid: bool,
}

impl Judge<'_, '_> {
    fn of<G>(&mut self, name: &'static str, guard: Result<G>) -> Option<G> {
        let is_odd = self.tensor.storage().unwrap().is_read_only();
        let excuses = if is_odd { &[ErrorKind::Misaligned][..] } else { &[] };
        self.world.judge((name, self.tensor.as_impl()), guard, self.is_valid, excuses)
    }
}

fn check_strided<T: Word>(guards: &[StridedReadGuard<T>], values: &Values) {
    assert_eq!(bits_of(guards.iter().flat_map(StridedReadGuard::iter)), values.all());
    for (nth, guard) in guards.iter().enumerate() {
        let elements = bits_of(guard.iter());
        guard.rows().into_iter().for_each(|rows| assert_eq!(bits_of(rows.flatten()), elements));
        guard.as_slice().into_iter().for_each(|slice| assert_eq!(bits_of(slice), elements));
        for index in samples(guard.sizes()) {
            assert_eq!(guard.get(&index).unwrap().bits(), values.at(nth, &index));
        }
        assert!(guard.sizes().is_empty() || guard.get(guard.sizes()).is_none());
    }
}

/// Writes ones and zeros to the parts of a guard in turn, and keeps the last part.
fn write_parts<T: Word>(
    judge: &mut Judge,
    input: &mut Input,
    values: &Values,
) -> Option<Box<dyn FnOnce()>> {
    let (tensor, pieces) = (judge.tensor, &values.pieces);
    let (parts, dim) = if tensor.is_nested() {
        (judge.of("write_components", tensor.write_components::<T>())?, None)
    } else {
        let (guard, dim) =
            (judge.of("write_strided", tensor.write_strided::<T>())?, input.below(4));
        match guard.sizes().get(dim) {
            Some(&size) if size > 0 && size < 1 << 12 && input.one_in(2) => {
                (guard.chunk(size, dim as i64).ok()?, Some(dim))
            }
            Some(&size) if !is_costly(size) => (guard.unbind(dim as i64).ok()?, Some(dim)),
            _ => (vec![guard], None),
        }
    };
    let mut last: Option<(StridedWriteGuard<T>, T)> = None;
    for (nth, mut part) in parts.into_iter().enumerate() {
        let value = T::from(nth % 2 == 0);
        if part.rows_mut().map(|rows| rows.for_each(|row| row.fill(value))).is_err() {
            part.iter_mut().for_each(|element| *element = value);
        }
        last = Some((part, value));
    }
    let written = |(nth, piece): (usize, &Piece)| {
        tabulate(&piece.sizes, |at| Bits::from(dim.map_or(nth, |dim| at[dim] as usize) % 2 == 0))
    };
    judge.world.store_all(tensor, pieces.iter().enumerate().flat_map(written).collect());
    let (part, value) = last?;
    Some(Box::new(move || assert!(part.iter().all(|&element| element == value))))
}

fn to_vec<T: Word>(world: &mut World, values: &Values) {
    let tensor = &values.tensor;
    let (is_valid, excuses) = (tensor.dtype() == T::DTYPE, world.excuses(None, [tensor]));
    if let Some(got) =
        world.judge(("to_vec", tensor.as_impl()), tensor.to_vec::<T>(), is_valid, &excuses)
    {
        let most = if T::DTYPE == ScalarType::Bool { 1 } else { Bits::MAX };
        assert!(bits_of(&got).into_iter().eq(values.all().into_iter().map(|bits| bits.min(most))));
    }
}

pub fn pin(world: &mut World, input: &mut Input) {
    let pinned = world.any(input).storage().unwrap().pin();
    let storage = pinned.storage().id();
    let release = Box::new(move || assert_eq!(pinned.storage().pin().base(), pinned.base()));
    world.holds.push(Hold { storage, elements: Elements::default(), purpose: Use::Pin, release });
}

pub fn release(world: &mut World, input: &mut Input) {
    for _ in 0..world.holds.len().min(2) {
        (world.holds.swap_remove(input.below(world.holds.len())).release)();
    }
}
