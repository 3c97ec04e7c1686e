//! The dispatcher: each operator is a typed table of kernels, indexed by dispatch key.
//!
//! A call takes the keys of its tensors, adds the thread's included keys and removes its excluded
//! ones, and goes to the highest key that has something for it. In order, that is:
//!
//! 1. a kernel [registered](Operator::register) for that very key, or for an alias of it;
//! 2. the [fallback](register_fallback) of that key, which serves every operator;
//! 3. the operator's [default](Table::set_default) for that functionality on any back end.
//!
//! With none of those, a key above the back ends is passed over. The exceptions are `Python`, which
//! goes to the [dispatch modes](DispatchMode) and then to a [subclass](crate::Subclass), and
//! `Conjugate`, `Negative` and `ZeroTensor`, which are refused and never ignored.
//!
//! ```
//! use c10_core::dispatch::Operator;
//! use c10_core::{DispatchKey, Result, ScalarType, Storage, TensorImpl};
//!
//! static SUM: Operator<(&TensorImpl,), i64> = Operator::new("demo::sum");
//!
//! SUM.register(DispatchKey::CPU, |_, (x,)| Ok(x.read::<i64>()?.iter().sum()))?;
//! // A higher key runs first, and passes the call on to the keys below it.
//! SUM.register(DispatchKey::Autograd, |below, (x,)| Ok(-SUM.redispatch(below, (x,))?))?;
//!
//! let storage = Storage::from_vec(vec![1i64, 2, 3]);
//! let mut x = TensorImpl::new(storage, DispatchKey::CPU.into(), ScalarType::Long.into());
//! x.set_sizes_contiguous(&[3])?;
//! assert_eq!(SUM.call((&x,))?, -6);
//! # Ok::<(), c10_core::Error>(())
//! ```

mod boxed;
mod fallback;
mod operator;
mod schema;
mod signature;
mod table;

pub use boxed::{Call, Returned, Value};
pub use fallback::{DispatchMode, register_fallback};
pub use operator::Operator;
pub use schema::{Parameter, Schema};
pub use signature::{Argument, Arguments, Boxed, Output};
pub use table::Table;

#[doc(no_inline)]
pub use crate::{Backend, DispatchKey, DispatchKeySet};
