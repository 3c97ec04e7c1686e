//! DLPack: sharing a tensor's memory with another library, on the CPU or on CUDA.
//!
//! Both forms of the protocol are here, the versioned and the legacy. A [`Managed`] owns a tensor
//! in transit, and is all that needs `unsafe`: it comes from a producer's pointer, and turns into
//! one for a consumer.
//!
//! ```
//! use aten_interop::Tensor;
//! use aten_interop::dlpack::{self, Managed};
//!
//! let tensor = Tensor::from_vec(vec![1f32, 2., 3.], [3])?;
//! // This is what goes into a Python capsule named "dltensor_versioned".
//! let pointer = dlpack::export(&tensor)?.into_raw();
//!
//! // SAFETY: it is a valid export, and nobody else consumes it.
//! let alias = dlpack::import(unsafe { Managed::from_raw(pointer) })?;
//! alias.fill_(0)?;
//! assert_eq!(tensor.to_vec::<f32>()?, [0., 0., 0.]);
//! # Ok::<(), aten_interop::Error>(())
//! ```
//!
//! # Streams
//!
//! The consumer of a CUDA tensor names its stream, and the producer makes that stream wait for
//! the data. To consume, give the producer [`consumer_stream`] as the `stream` of `__dlpack__`,
//! then [`import`] with the same stream current. To produce, pass the consumer's `stream` to
//! [`export_for_stream`]. The host waits in neither case.

mod cuda;
mod dtype;
mod export;
pub mod ffi;
mod import;
mod managed;

pub use cuda::consumer_stream;
pub use export::{device_of, export, export_for_stream, export_legacy};
pub use import::{import, import_copy};
pub use managed::{Form, Managed};
