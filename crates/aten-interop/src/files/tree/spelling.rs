//! Plain values as Python's `str` and `repr` spell them.

use std::borrow::Cow;
use std::fmt::{self, Write};

use super::heap::{Heap, Kind, Node, Ref};
use crate::files::limits;

/// The longest spelling of a key that is not text.
const KEY_BYTES: usize = 1024;
/// The longest spelling of a container among the metadata.
const METADATA_BYTES: usize = 1 << 20;

/// `str(value)`, unless it is not plain, or is not text and would be longer than `limit`.
fn text(heap: &Heap, value: Ref, limit: usize) -> Option<Cow<'_, str>> {
    if let Some(Node::Text(text) | Node::Device(text)) = heap.node(value) {
        return Some(Cow::Borrowed(text));
    }
    let mut writer = Writer { heap, text: String::new(), limit, hashable_only: false };
    writer.repr(value, 0).ok().map(|()| writer.text.into())
}

/// The text that stands for a plain value among a file's metadata, or why there is none.
pub fn metadata(heap: &Heap, value: Ref) -> Result<Cow<'_, str>, &'static str> {
    match heap.node(value) {
        Some(Node::Bytes(_) | Node::ByteArray(_)) => Err("it is bytes, and metadata is text"),
        _ => text(heap, value, METADATA_BYTES).ok_or("it is too large for metadata, or is no text"),
    }
}

/// Whether `value` is plain, short, and can be the key of a dict.
pub fn is_key(heap: &Heap, value: Ref) -> bool {
    let mut writer = Writer { heap, text: String::new(), limit: KEY_BYTES, hashable_only: true };
    matches!(heap.node(value), None | Some(Node::Text(_))) || writer.repr(value, 0).is_ok()
}

/// The name that a [key](is_key) gives.
pub fn key_text(heap: &Heap, key: Ref) -> Cow<'_, str> {
    text(heap, key, KEY_BYTES).unwrap_or_default()
}

struct Writer<'a> {
    heap: &'a Heap,
    text: String,
    limit: usize,
    hashable_only: bool,
}

impl Write for Writer<'_> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        if self.text.len() + text.len() > self.limit {
            return Err(fmt::Error);
        }
        self.text.write_str(text)
    }
}

impl Writer<'_> {
    fn repr(&mut self, value: Ref, depth: usize) -> fmt::Result {
        let node = match value {
            Ref::None => return self.write_str("None"),
            Ref::Bool(truth) => return self.write_str(if truth { "True" } else { "False" }),
            Ref::Int(number) => return write!(self, "{number}"),
            Ref::Float(number) => return self.write_str(&float(number)),
            Ref::Node(_) if depth >= limits::NESTING => return Err(fmt::Error),
            Ref::Node(index) => &self.heap.nodes[index],
        };
        match node {
            Node::BigInt(text) | Node::Layout(text) => self.write_str(text),
            Node::Complex(number) => {
                let part = |part: f64| float(part).trim_end_matches(".0").to_owned();
                let (real, imaginary) = (part(number.re), part(number.im));
                let plus = if imaginary.starts_with('-') { "" } else { "+" };
                match &*real {
                    "0" => write!(self, "{imaginary}j"),
                    _ => write!(self, "({real}{plus}{imaginary}j)"),
                }
            }
            Node::Text(text) => self.quoted(text.as_bytes(), text.chars(), char::is_control),
            Node::Bytes(bytes) => {
                let characters = bytes.iter().map(|&byte| char::from(byte));
                self.write_char('b')?;
                self.quoted(bytes, characters, |it| !(' '..='~').contains(&it))
            }
            Node::Dtype(dtype) => write!(self, "torch.{dtype}"),
            Node::Device(name) => write!(self, "device('{name}')"),
            Node::Sequence(Kind::Tuple, items) if items.len() == 1 => {
                self.list("(", items, ",)", depth)
            }
            Node::Sequence(Kind::Tuple, items) => self.list("(", items, ")", depth),
            Node::Sequence(Kind::Size, items) => self.list("torch.Size([", items, "])", depth),
            _ if self.hashable_only => Err(fmt::Error),
            Node::Sequence(Kind::Set, items) if items.is_empty() => self.write_str("set()"),
            Node::Sequence(Kind::Set, items) => self.list("{", items, "}", depth),
            Node::Sequence(_, items) => self.list("[", items, "]", depth),
            Node::Dict(dict) if dict.state == Ref::None => {
                self.write_char('{')?;
                for (place, &item) in dict.pairs.iter().enumerate() {
                    self.write_str(if place == 0 { "" } else { [", ", ": "][place % 2] })?;
                    self.repr(item, depth + 1)?;
                }
                self.write_char('}')
            }
            _ => Err(fmt::Error),
        }
    }

    fn list(&mut self, open: &str, items: &[Ref], close: &str, depth: usize) -> fmt::Result {
        self.write_str(open)?;
        for (place, &item) in items.iter().enumerate() {
            self.write_str(if place == 0 { "" } else { ", " })?;
            self.repr(item, depth + 1)?;
        }
        self.write_str(close)
    }

    fn quoted(
        &mut self,
        bytes: &[u8],
        characters: impl Iterator<Item = char>,
        is_escaped: fn(char) -> bool,
    ) -> fmt::Result {
        if bytes.len() > self.limit {
            return Err(fmt::Error);
        }
        let quote = if bytes.contains(&b'\'') && !bytes.contains(&b'"') { '"' } else { '\'' };
        self.write_char(quote)?;
        for character in characters {
            match character {
                '\n' | '\r' | '\t' | '\\' => write!(self, "{}", character.escape_default()),
                _ if character == quote => write!(self, "\\{quote}"),
                _ if is_escaped(character) => write!(self, "\\x{:02x}", u32::from(character)),
                _ => self.write_char(character),
            }?;
        }
        self.write_char(quote)
    }
}

/// Rust chooses the digits and the notation as Python does, and writes a shorter exponent.
fn float(number: f64) -> String {
    let text = format!("{number:?}").to_lowercase();
    match text.split_once('e').map(|(digits, exponent)| (digits, exponent.parse::<i32>())) {
        Some((digits, Ok(exponent))) => format!("{digits}e{exponent:+03}"),
        _ => text,
    }
}
