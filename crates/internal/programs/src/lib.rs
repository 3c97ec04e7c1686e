//! Runs any bytes as a program of tensor operators, beside a naive model, and panics where the two
//! differ. The fuzz target `operators` feeds it, and so do the seeded tests.
//!
//! The model keeps a copy of every storage and moves one element at a time. After each step:
//! - every storage equals its copy, so nothing else was written and nothing is uninitialised;
//! - a call that worked was valid, and touched nothing that a guard holds;
//! - a refusal had a reason that the model knows, and changed nothing.
//!
//! The values of casts come from the library's own contiguous cast, which the recorded cases check.
//! `TRACE=1` prints each step.

mod allocator;
mod calls;
mod elements;
mod input;
mod shape;
mod steps;
#[cfg(test)]
mod tests;
mod world;

use std::sync::{Arc, LazyLock};

use aten_native::modes;
use c10_core::dispatch::Call;
use input::Input;
use world::{Tally, World};

/// Runs the program that `bytes` spell.
pub fn run(bytes: &[u8]) {
    run_counting(bytes, &mut Tally::new());
}

static IS_TRACED: LazyLock<bool> = LazyLock::new(|| std::env::var_os("TRACE").is_some());

/// Makes the call of one of the registry's overloads that `bytes` spell, and checks what holds of
/// all.
pub fn call(bytes: &[u8]) {
    let mut input = Input::new(bytes);
    let number = input.below(256) * 256 + input.below(256);
    calls::run(calls::OVERLOADS[number % calls::OVERLOADS.len()], &mut input, *IS_TRACED);
}

fn run_counting(bytes: &[u8], tally: &mut Tally) {
    allocator::install();
    let (mut input, mut world) = (Input::new(bytes), World::new(tally, *IS_TRACED));
    // A mode takes every operator off its inline path.
    let _mode = input.one_in(4).then(|| modes::push(Arc::new(|call: Call<'_>| call.forward())));
    while !input.is_spent() {
        let step = input.pick(steps::ALL);
        allocator::fail_after(input.one_in(16).then(|| input.below(3)));
        world.take_step(|world| step(world, &mut input));
    }
    world.release_all();
}
