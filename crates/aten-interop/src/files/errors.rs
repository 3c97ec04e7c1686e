//! What the messages about files have in common.

use std::fmt::{self, Write as _};
use std::io;
use std::path::Path;

use c10_core::{Error, ErrorKind, Result};

/// Text from a file, made safe for a terminal and short enough for a message.
pub struct Quoted<'a>(pub &'a str);

impl fmt::Display for Quoted<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut characters = self.0.chars();
        f.write_char('`')?;
        for character in characters.by_ref().take(200) {
            match character.is_control() {
                true => character.escape_default().fmt(f)?,
                false => f.write_char(character)?,
            }
        }
        f.write_str(if characters.next().is_some() { "...`" } else { "`" })
    }
}

/// Says where an error arose.
pub trait Locate {
    fn in_file(self, path: &Path) -> Self;
    fn in_tensor(self, name: &str) -> Self;
}

impl<T> Locate for Result<T> {
    fn in_file(self, path: &Path) -> Self {
        self.map_err(|error| error.context(path.display()))
    }

    fn in_tensor(self, name: &str) -> Self {
        self.map_err(|error| error.context(format_args!("tensor {}", Quoted(name))))
    }
}

/// A failure to read. Only the operating system's own refusals are of kind `Io`.
pub fn read_failure(cause: io::Error) -> Error {
    let error = match cause.kind() {
        io::ErrorKind::UnexpectedEof => Error::new(ErrorKind::Format, "it is cut short"),
        _ if cause.raw_os_error().is_none() => {
            Error::new(ErrorKind::Format, format_args!("it is damaged: {cause}"))
        }
        _ => Error::new(ErrorKind::Io, format_args!("cannot read it: {cause}")),
    };
    error.with_source(cause)
}

pub fn write_failure(cause: io::Error) -> Error {
    Error::new(ErrorKind::Io, format_args!("cannot write it: {cause}")).with_source(cause)
}

/// Several things for one message.
pub fn listed(things: impl Iterator<Item = String>) -> String {
    things.collect::<Vec<_>>().join(", ")
}
