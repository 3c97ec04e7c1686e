//! What one row of [`operators!`] becomes: its overloads, their kernel, and its Rust functions.

mod arguments;
mod choices;
mod outcome;
mod overload;
mod ragged;
mod shortcut;
mod table;

use std::collections::HashMap;

pub(crate) use arguments::Arguments;
pub use arguments::{Dims, FromValue, Ints, Operand};
use c10_core::dispatch::{Returned, Value};
use c10_core::{Result, bail};
pub use choices::{BagMode, GridMode, GridPadding, Reduction};
use once_cell::race::OnceBox;
pub(crate) use outcome::{FromReturned, Outcome};
pub(crate) use overload::Form;
pub use overload::Overload;
pub(crate) use table::{function, kind, operators, position, public, returned};

type Kernel = for<'a> fn(&mut Arguments<'a>) -> Result<Outcome<'a>>;

/// Overloads that share a kernel.
pub(crate) struct Declaration {
    /// Without the namespace, and with spaces between them.
    names: &'static str,
    /// Where its Rust function is and what that is called, or nothing.
    function: &'static [&'static str],
    /// Whether an element of the result depends only on the elements at its position.
    is_elementwise: bool,
    /// Whether its kernel only chooses a function, and calls no operator.
    is_pointwise: bool,
    kernel: Kernel,
    /// As the row spells them.
    #[cfg(test)]
    parameters: &'static str,
    overloads: OnceBox<Vec<Overload>>,
    /// For one tensor, and for two.
    shortcuts: [OnceBox<Option<shortcut::Shortcut>>; 2],
}

/// For each overload that is declared, its schema and the lines of the forms that follow from it.
fn schemas() -> &'static HashMap<&'static str, &'static str> {
    static SCHEMAS: OnceBox<HashMap<&str, &str>> = OnceBox::new();
    SCHEMAS.get_or_init(|| {
        let blocks = include_str!("schemas.txt").split("\n\n");
        let named =
            blocks.filter_map(|it| Some((it.strip_prefix("aten::")?.split('(').next()?, it)));
        Box::new(named.collect())
    })
}

impl Declaration {
    pub const fn new(
        names: &'static str,
        function: &'static [&'static str],
        [_parameters, returns]: [&'static str; 2],
        kernel: Kernel,
    ) -> Self {
        let is_elementwise = matches!(returns.as_bytes(), b"Pointwise" | b"Elementwise");
        let is_pointwise = matches!(returns.as_bytes(), b"Pointwise");
        let overloads = OnceBox::new();
        let shortcuts = [OnceBox::new(), OnceBox::new()];
        Self {
            names,
            function,
            is_elementwise,
            is_pointwise,
            kernel,
            #[cfg(test)]
            parameters: _parameters,
            overloads,
            shortcuts,
        }
    }

    pub fn overloads(&'static self) -> &'static [Overload] {
        self.overloads.get_or_init(|| {
            let blocks = self.names.split_whitespace().filter_map(|name| schemas().get(name));
            let lines = blocks.flat_map(|block| block.lines());
            Box::new(lines.map(|line| Overload::new(self, line)).collect())
        })
    }

    /// The parameters without a default that its shortest Rust function gives no argument for.
    #[cfg(test)]
    pub fn left_out(&'static self) -> Vec<(&'static str, &'static str)> {
        let given = self.parameters.split(';').next().unwrap_or("").matches(':').count();
        let left_out = |overload: &'static Overload| {
            let parameters = overload.schema().parameters().iter();
            let later = parameters.filter(|it| !arguments::is_passed_over(it)).skip(given);
            later.filter(|it| it.default().is_none()).map(|it| (overload.name(), it.name()))
        };
        let called = self
            .overloads()
            .iter()
            .filter(|it| matches!(it.form(), Form::Functional | Form::InPlace));
        // ATen's inner names take the same tensors as a row's first, and so are never chosen.
        let called = called
            .enumerate()
            .filter(|it| it.0 == 0 || !it.1.name().starts_with("aten::_"))
            .map(|it| it.1);
        called.filter(|_| !self.function.is_empty()).flat_map(left_out).collect()
    }

    /// Calls the first overload of `form` that has tensors just where `given` has them.
    #[inline]
    pub fn call<R: FromReturned, const N: usize>(
        &'static self,
        (form, name): (Form, &'static str),
        given: [Value<'_>; N],
    ) -> Result<R> {
        if form == Form::Functional
            && let Some((operand, storage)) = self.by_shortcut(&given)
        {
            return R::from_returned(Returned::Tensor(operand.like_on(storage)));
        }
        let returned = self.call_boxed(form, &given).and_then(R::from_returned);
        returned.map_err(|error| error.in_operation(name))
    }

    fn call_boxed(&'static self, form: Form, given: &[Value<'_>]) -> Result<Returned> {
        let mut candidates = self.overloads().iter().filter(|it| it.form() == form);
        let Some(first) = candidates.clone().next() else { bail!(Unsupported, "it has no schema") };
        let overload = candidates.find(|it| it.takes(given)).unwrap_or(first);
        overload.call(arguments::placed(overload.schema(), given))
    }
}
