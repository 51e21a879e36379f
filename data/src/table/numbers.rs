//! Numbers as spreadsheets write them.

use wengert_core::{DType, Result, Scalar, bf16, f16};
use wengert_ops::Tensor;

/// The mark before the fraction of a number. The other mark, a space or an apostrophe may separate thousands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum DecimalMark {
    /// As in `1,234.5`.
    Point,
    /// As in `1.234,5`.
    Comma,
}

impl DecimalMark {
    /// The mark of the first cell that is a number with only one of the marks.
    pub(super) fn shown_by<'a>(cells: impl Iterator<Item = &'a str>) -> Option<Self> {
        // A last point may mark an ordinal.
        cells.filter(|cell| !cell.ends_with('.')).find_map(|cell| match readings(cell) {
            [Some(_), None] => Some(Self::Point),
            [None, Some(_)] => Some(Self::Comma),
            _ => None,
        })
    }
}

pub(super) fn is_missing(cell: &str) -> bool {
    ["", "NA", "N/A", "#N/A", "NaN", "null"].iter().any(|word| cell.eq_ignore_ascii_case(word))
}

/// The number in `cell` if the decimal mark is a point, and if it is a comma.
pub(super) fn readings(cell: &str) -> [Option<Scalar>; 2] {
    match cell.parse() {
        Ok(whole) => [Some(Scalar::Int(whole)); 2],
        Err(_) => [read(cell, '.', ','), read(cell, ',', '.')],
    }
}

fn read(cell: &str, decimal: char, thousands: char) -> Option<Scalar> {
    let (sign, unsigned) = cell.strip_prefix(['-', '\u{2212}']).map_or(("", cell), |rest| ("-", rest));
    let (whole, fraction) = unsigned.split_once(decimal).map_or((unsigned, None), |(whole, rest)| (whole, Some(rest)));
    let groups = Vec::from_iter(whole.split([thousands, ' ', '\'', '\u{2019}', '\u{a0}', '\u{202f}']));
    if let [first, rest @ ..] = &groups[..]
        && !rest.is_empty()
    {
        let is_digits = |group: &&str| group.bytes().all(|byte| byte.is_ascii_digit());
        let leads = (1..=3).contains(&first.len()) && !first.starts_with('0');
        (leads && groups.iter().all(is_digits) && rest.iter().all(|group| group.len() == 3)).then_some(())?;
    }
    let plain = [sign, &groups.concat(), fraction.map_or("", |_| "."), fraction.unwrap_or("")].concat();
    let float = || plain.parse().ok().filter(|value: &f64| value.is_finite()).map(Scalar::Float);
    plain.parse().ok().map(Scalar::Int).or_else(float)
}

/// The largest magnitude that a dtype other than an integer holds.
pub(super) fn largest(dtype: DType) -> f64 {
    match dtype {
        DType::F16 => f16::MAX.into(),
        DType::BF16 => bf16::MAX.into(),
        DType::F32 | DType::ComplexF32 => f32::MAX.into(),
        _ => f64::MAX,
    }
}

/// A vector of `numbers`, which fit `dtype`. Integers do not pass through floats, so long ids stay exact.
pub(super) fn to_tensor(numbers: &[Scalar], dtype: DType) -> Result<Tensor> {
    let parts = numbers.iter().map(|number| match *number {
        Scalar::Int(value) => (value, value as f64),
        Scalar::Float(value) => (value as i128, value),
        _ => unreachable!("a cell holds an integer or a float"),
    });
    match dtype.is_integer() {
        true => Tensor::from_vec(parts.map(|(whole, _)| whole as i64).collect(), numbers.len())?.to(dtype),
        false => Tensor::from_vec(parts.map(|(_, float)| float).collect(), numbers.len())?.to(dtype),
    }
}
