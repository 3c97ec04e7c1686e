//! The stack machine of pickle protocols 0 to 5. It moves values about and calls nothing: what a
//! global means is up to [`globals`].

use std::collections::HashMap;

use c10_core::{Error, Result, bail, ensure};

use super::input::Input;
use super::opcodes::*;
use super::storages::Storages;
use super::{globals, literals};
use crate::files::limits;
use crate::files::tree::heap::{Heap, Kind, Node, Ref, Spelling};
use crate::files::tree::too_deep;

/// Runs the next pickle of `input`, and gives the value that it describes.
pub fn run(input: &mut Input<'_>, heap: &mut Heap, storages: &mut Storages<'_>) -> Result<Ref> {
    let (stack, marks, memo) = (Vec::new(), Vec::new(), HashMap::new());
    let mut machine = Machine { input, heap, storages, stack, marks, memo };
    for _ in 0..limits::PICKLE_STEPS {
        match machine.input.unsigned(1)? as u8 {
            STOP => return machine.pop(),
            code => machine.step(code)?,
        }
        machine.input.account(machine.heap)?;
    }
    bail!(Format, "its pickle is above the limit of {} instructions", limits::PICKLE_STEPS)
}

struct Machine<'run, 'input, 'file> {
    input: &'run mut Input<'input>,
    heap: &'run mut Heap,
    storages: &'run mut Storages<'file>,
    stack: Vec<Ref>,
    /// Heights of the stack. Nothing below the last can be popped.
    marks: Vec<usize>,
    memo: HashMap<u64, Ref>,
}

