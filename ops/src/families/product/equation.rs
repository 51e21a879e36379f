//! The notation of `einsum`.

use crate::internal::*;
use std::fmt;

/// The name of a dim. Dims with one label run together.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Label {
    Letter(char),
    /// A dim with no letter. The dims of an ellipsis count from its end, so they line up as in broadcasting.
    Unnamed(usize),
}

impl fmt::Display for Label {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Letter(letter) => write!(f, "`{letter}`"),
            Self::Unnamed(from_end) => write!(f, "dim -{} of the ellipsis", from_end + 1),
        }
    }
}

/// The labels of the dims of each operand, and of the result.
pub(super) struct Equation {
    pub inputs: Vec<Vec<Label>>,
    pub output: Vec<Label>,
}

impl Equation {
    /// Reads `text` as an equation for `operands`.
    pub(super) fn parse(text: &str, operands: &[Tensor]) -> Result<Self> {
        let text: String = text.split_whitespace().collect();
        let (left, right) = text.split_once("->").map_or((&*text, None), |(left, right)| (left, Some(right)));
        let (named, given) = (left.split(',').count(), operands.len());
        ensure!(named == given, Value, "`{text}` is an equation for {named} operands, but there are {given}");

        let input = |(subscripts, operand): (&str, &Tensor)| {
            let letters = labels(subscripts, 0)?.len();
            let labels = labels(subscripts, operand.ndim().saturating_sub(letters))?;
            ensure!(labels.len() == operand.ndim(), Shape, "`{subscripts}` does not fit shape {:?}", operand.shape());
            Ok(labels)
        };
        let inputs = left.split(',').zip(operands).map(input).collect::<Result<Vec<_>>>()?;
        let all = inputs.concat();
        let unnamed = (0..).take_while(|&from_end| all.contains(&Label::Unnamed(from_end))).count();

        let output = match right {
            Some(subscripts) => labels(subscripts, unnamed)?,
            None => {
                let once = ('A'..='Z').chain('a'..='z').filter(|&letter| left.matches(letter).count() == 1);
                labels(&format!("...{}", once.collect::<String>()), unnamed)?
            }
        };
        for (position, label) in output.iter().enumerate() {
            ensure!(all.contains(label), Value, "{label} is in the result of `{text}` but in no operand");
            ensure!(!output[..position].contains(label), Value, "{label} is twice in the result of `{text}`");
        }
        Ok(Self { inputs, output })
    }
}

/// The labels of one tensor, whose ellipsis, if it has one, stands for `unnamed` dims.
fn labels(subscripts: &str, unnamed: usize) -> Result<Vec<Label>> {
    let (before, unnamed, after) = match subscripts.split_once("...") {
        Some((before, after)) => (before, unnamed, after),
        None => (subscripts, 0, ""),
    };
    ensure!(
        before.chars().chain(after.chars()).all(|letter| letter.is_ascii_alphabetic()),
        Value,
        "`{subscripts}` must be made of the letters a to z and A to Z, and at most one `...`"
    );
    let ellipsis = (0..unnamed).rev().map(Label::Unnamed);
    Ok(before.chars().map(Label::Letter).chain(ellipsis).chain(after.chars().map(Label::Letter)).collect())
}
