//! From a text file to training examples.

use anyhow::{Result, ensure};
use std::path::Path;
use wengert::Tensor;
use wengert::data::{Dataset, from_fn};

pub fn read(path: &Path) -> Result<String> {
    decode(&std::fs::read(path)?)
}

/// The text, without what depends on how it was saved: the byte order mark, the kind of line ends, and space around it.
fn decode(bytes: &[u8]) -> Result<String> {
    let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
    ensure!(!malformed && !text.contains('\0'), "this is not UTF-8 text; save it as UTF-8");
    ensure!(!text.trim().is_empty(), "the file has no text");
    Ok(text.trim().replace("\r\n", "\n").replace('\r', "\n"))
}

/// Windows of `context` tokens that cover the text, each with the token that follows each of its own. The last one
/// overlaps its neighbour, so that all have one length.
pub fn windows(tokens: &[u32], context: usize) -> Result<impl Dataset<Item = (Tensor, Tensor)> + use<>> {
    ensure!(tokens.len() > 1, "the text is too short: it takes two tokens to predict one");
    let predicted = tokens.len() - 1;
    let (tokens, width) = (Tensor::new(tokens).to(wengert::DType::I64)?, context.min(predicted));
    Ok(from_fn(predicted.div_ceil(width), move |window| {
        let start = (window * width).min(predicted - width);
        Ok((tokens.narrow(0, start, width)?, tokens.narrow(0, start + 1, width)?))
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_text_is_the_same_however_it_was_saved() -> Result<()> {
        let utf16: Vec<u8> = "\u{feff}café\r\nau lait".encode_utf16().flat_map(u16::to_le_bytes).collect();
        for bytes in
            ["café\nau lait\n".as_bytes(), "\u{feff}café\r\nau lait\r\n".as_bytes(), "café\rau lait".as_bytes(), &utf16]
        {
            assert_eq!(decode(bytes)?, "café\nau lait");
        }
        for (bytes, problem) in
            [(&b"caf\xe9"[..], "UTF-8"), (b"a\0b\0", "UTF-8"), (b"", "no text"), (b" \n", "no text")]
        {
            assert!(decode(bytes).unwrap_err().to_string().contains(problem));
        }
        Ok(())
    }

    #[test]
    fn windows_predict_every_token_but_the_first() -> Result<()> {
        let tokens = [10, 11, 12, 13, 14, 15];
        let (inputs, targets) = windows(&tokens, 2)?.get_batch(&[0, 1, 2])?;
        assert_eq!(inputs, Tensor::new([[10i64, 11], [12, 13], [13, 14]]));
        assert_eq!(targets, inputs + 1);
        assert_eq!((windows(&tokens, 2)?.len(), windows(&tokens, 5)?.len()), (3, 1));
        assert_eq!(windows(&tokens, 1024)?.get(0)?.1, Tensor::new([11i64, 12, 13, 14, 15]));
        assert!(windows(&[10], 2).is_err());
        Ok(())
    }
}