impl Machine<'_, '_, '_> {
    fn step(&mut self, code: u8) -> Result<()> {
        match code {
            PROTO => {
                let protocol = self.input.unsigned(1)?;
                ensure!(protocol <= 5, Format, "its pickle protocol is {protocol}, beyond 5");
            }
            FRAME => _ = self.input.unsigned(8)?,
            READONLY_BUFFER => {}
            MARK => {
                // A container nested to the limit opens up to two, and its tensor a few.
                ensure!(self.marks.len() < 2 * limits::NESTING + 16, Format, "{}", too_deep());
                self.marks.push(self.stack.len());
            }
            // Protocol 0 has no other way to drop a mark.
            POP if self.marks.last() == Some(&self.stack.len()) => _ = self.marks.pop(),
            POP => _ = self.pop()?,
            POP_MARK => _ = self.pop_to_mark()?,
            PUT | BINPUT | LONG_BINPUT | MEMOIZE => {
                let key = self.memo_key(code)?;
                self.memo.insert(key, self.top()?);
            }
            APPEND | APPENDS | ADDITEMS => {
                let more = if code == APPEND { self.pop_many(1) } else { self.pop_to_mark() }?;
                match self.heap.node_mut(self.top()?) {
                    Some(Node::Sequence(_, items)) => items.extend(more),
                    Some(Node::Object(object)) => object.items.extend(more),
                    _ => {
                        return Err(self.damaged("items are appended to something that is no list"));
                    }
                }
            }
            SETITEM | SETITEMS => {
                let more = if code == SETITEM { self.pop_many(2) } else { self.pop_pairs() }?;
                match self.heap.node_mut(self.top()?) {
                    Some(Node::Dict(dict)) => dict.pairs.extend(more),
                    Some(Node::Object(object)) => object.pairs.extend(more),
                    _ => return Err(self.damaged("items are set in something that is no dict")),
                }
            }
            BUILD => {
                let (state, target) = (self.pop()?, self.top()?);
                match self.heap.node_mut(target) {
                    Some(Node::Dict(dict)) => dict.state = state,
                    Some(Node::Tensor(tensor)) => tensor.state = state,
                    Some(Node::Object(object)) => {
                        object.state = state;
                        globals::finish(target, self.heap, self.storages)?;
                    }
                    _ => return Err(self.damaged("state is set on something that takes none")),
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
    fn value(&mut self, code: u8) -> Result<Ref> {
        let node = match code {
            DUP => return self.top(),
            GET | BINGET | LONG_BINGET => {
                let key = self.memo_key(code)?;
                let value = self.memo.get(&key).copied();
                return value.ok_or_else(|| self.damaged("it recalls an unknown value"));
            }
            NONE => return Ok(Ref::None),
            NEWTRUE | NEWFALSE => return Ok(Ref::Bool(code == NEWTRUE)),
            BININT1 | BININT2 | BININT | LONG1 | LONG4 | INT | LONG | FLOAT | BINFLOAT => {
                return self.number(code);
            }
            SHORT_BINUNICODE | SHORT_BINSTRING => self.counted(1, Spelling::Text)?,
            BINUNICODE | BINSTRING => self.counted(4, Spelling::Text)?,
            BINUNICODE8 => self.counted(8, Spelling::Text)?,
            SHORT_BINBYTES => self.counted(1, Spelling::Bytes)?,
            BINBYTES => self.counted(4, Spelling::Bytes)?,
            BINBYTES8 => self.counted(8, Spelling::Bytes)?,
            BYTEARRAY8 => self.counted(8, Spelling::ByteArray)?,
            STRING => Spelling::Text.node(self.parsed(literals::unquote)?),
            UNICODE => Node::Text(self.parsed(literals::unescape)?.into()),
            EMPTY_TUPLE => Node::Sequence(Kind::Tuple, Vec::new()),
            EMPTY_LIST => Node::Sequence(Kind::List, Vec::new()),
            EMPTY_SET => Node::Sequence(Kind::Set, Vec::new()),
            TUPLE1..=TUPLE3 => {
                Node::Sequence(Kind::Tuple, self.pop_many(usize::from(code - TUPLE1) + 1)?)
            }
            TUPLE => Node::Sequence(Kind::Tuple, self.pop_to_mark()?),
            LIST => Node::Sequence(Kind::List, self.pop_to_mark()?),
            FROZENSET => Node::Sequence(Kind::Set, self.pop_to_mark()?),
            EMPTY_DICT | DICT => {
                let pairs = if code == DICT { self.pop_pairs()? } else { Vec::new() };
                return self.heap.add_dict(Kind::Dict, pairs);
            }
            GLOBAL => self.spelled_global()?,
            STACK_GLOBAL => {
                let [name, module] = [self.pop()?, self.pop()?].map(|part| self.heap.text(part));
                let (Some(module), Some(name)) = (module, name) else {
                    return Err(self.damaged("a global's name is no string"));
                };
                let (global, bytes) = (globals::named(module, name), module.len() + name.len());
                self.heap.hold(bytes as u64).map(|()| global)?
            }
            EXT1..=EXT4 => {
                let number = self.input.unsigned(1 << (code - EXT1))?;
                globals::named("copyreg", &format!("extension{number}"))
            }
            PERSID | BINPERSID => {
                let id = match code {
                    PERSID => literals::persistent_id(&self.input.line(self.heap)?, self.heap)?,
                    _ => self.pop()?,
                };
                return self.storages.resolve(id, self.heap);
            }
            INST | OBJ | REDUCE | NEWOBJ | NEWOBJ_EX => return self.call(code),
            _ => return Err(self.damaged(&format!("{code:#04x} is no opcode of a checkpoint"))),
        };
        self.heap.add(node)
    }

    fn number(&mut self, code: u8) -> Result<Ref> {
        Ok(match code {
            BININT1 => Ref::Int(self.input.unsigned(1)? as i64),
            BININT2 => Ref::Int(self.input.unsigned(2)? as i64),
            BININT => Ref::Int((self.input.unsigned(4)? as i32).into()),
            BINFLOAT => Ref::Float(f64::from_bits(self.input.unsigned(8)?.swap_bytes())),
            FLOAT => Ref::Float(self.parsed(|line| str::from_utf8(line).ok()?.parse().ok())?),
            LONG1 | LONG4 => {
                let len = self.input.unsigned(if code == LONG1 { 1 } else { 4 })?;
                literals::signed(self.input.bytes(len, self.heap)?, self.heap)?
            }
            _ => literals::decimal(&self.input.line(self.heap)?, self.heap)
                .ok_or_else(|| self.damaged("an integer is spelled wrongly"))??,
        })
    }

    fn call(&mut self, code: u8) -> Result<Ref> {
        let (arguments, callee) = match code {
            INST | OBJ => {
                let mut arguments = self.pop_to_mark()?;
                let class = match code {
                    INST => self.spelled_global().and_then(|class| self.heap.add(class))?,
                    _ if arguments.is_empty() => {
                        return Err(self.damaged("an instance has no class"));
                    }
                    _ => arguments.remove(0),
                };
                (self.heap.add_tuple(arguments)?, class)
            }
            NEWOBJ_EX => {
                let both = self.pop_many(2)?;
                (self.heap.add_tuple(both)?, self.pop()?)
            }
            _ => (self.pop()?, self.pop()?),
        };
        if self.heap.sequence(arguments).is_none() {
            return Err(self.damaged("a call's arguments are no tuple"));
        }
        match self.heap.node(callee) {
            Some(Node::Global(_)) => globals::call(callee, arguments, self.heap, self.storages),
            // Such as a class method, which is fetched by a call of its own.
            Some(Node::Object(_)) => self.heap.add_opaque("operator.call", vec![callee, arguments]),
            _ => Err(self.damaged("it calls something that is no global")),
        }
    }

    fn memo_key(&mut self, code: u8) -> Result<u64> {
        match code {
            MEMOIZE => Ok(self.memo.len() as u64),
            BINPUT | BINGET => self.input.unsigned(1),
            LONG_BINPUT | LONG_BINGET => self.input.unsigned(4),
            _ => self.parsed(|line| str::from_utf8(line).ok()?.parse().ok()),
        }
    }

    fn counted(&mut self, width: usize, spelling: Spelling) -> Result<Node> {
        self.input.counted(width, spelling, self.heap)
    }

    fn parsed<T>(&mut self, parse: impl FnOnce(&[u8]) -> Option<T>) -> Result<T> {
        parse(&self.input.line(self.heap)?)
            .ok_or_else(|| self.damaged("a value is spelled wrongly"))
    }

    fn spelled_global(&mut self) -> Result<Node> {
        let (module, name) = (self.input.line(self.heap)?, self.input.line(self.heap)?);
        Ok(globals::named(&String::from_utf8_lossy(&module), &String::from_utf8_lossy(&name)))
    }

    /// Where the last `count` values start.
    fn start_of_last(&self, count: usize) -> Result<usize> {
        let floor = self.marks.last().copied().unwrap_or(0);
        let start = self.stack.len().checked_sub(count).filter(|&start| start >= floor);
        start.ok_or_else(|| self.damaged("an instruction lacks its operands"))
    }

    fn top(&self) -> Result<Ref> {
        Ok(self.stack[self.start_of_last(1)?])
    }

    fn pop(&mut self) -> Result<Ref> {
        Ok(self.stack.remove(self.start_of_last(1)?))
    }

    fn pop_many(&mut self, count: usize) -> Result<Vec<Ref>> {
        Ok(self.stack.drain(self.start_of_last(count)?..).collect())
    }

    fn pop_to_mark(&mut self) -> Result<Vec<Ref>> {
        let mark = self.marks.pop().ok_or_else(|| self.damaged("a mark is missing"))?;
        Ok(self.stack.drain(mark..).collect())
    }

    fn pop_pairs(&mut self) -> Result<Vec<Ref>> {
        let pairs = self.pop_to_mark()?;
        if pairs.len() % 2 == 0 { Ok(pairs) } else { Err(self.damaged("a key has no value")) }
    }

    fn damaged(&self, how: &str) -> Error {
        self.input.damaged(how)
    }
}
