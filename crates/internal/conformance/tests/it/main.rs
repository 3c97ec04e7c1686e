//! Holds the library to everything that was recorded from PyTorch.

mod cases;
mod operators;
mod tables;
