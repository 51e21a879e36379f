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

            0x8c | b'U' => self.text(1)?, // SHORT_BINUNICODE, SHORT_BINSTRING
            b'X' | b'T' => self.text(4)?, // BINUNICODE, BINSTRING
            0x8d => self.text(8)?,        // BINUNICODE8
            b'C' => self.counted(1).map(|_| Value::Other)?, // SHORT_BINBYTES
            b'B' => self.counted(4).map(|_| Value::Other)?, // BINBYTES
            0x8e | 0x96 => self.counted(8).map(|_| Value::Other)?, // BINBYTES8, BYTEARRAY8

            b')' | b']' => self.objects.add(Object::List(Vec::new())), // EMPTY_TUPLE, EMPTY_LIST
            b'}' => self.objects.add(Object::Dict(Vec::new())),        // EMPTY_DICT
            0x8f => Value::Other,                                      // EMPTY_SET
            0x91 => self.pop_to_mark().map(|_| Value::Other)?,         // FROZENSET
            // TUPLE; TUPLE1 to TUPLE3
            b't' | 0x85..=0x87 => {
                let items = if code == b't' { self.pop_to_mark() } else { self.pop_many(usize::from(code - 0x84)) }?;
                self.objects.add(Object::List(items))
            }

            b'h' => self.recall(1)?, // BINGET
            b'j' => self.recall(4)?, // LONG_BINGET

            // GLOBAL, and INST, which also names a class
            b'c' | b'i' => {
                let global = Global::named(&self.line()?, &self.line()?)?;
                if code == b'c' { Value::Global(global) } else { return Err(damaged("it makes an instance")) }
            }
            // STACK_GLOBAL
            0x93 => {
                let (name, module) = (self.pop()?, self.pop()?);
                Value::Global(Global::named(self.objects.text(module)?, self.objects.text(name)?)?)
            }
            // REDUCE
            b'R' => {
                let (arguments, function) = (self.pop()?, self.pop()?);
                self.objects.call(function, arguments)?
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
            0x80 => self.number(1).map(drop)?,            // PROTO
            0x95 => self.number(8).map(drop)?,            // FRAME
            b'(' => self.marks.push(self.stack.len()),    // MARK
            b'0' => self.pop().map(drop)?,                // POP
            b'1' | 0x90 => self.pop_to_mark().map(drop)?, // POP_MARK, ADDITEMS
            // BINPUT, LONG_BINPUT, MEMOIZE
            b'q' | b'r' | 0x94 => {
                let index = match code {
                    b'q' => self.number(1)?,
                    b'r' => self.number(4)?,
                    _ => self.memo.len() as u64,
                };
                self.memo.insert(index, self.top()?);
            }
            // APPEND, SETITEM, APPENDS, SETITEMS
            b'a' | b's' | b'e' | b'u' => {
                let items = match code {
                    b'a' => self.pop_many(1),
                    b's' => self.pop_many(2),
                    _ => self.pop_to_mark(),
                }?;
                match (code, self.objects.get_mut(self.top()?)) {
                    (b'a' | b'e', Some(Object::List(list))) => list.extend(items),
                    (b's' | b'u', Some(Object::Dict(dict))) if items.len() % 2 == 0 => dict.extend(items.as_chunks().0),
                    _ => return Err(damaged("it adds items to what cannot hold them")),
                }
            }
            // BUILD, which sets attributes, such as the `_metadata` of a state dict
            b'b' => {
                self.pop()?;
                let Some(Object::Dict(_)) = self.objects.get(self.top()?) else {
                    return Err(damaged("it sets the state of what is not a dict"));
                };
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

    fn text(&mut self, width: usize) -> Result<Value> {
        let bytes = self.counted(width)?;
        Ok(self.objects.add(Object::Text(String::from_utf8_lossy(&bytes).into())))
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
