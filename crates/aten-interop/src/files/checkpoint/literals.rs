//! Integers of any length, and the text in which the oldest protocols spell values.

use c10_core::Result;
use num_bigint::BigInt;

use crate::files::tree::heap::{Heap, Node, Ref};

/// The longest integer that PyTorch's safe mode loads. Longer ones are slow to convert.
const INTEGER_BYTES: usize = 255;
const INTEGER_DIGITS: usize = 612;

pub fn integer(number: BigInt, heap: &mut Heap) -> Result<Ref> {
    match i64::try_from(&number) {
        Ok(small) => Ok(Ref::Int(small)),
        Err(_) => heap.add(Node::BigInt(number.to_string().into())),
    }
}

/// A little-endian two's complement integer.
pub fn signed(bytes: Vec<u8>, heap: &mut Heap) -> Result<Ref> {
    if bytes.len() <= INTEGER_BYTES {
        return integer(BigInt::from_signed_bytes_le(&bytes), heap);
    }
    let bytes = heap.add(Node::Bytes(bytes.into()))?;
    heap.add_opaque("builtins.int", vec![bytes])
}

/// An integer or a truth value, or nothing if the line is neither.
pub fn decimal(line: &[u8], heap: &mut Heap) -> Option<Result<Ref>> {
    if let b"00" | b"01" = line {
        return Some(Ok(Ref::Bool(line == b"01")));
    }
    let digits = str::from_utf8(line).ok()?.trim_end_matches('L');
    if digits.len() <= INTEGER_DIGITS {
        return Some(integer(digits.parse().ok()?, heap));
    }
    let digits = heap.add(Node::Text(digits.into()));
    Some(digits.and_then(|digits| heap.add_opaque("builtins.int", vec![digits])))
}

/// The bytes of a quoted string of Python 2.
pub fn unquote(line: &[u8]) -> Option<Vec<u8>> {
    let ([b'\'', inner @ .., b'\''] | [b'"', inner @ .., b'"']) = line else { return None };
    let (mut rest, mut bytes) = (inner, Vec::new());
    while !rest.is_empty() {
        let (byte, len) = match *rest {
            [b'\\', b'x', ..] => (u8::try_from(hexadecimal(rest.get(2..4)?)?).ok()?, 4),
            [b'\\', b'n', ..] => (b'\n', 2),
            [b'\\', b'r', ..] => (b'\r', 2),
            [b'\\', b't', ..] => (b'\t', 2),
            [b'\\', byte @ (b'\\' | b'\'' | b'"'), ..] => (byte, 2),
            _ => (rest[0], 1),
        };
        bytes.push(byte);
        rest = &rest[len..];
    }
    Some(bytes)
}

/// Text in Python's `raw-unicode-escape`: Latin-1, with escapes for the other characters.
pub fn unescape(mut rest: &[u8]) -> Option<String> {
    let mut text = String::new();
    while !rest.is_empty() {
        let (code, len) = match *rest {
            [b'\\', b'u', ..] => (hexadecimal(rest.get(2..6)?)?, 6),
            [b'\\', b'U', ..] => (hexadecimal(rest.get(2..10)?)?, 10),
            _ => (rest[0].into(), 1),
        };
        text.push(char::from_u32(code).unwrap_or(char::REPLACEMENT_CHARACTER));
        rest = &rest[len..];
    }
    Some(text)
}

fn hexadecimal(digits: &[u8]) -> Option<u32> {
    u32::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()
}

/// A persistent id of protocol 0, which is the `repr` of a tuple:
/// `('storage', <class 'torch.FloatStorage'>, '7', 'cpu', 6, None)`.
pub fn persistent_id(line: &[u8], heap: &mut Heap) -> Result<Ref> {
    let line = String::from_utf8_lossy(line);
    let items =
        line.trim_start_matches('(').trim_end_matches(')').splitn(6, ", ").map(|item| {
            match (item.strip_prefix("<class '"), item.trim_end_matches('L').parse()) {
                (Some(class), _) => heap.add(Node::Global(class.trim_end_matches("'>").into())),
                (_, Ok(number)) => Ok(Ref::Int(number)),
                _ if item == "None" => Ok(Ref::None),
                _ => heap.add(Node::Text(item.trim_start_matches('u').trim_matches('\'').into())),
            }
        });
    let items = items.collect::<Result<_>>()?;
    heap.add_tuple(items)
}
