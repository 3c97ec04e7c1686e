//! Element types, as run-time values and as Rust types.

mod element;
mod float8;
mod promotion;
mod scalar;
mod scalar_type;
mod type_meta;

pub use element::Element;
pub use float8::{F8E4M3Fn, F8E4M3Fnuz, F8E5M2, F8E5M2Fnuz};
pub use promotion::Promotion;
pub use scalar::Scalar;
pub use scalar_type::ScalarType;
pub(crate) use type_meta::Objects;
pub use type_meta::TypeMeta;
