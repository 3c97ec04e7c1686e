//! The macro that declares operators.

/// Declares a family of operators, one in each row:
///
/// ```text
/// /// What it does.
/// "softmax.int special_softmax" method softmax(x: Tensor, dim: i64; dtype: Option<ScalarType>)
///     -> Tensor { ... }
/// ```
///
/// The names are ATen's overloads. Their in-place, `out` and `_copy` forms come with them. The
/// parameters are the first of their schemas', less `layout`, `pin_memory` and `generator`; `kind!`
/// lists the types. Those after a semicolon have defaults, and only `NAME_with` takes them.
///
/// | Before the name | Gives |
/// |---|---|
/// | `method` | a method of `Tensor` |
/// | `updating` | that, and `NAME_` |
/// | `associated` | an associated function of `Tensor` |
/// | `functional` | a function for the module `functional` |
///
/// A row returns a kind that `returned!` lists. `Pointwise` runs straight into a destination;
/// `Elementwise` is a tensor that could have been computed so; `Written` is the first argument of
/// an operator that is declared in its in-place form, since it writes only a part.
///
/// Without the word and the name, the operator is only in the registry.
macro_rules! operators {
    (
        $(#![doc = $heading:literal])+
        $(
            $(#[doc = $doc:literal])*
            $names:literal $($place:ident $name:ident)? ($($parameters:tt)*) -> $returns:ident $body:block
        )+
    ) => {
        const NAMES: &[&str] = &[$($names),+];

        pub(crate) static DECLARATIONS: [$crate::declare::Declaration; NAMES.len()] = [$(
            $crate::declare::Declaration::new(
                $names,
                &[$(stringify!($place), stringify!($name))?],
                [stringify!($($parameters)*), stringify!($returns)],
                $crate::declare::operators!(@kernel ($($parameters)*) $returns $body),
            )
        ),+];

        $(#[doc = $heading])+
        impl $crate::Tensor {
            $($crate::declare::public!(in_impl [$($place $name)?] [$($doc),*] $names ($($parameters)*) $returns);)+
        }
        $($crate::declare::public!(outside [$($place $name)?] [$($doc),*] $names ($($parameters)*) $returns);)+
    };
    (@kernel ($($a:ident: $kind:ident $(<$inner:ident>)?),* $(; $($rest:tt)+)?) $returns:ident $body:block) => {
        $crate::declare::operators!(@flat ($($a: $kind $(<$inner>)?,)* $($($rest)+)?) $returns $body)
    };
    (@flat ($($a:ident: $kind:ident $(<$inner:ident>)?),* $(,)?) $returns:ident $body:block) => {{
        #[allow(clippy::too_many_arguments, reason = "a schema's")]
        #[allow(clippy::extra_unused_lifetimes, clippy::needless_lifetimes, reason = "some need it")]
        fn kernel<'a>(
            $($a: $crate::declare::kind!($kind $($inner)?, in_kernel 'a)),*
        ) -> $crate::Result<$crate::declare::returned!($returns 'a)> $body
        |_arguments| kernel($({ stringify!($a); _arguments.next()? }),*).map(Into::into)
    }};
}

/// Expands a row's Rust functions, if they belong at this place.
macro_rules! public {
    ($at:ident [] $($rest:tt)*) => {};
    (in_impl [functional $name:ident] $($rest:tt)*) => {};
    (in_impl $($rest:tt)*) => { $crate::declare::public!(@both $($rest)*); };
    (outside [functional $name:ident] $($rest:tt)*) => {
        $crate::declare::public!(@both [functional $name] $($rest)*);
    };
    (outside $($rest:tt)*) => {};
    (@both [$place:ident $name:ident] $docs:tt $names:literal
        ($($a:ident: $kind:ident $(<$inner:ident>)?),* $(; $($rest:tt)+)?) $returns:ident
    ) => {
        $crate::declare::function!($place $name $docs $names ($($a: $kind $(<$inner>)?),*) $returns);
        $crate::declare::public!(@with $place $name $names ($($a: $kind $(<$inner>)?,)*) ($($($rest)+)?) $returns);
    };
    (@with $place:ident $name:ident $names:literal $required:tt () $returns:ident) => {};
    (@with method $name:ident $names:literal ($($required:tt)*) ($($optional:tt)+) Written) => {
        pastey::paste! {
            $crate::declare::function!(
                method [<$name with_>]
                [concat!("`", stringify!($name), "` with the arguments that it leaves at PyTorch's defaults.")]
                $names ($($required)* $($optional)+) Written
            );
        }
    };
    (@with $place:ident $name:ident $names:literal ($($required:tt)*) ($($optional:tt)+) $returns:ident) => {
        pastey::paste! {
            $crate::declare::function!(
                $place [<$name _with>]
                [concat!("`", stringify!($name), "` with the arguments that it leaves at PyTorch's defaults.")]
                $names ($($required)* $($optional)+) $returns
            );
        }
    };
}

/// One Rust function, which boxes its arguments and calls the row's declaration.
macro_rules! function {
    (updating $name:ident $docs:tt $names:literal $parameters:tt $returns:ident) => {
        $crate::declare::function!(method $name $docs $names $parameters $returns);
        pastey::paste! {
            $crate::declare::function!(
                @method InPlace [<$name _>]
                [concat!("[`", stringify!($name), "`](Self::", stringify!($name), ") in place.")]
                $names $parameters Nothing
            );
        }
    };
    (method $($rest:tt)+) => { $crate::declare::function!(@method Functional $($rest)+); };
    (@method $form:ident $name:ident [$($doc:expr),*] $names:literal
        ($this:ident: $_kind:ident $(, $a:ident: $kind:ident $(<$inner:ident>)?)*) $returns:ident
    ) => {
        $(#[doc = $doc])*
        #[allow(clippy::too_many_arguments, clippy::missing_errors_doc, reason = "PyTorch's")]
        pub fn $name(
            &self,
            $($a: $crate::declare::kind!($kind $($inner)?, in_public)),*
        ) -> $crate::Result<$crate::declare::returned!($returns)> {
            DECLARATIONS[const { $crate::declare::position(NAMES, $names) }].call(
                ($crate::declare::Form::$form, stringify!($name)),
                [
                    $crate::declare::kind!(Tensor, boxed self),
                    $($crate::declare::kind!($kind $($inner)?, boxed $a)),*
                ],
            )
        }
    };
    (associated $name:ident $docs:tt $names:literal ($a:ident: Tensors $($rest:tt)*) $returns:ident) => {
        $crate::declare::function!(@free [Depth] $name $docs $names ($a: List $($rest)*) $returns);
    };
    (associated $name:ident $docs:tt $names:literal ($a:ident: Text, $b:ident: Tensors) $returns:ident) => {
        $crate::declare::function!(@free [Depth] $name $docs $names ($a: Text, $b: List) $returns);
    };
    ($place:ident $($rest:tt)+) => { $crate::declare::function!(@free [] $($rest)+); };
    (@free [$($generic:ident)?] $name:ident [$($doc:expr),*] $names:literal
        ($($a:ident: $kind:ident $(<$inner:ident>)?),*) $returns:ident
    ) => {
        $(#[doc = $doc])*
        #[allow(clippy::too_many_arguments, clippy::missing_errors_doc, reason = "PyTorch's")]
        pub fn $name<$($generic)?>(
            $($a: $crate::declare::kind!($kind $($inner)?, in_public)),*
        ) -> $crate::Result<$crate::declare::returned!($returns)> {
            DECLARATIONS[const { $crate::declare::position(NAMES, $names) }].call(
                ($crate::declare::Form::Functional, stringify!($name)),
                [$($crate::declare::kind!($kind $($inner)?, boxed $a)),*],
            )
        }
    };
}

/// For each kind of parameter: its type in a kernel, its type in a public function, and its boxing.
macro_rules! kind {
    (Tensor, in_kernel $a:lifetime) => { &$a $crate::Tensor };
    (Tensor, in_public) => { &$crate::Tensor };
    (Tensor, boxed $x:ident) => { $crate::dispatch::Value::Tensor($x.as_impl()) };
    (Tensors, in_kernel $a:lifetime) => { &$a [$crate::Tensor] };
    (Tensors, in_public) => { &[$crate::Tensor] };
    (Tensors, boxed $x:ident) => { $crate::dispatch::Value::Tensors($crate::Tensor::as_impls($x)) };
    (List, in_public) => { &(impl $crate::TensorList<Depth> + ?Sized) };
    (List, boxed $x:ident) => { $crate::dispatch::Value::Tensors($crate::Tensor::as_impls(&$crate::tensor::listed($x))) };
    (Indices, in_kernel $a:lifetime) => { Vec<Option<$crate::Tensor>> };
    (Indices, in_public) => { &[Option<&$crate::Tensor>] };
    (Indices, boxed $x:ident) => {
        $crate::dispatch::Value::OptionalTensors(
            &$x.iter().map(|it| it.map(|it| it.as_impl().clone())).collect::<Vec<_>>(),
        )
    };
    (Operand, in_kernel $a:lifetime) => { $crate::execute::Input<$a> };
    (Operand, in_public) => { impl $crate::Operand };
    (Operand, boxed $x:ident) => { $x.to_value() };
    (Option Operand, in_public) => { impl $crate::Operand };
    (Option Operand, boxed $x:ident) => { $x.to_value() };
    (Scalar, in_kernel $a:lifetime) => { $crate::Scalar };
    (Scalar, in_public) => { impl Into<$crate::Scalar> };
    (Scalar, boxed $x:ident) => { $crate::dispatch::Value::Scalar($x.into()) };
    (Dims, in_kernel $a:lifetime) => { Option<&$a [i64]> };
    (Dims, in_public) => { impl $crate::Dims };
    (Dims, boxed $x:ident) => { $x.list().map_or($crate::dispatch::Value::None, $crate::dispatch::Value::Ints) };
    (Ints, in_kernel $a:lifetime) => { &$a [i64] };
    (Ints, in_public) => { impl $crate::Ints };
    (Ints, boxed $x:ident) => { $crate::dispatch::Value::Ints($x.as_ints()) };
    (Option Ints, in_public) => { Option<&[i64]> };
    (Sizes, in_kernel $a:lifetime) => { Vec<$crate::SymInt> };
    (Sizes, $($rest:tt)+) => { $crate::declare::kind!(Ints, $($rest)+) };
    (Floats, in_kernel $a:lifetime) => { &$a [f64] };
    (Floats, in_public) => { &[f64] };
    (Floats, boxed $x:ident) => { $crate::dispatch::Value::Floats($x) };
    (Text, in_kernel $a:lifetime) => { &$a str };
    (Text, in_public) => { &str };
    (Text, boxed $x:ident) => { $crate::dispatch::Value::Text($x) };
    (Option Tensor, in_public) => { Option<&$crate::Tensor> };
    (Option Text, in_public) => { Option<&str> };
    (Option Floats, in_public) => { Option<&[f64]> };
    (Option $inner:ident, in_kernel $a:lifetime) => { Option<$crate::declare::kind!($inner, in_kernel $a)> };
    (Option $inner:ident, in_public) => { impl Into<Option<$inner>> };
    (Option $inner:ident, boxed $x:ident) => {
        $crate::declare::kind!(@optional $inner $x)
    };
    (@optional Ints $x:ident) => { $x.map_or($crate::dispatch::Value::None, $crate::dispatch::Value::Ints) };
    (@optional $inner:ident $x:ident) => {
        match Into::<Option<$crate::declare::kind!($inner, in_kernel '_)>>::into($x) {
            Some(it) => $crate::declare::kind!($inner, boxed it),
            None => $crate::dispatch::Value::None,
        }
    };
    (bool, boxed $x:ident) => { $crate::dispatch::Value::Bool($x) };
    (i64, boxed $x:ident) => { $crate::dispatch::Value::Int($x) };
    (f64, boxed $x:ident) => { $crate::dispatch::Value::Float($x) };
    (Reduction, boxed $x:ident) => { $crate::dispatch::Value::Int($x as i64) };
    (BagMode, boxed $x:ident) => { $crate::dispatch::Value::Int($x as i64) };
    (GridMode, boxed $x:ident) => { $crate::dispatch::Value::Int($x as i64) };
    (GridPadding, boxed $x:ident) => { $crate::dispatch::Value::Int($x as i64) };
    (ScalarType, boxed $x:ident) => { $crate::dispatch::Value::Dtype($x) };
    ($plain:ident, boxed $x:ident) => { $crate::dispatch::Value::$plain($x) };
    ($plain:ident, $($place:tt)+) => { $plain };
}

/// What a kernel returns, given a lifetime, and without one what its public function does.
macro_rules! returned {
    (Pointwise $a:lifetime) => { $crate::execute::Pointwise<$a> };
    (Pointwise) => { $crate::Tensor };
    (Elementwise $($a:lifetime)?) => { $crate::Tensor };
    (Tensors $($a:lifetime)?) => { Vec<$crate::Tensor> };
    (Two $($a:lifetime)?) => { ($crate::Tensor, $crate::Tensor) };
    (Three $($a:lifetime)?) => { ($crate::Tensor, $crate::Tensor, $crate::Tensor) };
    (Written $a:lifetime) => { $crate::Tensor };
    (Written) => { () };
    (Nothing $($a:lifetime)?) => { () };
    ($plain:ident $($a:lifetime)?) => { $plain };
}

pub(crate) use {function, kind, operators, public, returned};

/// Which row has these `names`.
pub(crate) const fn position(rows: &[&str], names: &str) -> usize {
    let (mut row, mut at, names) = (0, 0, names.as_bytes());
    while at < names.len() {
        let known = rows[row].as_bytes();
        (row, at) = match known.len() == names.len() && known[at] == names[at] {
            true => (row, at + 1),
            false => (row + 1, 0),
        };
    }
    row
}
