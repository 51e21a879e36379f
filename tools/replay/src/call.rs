//! The arguments of one step, taken as Python would bind them.

use crate::value::{FromValue, Value};
use std::collections::{BTreeMap, VecDeque};

/// Why a step has no value.
pub enum Failure {
    /// Wengert returned this error.
    Refused(String),
    /// Wengert's types cannot express the arguments, so it was not called.
    RuledOut(String),
    /// This program does not know the op or one of its arguments.
    Unsupported(String),
}

pub type Result<T = Value> = std::result::Result<T, Failure>;

impl Failure {
    /// A refusal becomes the step's value; anything unsupported ends the request.
    pub fn into_value(self) -> std::result::Result<Value, String> {
        match self {
            Self::Refused(message) => Ok(Value::Error(message)),
            Self::RuledOut(message) => Ok(Value::Error(format!("replay: {message}"))),
            Self::Unsupported(what) => Err(what),
        }
    }
}

impl From<wengert::Error> for Failure {
    fn from(error: wengert::Error) -> Self {
        Self::Refused(error.to_string())
    }
}

/// One step. Its arguments are taken in the order of PyTorch's signature, each by position or else by name.
pub struct Call<'a> {
    /// PyTorch's name, without `nn.functional.` or `special.`
    pub op: &'a str,
    positional: VecDeque<Value>,
    keywords: BTreeMap<String, Value>,
}

impl<'a> Call<'a> {
    pub fn new(op: &'a str, positional: VecDeque<Value>, keywords: BTreeMap<String, Value>) -> Self {
        // The functional `unfold` is not the view of that name.
        let op = if op == "nn.functional.unfold" { "im2col" } else { op };
        let op = op.trim_start_matches("nn.functional.").trim_start_matches("special.");
        Self { op, positional, keywords }
    }

    /// The next argument, or `None` if it is missing or null.
    pub fn opt<T: FromValue>(&mut self, name: &str) -> Result<Option<T>> {
        match self.positional.pop_front().or_else(|| self.keywords.remove(name)) {
            None | Some(Value::Null) => Ok(None),
            Some(value) => T::from_value(value)
                .map(Some)
                .ok_or_else(|| self.refuse(&format!("the type of `{name}` rules this out"))),
        }
    }

    /// The next argument, which must be there.
    pub fn get<T: FromValue>(&mut self, name: &str) -> Result<T> {
        self.opt(name)?.ok_or_else(|| self.refuse(&format!("`{name}` is missing")))
    }

    /// The next argument, or its default.
    pub fn or<T: FromValue>(&mut self, name: &str, default: T) -> Result<T> {
        Ok(self.opt(name)?.unwrap_or(default))
    }

    /// The next argument, which is a tensor.
    pub fn tensor(&mut self, name: &str) -> Result<wengert::Tensor> {
        self.get(name)
    }

    /// Passes the next argument to a builder method of `options`, if it is there.
    pub fn set<O, T: FromValue>(&mut self, options: O, name: &str, method: impl FnOnce(O, T) -> O) -> Result<O> {
        Ok(match self.opt(name)? {
            Some(value) => method(options, value),
            None => options,
        })
    }

    /// The next argument, which is one of the named `choices`.
    pub fn choice<T: Copy>(&mut self, name: &str, choices: &[(&str, T)]) -> Result<Option<T>> {
        let Some(word) = self.opt::<String>(name)? else { return Ok(None) };
        let found = choices.iter().find(|(choice, _)| *choice == word);
        found.map(|&(_, choice)| Some(choice)).ok_or_else(|| self.refuse(&format!("`{word}` is no {name}")))
    }

    /// The remaining positional arguments, or the one list that stands for them.
    pub fn rest<T: FromValue>(&mut self, name: &str) -> Result<Vec<T>> {
        if self.positional.len() > 1 {
            self.positional = [Value::List(std::mem::take(&mut self.positional).into())].into();
        }
        self.get(name)
    }

    /// Whether the op is an in-place form.
    pub fn in_place(&self) -> bool {
        self.op.ends_with('_')
    }

    /// Whether the next argument is there.
    pub fn has(&self, name: &str) -> bool {
        !matches!(self.positional.front().or_else(|| self.keywords.get(name)), None | Some(Value::Null))
    }

    /// Whether the next argument is given as null, for the few where that is not the default.
    pub fn is_null(&self, name: &str) -> bool {
        matches!(self.positional.front().or_else(|| self.keywords.get(name)), Some(Value::Null))
    }

    /// A refusal of arguments that the API cannot express.
    pub fn refuse(&self, why: &str) -> Failure {
        Failure::RuledOut(format!("{}: {why}", self.op))
    }

    pub fn check_all_used(&self) -> Result<()> {
        match (self.keywords.keys().next(), self.positional.len()) {
            (Some(name), _) => Err(Failure::Unsupported(format!("the keyword `{name}` of {}", self.op))),
            (None, 0) => Ok(()),
            (None, count) => Err(Failure::Unsupported(format!("the last {count} arguments of {}", self.op))),
        }
    }
}
