//! The one error type of the workspace.

use std::fmt;

use crate::{DispatchKey, DispatchKeySet};

/// A result whose error is an [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

type Source = Box<dyn std::error::Error + Send + Sync>;

/// What kind of thing went wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// An argument makes no sense, alone or beside the others.
    InvalidArgument,
    /// A dimension or index is out of range, or a view reaches outside its storage.
    OutOfRange,
    /// Sizes or strides do not suit the operation.
    Shape,
    /// The element type does not suit the operation.
    Dtype,
    /// A device is absent, is the wrong one, or reported a failure.
    Device,
    /// A size, stride, offset or value does not fit its type.
    Overflow,
    /// Memory could not be allocated.
    OutOfMemory,
    /// A guard or an export holds the memory. The call can work once that is dropped.
    Busy,
    /// The destination overlaps itself or the source.
    Overlap,
    /// The memory cannot be written.
    ReadOnly,
    /// The memory is not aligned for its element type.
    Misaligned,
    /// The state of the tensor, its storage or the thread forbids the call.
    InvalidState,
    /// A plain integer was needed, and the value is symbolic.
    Symbolic,
    /// The request is meaningful, but nothing implements it.
    Unsupported,
    /// A file is damaged, of another format, or beyond a stated limit.
    Format,
    /// The operating system refused a read or a write.
    Io,
}

/// A refusal. It is one word wide, and whatever returns it has changed nothing.
#[doc(alias = "c10::Error")]
pub struct Error(Box<Details>);

#[derive(Debug, thiserror::Error)]
#[error("{message}")]
struct Details {
    kind: ErrorKind,
    operation: Option<&'static str>,
    message: String,
    source: Option<Source>,
}

impl Error {
    /// An error of `kind`. A good message names the offending values and the remedy.
    #[cold]
    pub fn new(kind: ErrorKind, message: impl fmt::Display) -> Self {
        Self(Box::new(Details {
            kind,
            operation: None,
            message: message.to_string(),
            source: None,
        }))
    }

    /// What kind of thing went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// Records the lower-level error that caused this one.
    #[must_use]
    pub fn with_source(mut self, source: impl Into<Source>) -> Self {
        self.0.source = Some(source.into());
        self
    }

    /// Names the operation that failed. The outermost name wins, since the user called that one.
    #[cold]
    #[must_use]
    pub fn in_operation(mut self, operation: &'static str) -> Self {
        self.0.operation = Some(operation);
        self
    }

    /// Puts `context`, such as a file's name, before the message.
    #[cold]
    #[must_use]
    pub fn context(mut self, context: impl fmt::Display) -> Self {
        self.0.message = format!("{context}: {self}");
        self.0.operation = None;
        self
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(operation) = self.0.operation {
            write!(f, "{operation}: ")?;
        }
        self.0.fmt(f)
    }
}

// `fn main() -> Result<()>` prints this form, so it reads as a sentence.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{self} ({:?})", self.kind())?;
        self.0.source.iter().try_for_each(|source| write!(f, ", caused by: {source}"))
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.0.source()
    }
}

/// The refusal of a nested tensor by what works only on dense ones.
#[cold]
pub(crate) fn not_for_nested() -> Error {
    let message = "this is not defined for nested tensors; work on the components from \
                   `unbind(0)`, or on the dense tensor from `rows` or `to_padded`";
    Error::new(ErrorKind::Unsupported, message)
}

/// The refusal of a tensor whose `keys` say that its bytes are not its values.
#[cold]
pub(crate) fn values_not_stored(keys: DispatchKeySet) -> Error {
    let (what, other) = match (keys.has(DispatchKey::ZeroTensor), keys.has(DispatchKey::Conjugate))
    {
        (true, _) => ("a zero tensor", ""),
        (_, true) => ("a conjugate view", ", or the tensor that it views"),
        _ => ("a negative view", ", or the tensor that it views"),
    };
    let message = format_args!(
        "the tensor is {what}, so its memory does not hold its values; use its `deep_clone`{other}"
    );
    Error::new(ErrorKind::Unsupported, message)
}

/// Returns an [`Error`] of the named [`ErrorKind`], with a formatted message.
#[macro_export]
macro_rules! bail {
    ($kind:ident, $($message:tt)+) => {
        return Err($crate::Error::new($crate::ErrorKind::$kind, format_args!($($message)+)))
    };
}

/// Returns an [`Error`] of the named [`ErrorKind`] unless a condition holds.
///
/// ```
/// fn halve(size: i64) -> c10_core::Result<i64> {
///     c10_core::ensure!(size % 2 == 0, Shape, "size {size} is odd");
///     Ok(size / 2)
/// }
/// assert_eq!(halve(3).unwrap_err().to_string(), "size 3 is odd");
/// ```
#[doc(alias = "TORCH_CHECK")]
#[macro_export]
macro_rules! ensure {
    ($condition:expr, $kind:ident, $($message:tt)+) => {
        if $condition {
        } else {
            $crate::bail!($kind, $($message)+);
        }
    };
}
