//! Every operator under its ATen name, with its schema and a boxed call.
//!
//! ```
//! use aten_native::dispatch::{Returned, Value};
//! use aten_native::{Tensor, registry};
//!
//! let (x, out) = (Tensor::from_vec(vec![1f32, 4.], [2])?, Tensor::from_vec(vec![0f64; 2], [2])?);
//! let sqrt = registry::find("aten::sqrt.out").unwrap();
//! assert_eq!(sqrt.schema().parameters()[1].name(), "out");
//! sqrt.call(vec![Value::Tensor(x.as_impl()), Value::Tensor(out.as_impl())])?;
//! assert_eq!(out.to_vec::<f64>()?, [1., 2.]);
//! # Ok::<(), aten_native::Error>(())
//! ```

use std::collections::HashMap;

use once_cell::race::OnceBox;

pub use crate::declare::Overload;
use crate::families::FAMILIES;

/// The overload with this name, such as `aten::add.Tensor`. The default one is `aten::relu`.
pub fn find(name: &str) -> Option<&'static Overload> {
    static BY_NAME: OnceBox<HashMap<&str, &Overload>> = OnceBox::new();
    BY_NAME.get_or_init(|| Box::new(all().map(|it| (it.name(), it)).collect())).get(name).copied()
}

/// Every overload, family by family.
pub fn all() -> impl Iterator<Item = &'static Overload> {
    FAMILIES.iter().copied().flatten().flat_map(|declaration| declaration.overloads())
}
