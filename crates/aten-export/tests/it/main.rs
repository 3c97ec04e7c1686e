//! Programs that PyTorch exported, changed copies of them, and random ones.

mod builder;
mod damaged;
mod edits;
mod own_operators;
mod recorded;
mod refusals;
mod rewrites;
mod support;
