//! What the readers of all formats share: their result, and helpers for looking at a file's first bytes.

use crate::StateDict;
use wengert_core::{Result, bail};
use wengert_ops::Tensor;

/// What a file holds.
pub(crate) enum Contents {
    Tensor(Tensor),
    State(StateDict),
}

impl Contents {
    pub(crate) fn into_state(self) -> Result<StateDict> {
        match self {
            Self::State(state) => Ok(state),
            Self::Tensor(_) => bail!(Io, "the file holds one tensor with no name; read it with `io::load_tensor`"),
        }
    }
}

/// `bytes` without a leading byte-order mark and white space, which editors may add.
pub(crate) fn as_text(bytes: &[u8]) -> &[u8] {
    bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes).trim_ascii_start()
}

/// The first bytes of a file, fit for a message.
pub(crate) fn excerpt(bytes: &[u8]) -> String {
    let bytes = &bytes[..bytes.len().min(80)];
    match str::from_utf8(bytes) {
        Ok(text) => format!("{:?}", text.trim()),
        Err(_) => format!("\"{}\"", bytes[..bytes.len().min(16)].escape_ascii()),
    }
}
