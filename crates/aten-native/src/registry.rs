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
use std::fmt;

use c10_core::dispatch::{Returned, Schema, Value};
use c10_core::fork::BriefLock;
use c10_core::{Result, bail, ensure};
use once_cell::race::OnceBox;

use crate::Tensor;
pub use crate::declare::{FromValue, Overload};
use crate::engine::trips::note_host_trip;
use crate::families::FAMILIES;

static REGISTERED: BriefLock<Vec<&'static Overload>> = BriefLock::new(Vec::new());

fn built_in(name: &str) -> Option<&'static Overload> {
    static BY_NAME: OnceBox<HashMap<&str, &Overload>> = OnceBox::new();
    BY_NAME.get_or_init(|| Box::new(all().map(|it| (it.name(), it)).collect())).get(name).copied()
}

/// The overload with this name, such as `aten::add.Tensor`. The default one is `aten::relu`.
pub fn find(name: &str) -> Option<&'static Overload> {
    built_in(name).or_else(|| REGISTERED.lock().iter().copied().find(|it| it.name() == name))
}

/// Every built-in overload, family by family.
pub fn all() -> impl Iterator<Item = &'static Overload> {
    FAMILIES.iter().copied().flatten().flat_map(|declaration| declaration.overloads())
}

/// Adds an operator for the rest of the process, so that programs that call it load.
///
/// `schema` is what Python prints for `torch.ops.NAMESPACE.NAME.default._schema`. `kernel` gives a
/// tensor for each result. It writes, and returns views of, only what the schema marks so.
///
/// ```
/// use aten_native::{Tensor, registry};
///
/// registry::register("mine::scale(Tensor x, float by=2.) -> Tensor", |arguments| {
///     let (x, by): (&Tensor, f64) = (arguments.get("x")?, arguments.get("by")?);
///     Ok(vec![x.mul(by)?])
/// })?;
/// assert!(registry::find("mine::scale").is_some());
/// # Ok::<(), aten_native::Error>(())
/// ```
///
/// # Errors
/// The schema cannot be read, has no namespace, or has the name of an operator that exists.
#[doc(alias("custom_op", "TORCH_LIBRARY"))]
pub fn register(
    schema: &'static str,
    kernel: impl Fn(Arguments<'_>) -> Result<Vec<Tensor>> + Send + Sync + 'static,
) -> Result<&'static Overload> {
    let (parsed, results) = (Schema::parse(schema)?, schema.rsplit(") -> ").next().unwrap_or(""));
    let (name, is_single) =
        (parsed.name(), results.starts_with("Tensor") && !results.ends_with(']'));
    ensure!(
        name.contains("::"),
        InvalidArgument,
        "`{name}` needs a namespace, as in `mine::{name}`"
    );
    let boxed = move |schema: &Schema, values: &[Value<'_>]| {
        // A CUDA graph would not repeat what the kernel does on the host.
        note_host_trip();
        let mut tensors: Vec<_> =
            kernel(Arguments { schema, values })?.into_iter().map(Into::into).collect();
        Ok(match (is_single, tensors.len()) {
            (true, 1) => Returned::Tensor(tensors.remove(0)),
            (false, 0) if results == "()" => Returned::Nothing,
            (false, _) => Returned::Tensors(tensors),
            (true, count) => bail!(InvalidArgument, "its kernel gave {count} tensors, and not one"),
        })
    };
    let (overload, is_ours) =
        (Overload::of_user(parsed, schema, Box::new(boxed)), built_in(name).is_some());
    let mut registered = REGISTERED.lock();
    let is_new = !is_ours && registered.iter().all(|it| it.name() != name);
    ensure!(is_new, InvalidArgument, "there is an operator `{name}` already");
    let overload = Box::leak(Box::new(overload));
    registered.push(overload);
    Ok(overload)
}

/// The arguments of a call of a [registered](register) operator, with the defaults filled in.
#[derive(Clone, Copy)]
pub struct Arguments<'a> {
    schema: &'a Schema,
    values: &'a [Value<'a>],
}

impl<'a> Arguments<'a> {
    /// The argument that the schema calls `name`.
    ///
    /// # Errors
    /// There is none, or it is no `T`.
    pub fn get<T: FromValue<'a>>(&self, name: &str) -> Result<T> {
        let mut named = self.schema.parameters().iter().zip(self.values);
        let Some((parameter, value)) = named.find(|it| it.0.name() == name) else {
            bail!(InvalidArgument, "it has no argument `{name}`")
        };
        let (kind, wanted) = (parameter.kind(), std::any::type_name::<T>());
        T::from_value(value)
            .map_or_else(|| bail!(InvalidArgument, "its `{kind} {name}` is no `{wanted}`"), Ok)
    }
}

impl fmt::Debug for Arguments<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Arguments({})", self.schema)
    }
}
