//! The stack machine of pickle protocols 1 to 5. It moves values about and calls nothing: what a
//! global means is up to [`globals`](super::globals).

use std::collections::HashMap;

use c10_core::{Error, ErrorKind, Result, bail, ensure};

use super::globals::Global;
use super::storages::Storages;
use super::value::{Heap, Value};
use crate::files::limits;

/// The opcodes, under their names in Python's `pickletools`.
mod op {
    macro_rules! opcodes {
        ($($name:ident $code:literal)+) => { $(pub const $name: u8 = $code;)+ };
    }
    opcodes! {
        PROTO 0x80 FRAME 0x95 STOP b'.' MARK b'(' POP b'0' POP_MARK b'1' DUP b'2'
        NONE b'N' NEWTRUE 0x88 NEWFALSE 0x89 FLOAT b'F' BINFLOAT b'G'
        INT b'I' LONG b'L' BININT b'J' BININT1 b'K' BININT2 b'M' LONG1 0x8a LONG4 0x8b
        SHORT_BINUNICODE 0x8c BINUNICODE b'X' BINUNICODE8 0x8d SHORT_BINSTRING b'U' BINSTRING b'T'
        SHORT_BINBYTES b'C' BINBYTES b'B' BINBYTES8 0x8e BYTEARRAY8 0x96
        EMPTY_TUPLE b')' TUPLE b't' TUPLE1 0x85 TUPLE3 0x87
        EMPTY_LIST b']' LIST b'l' APPEND b'a' APPENDS b'e' EMPTY_SET 0x8f FROZENSET 0x91
        ADDITEMS 0x90 EMPTY_DICT b'}' DICT b'd' SETITEM b's' SETITEMS b'u'
        BINPUT b'q' LONG_BINPUT b'r' MEMOIZE 0x94 BINGET b'h' LONG_BINGET b'j'
        GLOBAL b'c' STACK_GLOBAL 0x93 INST b'i' REDUCE b'R' NEWOBJ 0x81 BUILD b'b' BINPERSID b'Q'
    }
}

/// Runs the heap's pickle, and gives the object that it describes.
pub fn run(heap: &mut Heap<'_>, storages: &mut Storages<'_>) -> Result<Value> {
    let mut machine = Machine {
        heap,
        storages,
        position: 0,
        stack: Vec::new(),
        marks: Vec::new(),
        memo: HashMap::new(),
    };
    for _ in 0..limits::PICKLE_STEPS {
        match machine.take(1)?[0] {
            op::STOP => return machine.pop(),
            code => machine.step(code)?,
        }
    }
    bail!(Format, "its pickle is above the limit of {} instructions", limits::PICKLE_STEPS)
}

struct Machine<'run, 'pickle, 'file> {
    heap: &'run mut Heap<'pickle>,
    storages: &'run mut Storages<'file>,
    position: usize,
    stack: Vec<Value>,
    /// Heights of the stack. Nothing below the last can be popped.
    marks: Vec<usize>,
    memo: HashMap<u64, Value>,
}

