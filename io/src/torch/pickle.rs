//! Interprets a pickle, in protocols 2 to 5. Most instructions move values on a stack; those that could run code are
//! handed to [`Objects`], which builds data instead.
//!
//! The pickle crates either lack the persistent ids that name storages, or put no bound on what a file can make them
//! do.

use super::objects::{Global, Object, Objects, Value};
use std::collections::HashMap;
use std::io::{BufRead, ErrorKind, Read};
use wengert_core::{Error, Result, bail, ensure, error};

/// A tensor takes about 35 instructions.
const MAX_INSTRUCTIONS: u64 = 1 << 24;
/// This limit matters only for a compressed pickle, which PyTorch never writes.
const MAX_INSTRUCTIONS_PER_BYTE: u64 = 8;
const MAX_LINE_BYTES: u64 = 256;

/// What a pickle built.
pub(super) struct Pickle {
    pub objects: Objects,
    pub root: Value,
    pub instructions: u64,
}

impl Pickle {
    /// Reads up to the end of one pickle, in a file of `len` bytes.
    pub fn read(source: &mut dyn BufRead, len: u64) -> Result<Self> {
        let limit = len.saturating_mul(MAX_INSTRUCTIONS_PER_BYTE).min(MAX_INSTRUCTIONS);
        let (stack, marks, memo) = Default::default();
        let mut unpickler = Unpickler { source, stack, marks, memo, objects: Objects::default() };
        let mut instructions = 0;
        loop {
            instructions += 1;
            ensure!(
                instructions + unpickler.objects.copied <= limit,
                Io,
                "the pickle takes more than {limit} instructions, which is the limit for this file"
            );
            match unpickler.bytes()? {
                [b'.'] => return Ok(Self { root: unpickler.pop()?, objects: unpickler.objects, instructions }),
                [code] => unpickler.run(code)?,
            }
        }
    }
}

struct Unpickler<'a> {
    source: &'a mut dyn BufRead,
    stack: Vec<Value>,
    /// The height of the stack at each mark that is still open.
    marks: Vec<usize>,
    /// A map rather than a vector, since the file chooses the indices.
    memo: HashMap<u64, Value>,
    objects: Objects,
}

fn cut_short() -> Error {
    error!(Io, "the pickle is cut short")
}

pub(super) fn damaged(cause: &str) -> Error {
    error!(Io, "the pickle is damaged: {cause}")
}

