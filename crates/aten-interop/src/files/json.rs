//! JSON objects, read one entry at a time so that a limit or a fault stops the reading at once.

use std::fmt;

use c10_core::{Error, ErrorKind, Result};
use serde::de::{self, DeserializeSeed, MapAccess, Visitor};

/// What to do with each entry of an object.
pub trait Entries {
    /// Consumes the value of `key` from `object`.
    fn entry<'de, A: MapAccess<'de>>(
        &mut self,
        key: String,
        object: &mut A,
    ) -> Result<(), A::Error>;
}

/// An object within another.
pub struct Object<'a, E>(pub &'a mut E);

/// Reads `text`, an object, which messages call `what`.
pub fn read_object(text: &[u8], what: &str, entries: &mut impl Entries) -> Result<()> {
    let mut parser = serde_json::Deserializer::from_slice(text);
    Object(entries).deserialize(&mut parser).and_then(|()| parser.end()).map_err(|cause| {
        // The parser's messages repeat the offending string, however long.
        let reason: String = cause.to_string().chars().take(600).collect();
        let reason = reason.replace(char::is_control, " ");
        Error::new(ErrorKind::Format, format_args!("{what} is damaged or not valid: {reason}"))
    })
}

/// Turns a refusal of ours into the parser's.
pub fn refuse<T, E: de::Error>(result: Result<T>) -> Result<T, E> {
    result.map_err(E::custom)
}

impl<'de, E: Entries> DeserializeSeed<'de> for Object<'_, E> {
    type Value = ();

    fn deserialize<D: de::Deserializer<'de>>(self, parser: D) -> Result<(), D::Error> {
        parser.deserialize_map(self)
    }
}

impl<'de, E: Entries> Visitor<'de> for Object<'_, E> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a JSON object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut object: A) -> Result<(), A::Error> {
        while let Some(key) = object.next_key()? {
            self.0.entry(key, &mut object)?;
        }
        Ok(())
    }
}