impl<'pickle> Machine<'_, 'pickle, '_> {
    fn step(&mut self, code: u8) -> Result<()> {
        use op::*;
        match code {
            PROTO => {
                let protocol = self.unsigned(1)?;
                ensure!(protocol <= 5, Format, "its pickle protocol is {protocol}, beyond 5");
            }
            FRAME => _ = self.take(8)?,
            MARK => {
                // Containers nested to the limit leave a few marks for the tensor inside.
                let limit = limits::NESTING;
                ensure!(self.marks.len() < limit + 16, Format, "{}", super::too_deep());
                self.marks.push(self.stack.len());
            }
            POP => _ = self.pop()?,
            POP_MARK => _ = self.pop_to_mark()?,
            BINPUT | LONG_BINPUT | MEMOIZE => {
                let key = match code {
                    MEMOIZE => self.memo.len() as u64,
                    _ => self.unsigned(if code == BINPUT { 1 } else { 4 })?,
                };
                self.memo.insert(key, self.top()?);
            }
            APPEND | APPENDS | ADDITEMS => {
                let items = if code == APPEND { self.pop_many(1) } else { self.pop_to_mark() }?;
                let Value::Sequence(list) = self.top()? else {
                    return Err(self.damaged("items are appended to something that is no list"));
                };
                self.heap.containers[list].extend(items);
            }
            SETITEM | SETITEMS => {
                let pairs = if code == SETITEM { self.pop_many(2) } else { self.pop_pairs() }?;
                let Value::Dict(dict) = self.top()? else {
                    return Err(self.damaged("items are set in something that is no dict"));
                };
                self.heap.containers[dict].extend(pairs);
            }
            // This sets attributes, such as a state dict's `_metadata`, which are passed over.
            BUILD => {
                self.pop()?;
                if !matches!(self.top()?, Value::Dict(_) | Value::Inert) {
                    return Err(self.damaged("state is set on something that takes none"));
                }
            }
            _ => {
                let value = self.value(code)?;
                self.stack.push(value);
            }
        }
        Ok(())
    }

    /// Runs an instruction that pushes one value.
    fn value(&mut self, code: u8) -> Result<Value> {
        use op::*;
        Ok(match code {
            DUP => self.top()?,
            NONE => Value::None,
            NEWTRUE | NEWFALSE => Value::Bool(code == NEWTRUE),
            BININT1 => Value::Int(self.unsigned(1)? as i64),
            BININT2 => Value::Int(self.unsigned(2)? as i64),
            BININT => signed(self.take(4)?),
            LONG1 => signed(self.counted(1)?),
            LONG4 => signed(self.counted(4)?),
            INT | LONG => decimal(self.line()?),
            FLOAT => self.line().map(|_| Value::Inert)?,
            BINFLOAT => self.take(8).map(|_| Value::Inert)?,
            SHORT_BINBYTES => self.counted(1).map(|_| Value::Inert)?,
            BINBYTES => self.counted(4).map(|_| Value::Inert)?,
            BINBYTES8 | BYTEARRAY8 => self.counted(8).map(|_| Value::Inert)?,
            SHORT_BINUNICODE | SHORT_BINSTRING => self.text(1)?,
            BINUNICODE | BINSTRING => self.text(4)?,
            BINUNICODE8 => self.text(8)?,
            EMPTY_TUPLE | EMPTY_LIST | EMPTY_SET => self.heap.new_sequence(Vec::new()),
            TUPLE1..=TUPLE3 => {
                let items = self.pop_many(usize::from(code - TUPLE1) + 1)?;
                self.heap.new_sequence(items)
            }
            TUPLE | LIST | FROZENSET => {
                let items = self.pop_to_mark()?;
                self.heap.new_sequence(items)
            }
            EMPTY_DICT => self.heap.new_dict(Vec::new()),
            DICT => {
                let pairs = self.pop_pairs()?;
                self.heap.new_dict(pairs)
            }
            BINGET | LONG_BINGET => {
                let key = self.unsigned(if code == BINGET { 1 } else { 4 })?;
                *self.memo.get(&key).ok_or_else(|| self.damaged("it recalls an unknown value"))?
            }
            GLOBAL => Value::Global(Global::named(self.line()?, self.line()?)?),
            STACK_GLOBAL => {
                let (name, module) = (self.pop()?, self.pop()?);
                let (Some(module), Some(name)) = (self.heap.text(module), self.heap.text(name))
                else {
                    return Err(self.damaged("a global's name is no string"));
                };
                Value::Global(Global::named(module, name)?)
            }
            INST => {
                Global::named(self.line()?, self.line()?)?;
                return Err(self.damaged("it makes an instance as only Python 2 did"));
            }
            REDUCE | NEWOBJ => {
                let (arguments, callee) = (self.pop()?, self.pop()?);
                let Value::Global(global) = callee else {
                    return Err(self.damaged("it calls something that is no global"));
                };
                global.apply(arguments, self.heap, self.storages)?
            }
            BINPERSID => {
                let id = self.pop()?;
                self.storages.declare(id, self.heap)?
            }
            _ => return Err(self.damaged(&format!("{code:#04x} is no opcode of a checkpoint"))),
        })
    }

