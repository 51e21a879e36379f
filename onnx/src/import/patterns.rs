//! Telling masks, frequencies and position tables from weights by their values, where an exporter has left no label.

use super::uses::Fate;
use wengert_core::{Array, DType, Result};
use wengert_ops::{Tensor, raw};

/// No trained weight is this large, and masks use it, or more, for minus infinity.
const HUGE: f64 = 1e9;

/// Whether the float `array`, given what the graph does with it, can only be a mask or a table of constants.
pub(super) fn is_fixed(array: &Array, fate: Fate) -> Result<bool> {
    let x = raw::tensor(array.clone()).squeeze(..)?;
    if x.numel() < 2 {
        return Ok(false);
    }
    let (least, greatest) = (x.min(..)?.item::<f64>()?, x.max(..)?.item::<f64>()?);
    Ok(match x.ndim() {
        _ if least <= -HUGE || greatest >= HUGE => true,
        _ if least == greatest => false,
        1 => !fate.is_no_angle && is_frequencies(&x.to_vec()?),
        _ => (!fate.is_weight && is_two_valued(&x, [least, greatest])?) || is_triangular(&x)? || is_sinusoids(&x)?,
    })
}

/// Whether `values` fall from 1 or less toward 0, as the frequencies of rotary and sinusoidal positions do.
fn is_frequencies(values: &[f64]) -> bool {
    let falls = values.windows(2).all(|pair| pair[0] > pair[1] && pair[1] > 0.0);
    falls && (values[0] == 1.0 || (values[0] < 1.0 && values.len() >= 8))
}

/// Whether each element is one of two values, of which one is zero.
fn is_two_valued(x: &Tensor, [least, greatest]: [f64; 2]) -> Result<bool> {
    Ok((least == 0.0 || greatest == 0.0) && x.eq(least)?.logical_or(x.eq(greatest)?)?.all(..)?.item()?)
}

/// Whether each square matrix is zero on one side of its diagonal, and nowhere on the other.
fn is_triangular(x: &Tensor) -> Result<bool> {
    let &[.., rows, columns] = x.shape() else { return Ok(false) };
    let corner = |row: usize, column: usize| x.select(-2, row)?.select(-1, column)?.any(..)?.item::<bool>();
    if rows != columns || rows < 3 || corner(0, rows - 1)? == corner(rows - 1, 0)? {
        return Ok(false);
    }
    let filled = if corner(rows - 1, 0)? { x.ne(0)? } else { x.mt()?.ne(0)? };
    let off_diagonal = Tensor::eye(rows, DType::Bool)?.logical_not()?;
    let lower = Tensor::ones([rows, rows], DType::Bool)?.tril()?;
    Ok(!filled.ne(lower)?.logical_and(off_diagonal)?.any(..)?.item::<bool>()?)
}

/// Whether each column is a sine wave, or a straight line, in the position of its row. Such a column `t` satisfies
/// `t[p - 1] + t[p + 1] = c * t[p]` for some `c`.
fn is_sinusoids(x: &Tensor) -> Result<bool> {
    // Some tables have a row of zeros for padding among their first two.
    let (len, tolerance) = (x.shape()[0], if x.dtype().size() == 2 { 3e-2 } else { 1e-4 });
    let first = if len >= 8 { 2 } else { 0 };
    let rows = (len - first).min(8);
    if rows < 4 {
        return Ok(false);
    }
    let table = x.narrow(0, first, rows)?.flatten(1..)?;
    let table = table.narrow(1, 0, table.shape()[1].min(4096))?.to(DType::F64)?;
    let [before, here, after] = [0, 1, 2].map(|start| table.narrow(0, start, rows - 2));
    let (here, around) = (here?, before?.add(after?)?);
    let factors = here.mul(&around)?.sum(0)?.div(here.square()?.sum(0)?.clamp_min(f64::MIN_POSITIVE)?)?;
    let misfit = around.sub(here.mul(factors)?)?.abs()?.max(..)?.item::<f64>()?;
    let change = table.diff(0)?.abs()?.max(..)?.item::<f64>()?;
    Ok(misfit < tolerance * change)
}