impl Unpickler<'_> {
    /// Each arm has the name of its instruction in Python's `pickletools`.
    fn run(&mut self, code: u8) -> Result<()> {
        let value = match code {
            b'N' => Value::None,                                           // NONE
            0x88 | 0x89 => Value::Bool(code == 0x88),                      // NEWTRUE, NEWFALSE
            b'K' => Value::Int(self.number(1)? as i64),                    // BININT1
            b'M' => Value::Int(self.number(2)? as i64),                    // BININT2
            b'J' => Value::Int(i32::from_le_bytes(self.bytes()?).into()),  // BININT
            0x8a => integer(&self.counted(1)?),                            // LONG1
            0x8b => integer(&self.counted(4)?),                            // LONG4
            b'I' => self.line()?.parse().map_or(Value::Other, Value::Int), // INT
            b'G' => self.number(8).map(|_| Value::Other)?,                 // BINFLOAT

            0x8c | b'U' => self.text(1)?,        // SHORT_BINUNICODE, SHORT_BINSTRING
            b'X' | b'T' => self.text(4)?,        // BINUNICODE, BINSTRING
            0x8d => self.text(8)?,               // BINUNICODE8
            b'C' => self.byte_string(1)?,        // SHORT_BINBYTES
            b'B' => self.byte_string(4)?,        // BINBYTES
            0x8e | 0x96 => self.byte_string(8)?, // BINBYTES8, BYTEARRAY8

            b')' | b']' | 0x8f => self.objects.add(Object::List(Vec::new())), // EMPTY_TUPLE, EMPTY_LIST, EMPTY_SET
            b'}' => self.objects.add(Object::Dict(Vec::new())),               // EMPTY_DICT
            // TUPLE, FROZENSET; TUPLE1 to TUPLE3
            b't' | 0x91 | 0x85..=0x87 => {
                let items = match code {
                    b't' | 0x91 => self.pop_to_mark(),
                    _ => self.pop_many(usize::from(code - 0x84)),
                }?;
                self.objects.add(Object::List(items))
            }

            b'h' => self.recall(1)?, // BINGET
            b'j' => self.recall(4)?, // LONG_BINGET

            b'c' => self.global()?, // GLOBAL
            // INST and OBJ, which make instances of the classes of Python 2
            b'i' | b'o' => {
                let mut items = self.pop_to_mark()?;
                let class = if code == b'i' || items.is_empty() { self.global()? } else { items.remove(0) };
                let arguments = self.objects.add(Object::List(items));
                self.objects.call(class, arguments)?
            }
            // STACK_GLOBAL
            0x93 => {
                let (name, module) = (self.pop()?, self.pop()?);
                Value::Global(Global::named(self.objects.text(module)?, self.objects.text(name)?)?)
            }
            // REDUCE, NEWOBJ, NEWOBJ_EX
            b'R' | 0x81 | 0x92 => {
                let keywords = if code == 0x92 { Some(self.pop()?) } else { None };
                let (arguments, function) = (self.pop()?, self.pop()?);
                let object = self.objects.call(function, arguments)?;
                keywords.into_iter().try_for_each(|keywords| self.objects.build(object, keywords))?;
                object
            }
            // BINPERSID
            b'Q' => {
                let id = self.pop()?;
                self.objects.storage(id)?
            }
            _ => return self.run_for_effect(code),
        };
        self.stack.push(value);
        Ok(())
    }

    /// The instructions that push nothing.
    fn run_for_effect(&mut self, code: u8) -> Result<()> {
        match code {
            0x80 => self.number(1).map(drop)?,         // PROTO
            0x95 => self.number(8).map(drop)?,         // FRAME
            b'(' => self.marks.push(self.stack.len()), // MARK
            b'0' => self.pop().map(drop)?,             // POP
            b'1' => self.pop_to_mark().map(drop)?,     // POP_MARK
            // BINPUT, LONG_BINPUT, MEMOIZE
            b'q' | b'r' | 0x94 => {
                let index = match code {
                    b'q' => self.number(1)?,
                    b'r' => self.number(4)?,
                    _ => self.memo.len() as u64,
                };
                self.memo.insert(index, self.top()?);
            }
            // APPEND, SETITEM, APPENDS, SETITEMS, ADDITEMS
            b'a' | b's' | b'e' | b'u' | 0x90 => {
                let items = match code {
                    b'a' => self.pop_many(1),
                    b's' => self.pop_many(2),
                    _ => self.pop_to_mark(),
                }?;
                let (are_pairs, (pairs, odd)) = (matches!(code, b's' | b'u'), items.as_chunks());
                match (are_pairs, self.objects.get_mut(self.top()?)) {
                    (false, Some(Object::List(list))) => list.extend(items),
                    (false, Some(Object::Instance(instance))) => instance.items.extend(items),
                    (true, Some(Object::Dict(dict))) if odd.is_empty() => dict.extend(pairs),
                    (true, Some(Object::Instance(instance))) if odd.is_empty() => instance.pairs.extend(pairs),
                    _ => return Err(damaged("it adds items to what cannot hold them")),
                }
            }
            // BUILD
            b'b' => {
                let state = self.pop()?;
                self.objects.build(self.top()?, state)?;
            }
            _ => bail!(Io, "the pickle is damaged, or older than protocol 2: it has the instruction {code:#04x}"),
        }
        Ok(())
    }

    fn top(&self) -> Result<Value> {
        self.stack.last().copied().ok_or_else(|| damaged("a value is missing"))
    }

    fn pop(&mut self) -> Result<Value> {
        let value = self.top()?;
        self.stack.pop();
        Ok(value)
    }

    fn pop_many(&mut self, count: usize) -> Result<Vec<Value>> {
        self.pop_down_to(self.stack.len().checked_sub(count))
    }

    fn pop_to_mark(&mut self) -> Result<Vec<Value>> {
        let height = self.marks.pop();
        self.pop_down_to(height)
    }

    fn pop_down_to(&mut self, height: Option<usize>) -> Result<Vec<Value>> {
        let height = height.filter(|&height| height <= self.stack.len());
        Ok(self.stack.drain(height.ok_or_else(|| damaged("a value is missing"))?..).collect())
    }

    fn recall(&mut self, width: usize) -> Result<Value> {
        let index = self.number(width)?;
        self.memo.get(&index).copied().ok_or_else(|| damaged("it recalls a value that it never stored"))
    }

    fn fill(&mut self, bytes: &mut [u8]) -> Result<()> {
        self.source.read_exact(bytes).map_err(|cause| match cause.kind() {
            ErrorKind::UnexpectedEof => cut_short(),
            _ => cause.into(),
        })
    }

    fn bytes<const N: usize>(&mut self) -> Result<[u8; N]> {
        let mut bytes = [0; N];
        self.fill(&mut bytes).map(|()| bytes)
    }

    /// An unsigned number of `width` bytes.
    fn number(&mut self, width: usize) -> Result<u64> {
        let mut bytes = [0; 8];
        self.fill(&mut bytes[..width]).map(|()| u64::from_le_bytes(bytes))
    }

    /// Bytes prefixed by a length of `width` bytes. Memory grows as the bytes arrive, so a false length allocates
    /// nothing.
    fn counted(&mut self, width: usize) -> Result<Vec<u8>> {
        let (count, mut bytes) = (self.number(width)?, Vec::new());
        self.source.take(count).read_to_end(&mut bytes)?;
        if bytes.len() as u64 == count { Ok(bytes) } else { Err(cut_short()) }
    }

    /// Text, or the bytes of a string of Python 2 that is not UTF-8.
    fn text(&mut self, width: usize) -> Result<Value> {
        let text = String::from_utf8(self.counted(width)?);
        Ok(self
            .objects
            .add(text.map_or_else(|other| Object::Bytes(other.into_bytes()), |text| Object::Text(text.into()))))
    }

    fn byte_string(&mut self, width: usize) -> Result<Value> {
        self.counted(width).map(|bytes| self.objects.add(Object::Bytes(bytes)))
    }

    fn global(&mut self) -> Result<Value> {
        Global::named(&self.line()?, &self.line()?).map(Value::Global)
    }

    fn line(&mut self) -> Result<String> {
        let mut line = Vec::new();
        self.source.take(MAX_LINE_BYTES).read_until(b'\n', &mut line)?;
        let line = line.strip_suffix(b"\n").ok_or_else(|| damaged("a name has no end"))?;
        Ok(String::from_utf8_lossy(line).into())
    }
}

/// A little-endian number in two's complement. A number of more than 64 bits cannot be a size or a key, so its value is
/// dropped.
fn integer(bytes: &[u8]) -> Value {
    if bytes.len() > 8 {
        return Value::Other;
    }
    let sign = if bytes.last().is_some_and(|&byte| byte >= 0x80) { -1 } else { 0 };
    Value::Int(bytes.iter().rfold(sign, |number, &byte| number << 8 | i64::from(byte)))
}
