//! Runs the `.pt2` archives that `torch.export.save` writes, without Python.
//!
//! ```no_run
//! use aten_export::{Program, Tensor};
//!
//! let program = Program::load("model.pt2")?;
//! let ids = Tensor::from_vec(vec![101i64, 7592, 102], [1, 3])?;
//! let results = program.run([("input_ids", &ids)])?;
//! println!("{}", results[0]);
//! # Ok::<(), aten_export::Error>(())
//! ```
//!
//! A [`Program`] is `Send + Sync`, and serves many threads from one copy of its weights. One that
//! writes its buffers keeps them in a [`State`]. [`describe`] lists what is in an archive, also if
//! we lack some of its operators. Nothing in an archive is executed as Python.
//!
//! # Limits
//!
//! | What | Limit |
//! |---|---|
//! | The graph, or a list of weights | 1 GiB of JSON, and 256 times the size of the file |
//! | Subgraphs within subgraphs | 16 levels |
//! | Brackets and signs within each other, in a size or a guard | 200 levels |
//! | The zip archive and the sample inputs | as in [`aten_interop`](aten_interop#limits) |
#![warn(clippy::exhaustive_enums, clippy::exhaustive_structs)]

// Each module imports only from those before it: text, sizes, archive, graph, lowering, rewrites,
// signature, description, program.
mod archive;
mod description;
mod graph;
mod lowering;
mod program;
mod rewrites;
mod signature;
mod sizes;
mod text;

pub use aten_interop;
pub use aten_native;
#[doc(no_inline)]
pub use aten_native::{Device, Error, ErrorKind, Result, ScalarType, Tensor};
pub use description::{Description, OperatorUse, describe};
pub use graph::Profile;
pub use program::{LoadOptions, Program, State};
pub use signature::Port;
