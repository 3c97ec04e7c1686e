//! What a program can do. Each step draws its arguments, calls the library, and checks the outcome.

mod copies;
mod factories;
mod guards;
mod in_place;
mod index;
mod join;
mod nested;
mod padding;
mod view_model;
mod views;

use crate::input::Input;
use crate::world::World;

/// A step that is listed twice is taken twice as often.
pub const ALL: &[fn(&mut World, &mut Input)] = &[
    factories::over_noise,
    factories::filled,
    factories::like,
    factories::arange,
    views::one,
    views::one,
    views::one,
    views::one,
    views::one,
    views::several,
    views::as_strided,
    views::reinterpret,
    views::lazy,
    copies::convert,
    copies::convert,
    copies::copy,
    copies::copy,
    copies::fill,
    copies::equal,
    join::join,
    join::join,
    index::select,
    index::copy,
    in_place::resize,
    in_place::set,
    in_place::become_view,
    in_place::resize_storage,
    guards::take,
    guards::take,
    guards::pin,
    guards::release,
    guards::release,
    nested::pack,
    nested::over_buffer,
    nested::over_rows,
    nested::flatten,
    nested::cat,
    padding::pad,
    padding::mask,
    padding::unpad,
];