    fn take(&mut self, len: u64) -> Result<&'pickle [u8]> {
        let rest = &self.heap.pickle[self.position..];
        let taken = usize::try_from(len).ok().and_then(|len| rest.get(..len));
        let taken = taken.ok_or_else(|| self.damaged("it is cut short"))?;
        self.position += taken.len();
        Ok(taken)
    }

    fn unsigned(&mut self, width: u64) -> Result<u64> {
        Ok(self.take(width)?.iter().rfold(0, |high, &byte| high << 8 | u64::from(byte)))
    }

    /// Bytes that follow their own count.
    fn counted(&mut self, width: u64) -> Result<&'pickle [u8]> {
        let len = self.unsigned(width)?;
        self.take(len)
    }

    fn text(&mut self, width: u64) -> Result<Value> {
        // The limit on a pickle's size keeps positions within 32 bits.
        let len = self.counted(width)?.len();
        Ok(Value::Text((self.position - len) as u32, self.position as u32))
    }

    fn line(&mut self) -> Result<&'pickle [u8]> {
        let rest = &self.heap.pickle[self.position..];
        let len = rest.iter().position(|&byte| byte == b'\n').unwrap_or(rest.len());
        Ok(&self.take(len as u64 + 1)?[..len])
    }

    /// Where the last `count` values start.
    fn start_of_last(&self, count: usize) -> Result<usize> {
        let floor = self.marks.last().copied().unwrap_or(0);
        let start = self.stack.len().checked_sub(count).filter(|&start| start >= floor);
        start.ok_or_else(|| self.damaged("an instruction lacks its operands"))
    }

    fn top(&self) -> Result<Value> {
        Ok(self.stack[self.start_of_last(1)?])
    }

    fn pop(&mut self) -> Result<Value> {
        Ok(self.stack.remove(self.start_of_last(1)?))
    }

    fn pop_many(&mut self, count: usize) -> Result<Vec<Value>> {
        Ok(self.stack.drain(self.start_of_last(count)?..).collect())
    }

    fn pop_to_mark(&mut self) -> Result<Vec<Value>> {
        let mark = self.marks.pop().ok_or_else(|| self.damaged("a mark is missing"))?;
        Ok(self.stack.drain(mark..).collect())
    }

    fn pop_pairs(&mut self) -> Result<Vec<Value>> {
        let pairs = self.pop_to_mark()?;
        if pairs.len() % 2 == 0 { Ok(pairs) } else { Err(self.damaged("a key has no value")) }
    }

    fn damaged(&self, how: &str) -> Error {
        let message = format!("its pickle is damaged near byte {}: {how}", self.position);
        Error::new(ErrorKind::Format, message)
    }
}

/// A little-endian two's complement integer of any length.
fn signed(bytes: &[u8]) -> Value {
    if bytes.len() > 8 {
        return Value::Inert;
    }
    let sign = if bytes.last().is_some_and(|&high| high >= 0x80) { -1 } else { 0 };
    Value::Int(bytes.iter().rfold(sign, |high, &byte| high << 8 | i64::from(byte)))
}

/// A number as protocol 1 spells booleans and long integers.
fn decimal(line: &[u8]) -> Value {
    match line {
        b"00" | b"01" => Value::Bool(line == b"01"),
        _ => str::from_utf8(line)
            .ok()
            .and_then(|digits| digits.trim_end_matches('L').parse().ok())
            .map_or(Value::Inert, Value::Int),
    }
}
