//! Holds every kernel set and strategy to naive loops.

mod casts;
mod layouts;
mod model;
mod slices;
mod threads;
