//! Heuristics that tell masks, frequencies and position tables from weights by their values, where an exporter has left
//! no label.

use super::uses::Usage;
use wengert_core::{Array, DType, Error, Result};
use wengert_ops::{Tensor, raw};

/// No trained weight is this large, but masks use this magnitude or more for minus infinity.
const HUGE: f64 = 1e9;

/// Whether the float `array`, given what the graph does with it, can only be a mask or a table of constants.
pub(super) fn is_fixed(array: &Array, usage: Usage) -> Result<bool> {
    let x = raw::tensor(array.clone()).squeeze(..)?;
    if x.numel() < 2 {
        return Ok(false);
    }
    let (least, greatest) = (x.min(..)?.item::<f64>()?, x.max(..)?.item::<f64>()?);
    Ok(match x.ndim() {
        _ if least <= -HUGE || greatest >= HUGE => true,
        _ if least == greatest => false,
        1 => !usage.is_no_angle && is_frequencies(&x.to_vec()?),
        // A weight may be initialised as the identity, which looks like a mask.
        _ if usage.is_weight && nonzeros(&x)? <= x.shape()[0].max(x.shape()[1]) => false,
        _ => {
            let is_table = || Ok::<_, Error>(is_sinusoids(&x)? || is_sinusoids(&x.transpose(0, -1)?)?);
            let is_in_unit_range = least >= -1.0 && greatest == 1.0;
            is_two_valued(&x, [least, greatest])?
                || is_banded(&x)?
                || is_table()?
                || (is_in_unit_range && !usage.is_weight && starts_at_position_zero(&x)?)
        }
    })
}

fn nonzeros(x: &Tensor) -> Result<usize> {
    Ok(x.count_nonzero(..)?.item::<u64>()? as usize)
}

/// The mask that an exporter has multiplied into the weight `array`, assumed if at least 5% of its elements are zero.
pub(super) fn folded_mask(array: &Array) -> Result<Option<Array>> {
    let x = raw::tensor(array.clone());
    let kept = nonzeros(&x)?;
    if x.ndim() < 2 || kept == 0 || (x.numel() - kept) * 20 < x.numel() {
        return Ok(None);
    }
    let is_identity = is_two_valued(&x, [x.min(..)?.item()?, x.max(..)?.item()?])?;
    (!is_identity).then(|| raw::row_major(&x.ne(0)?.to(x.dtype())?)).transpose()
}

/// Whether `values` fall from 1 or less toward 0, as the frequencies of rotary and sinusoidal positions do.
fn is_frequencies(values: &[f64]) -> bool {
    let falls = values.windows(2).all(|pair| pair[0] > pair[1] && pair[1] > 0.0);
    let is_geometric =
        values.len() > 2 && values.windows(3).all(|it| (it[0] * it[2] / (it[1] * it[1]) - 1.0).abs() < 1e-2);
    falls && (values[0] == 1.0 || (values[0] < 1.0 && (values.len() >= 8 || is_geometric)))
}

/// Whether each element is one of two values, of which one is zero.
fn is_two_valued(x: &Tensor, [least, greatest]: [f64; 2]) -> Result<bool> {
    Ok((least == 0.0 || greatest == 0.0) && x.eq(least)?.logical_or(x.eq(greatest)?)?.all(..)?.item()?)
}

/// Whether each square matrix has whole diagonals of zeros and no others, as a causal or a sliding-window mask has, or
/// is constant along each diagonal, as a bias by distance is.
fn is_banded(x: &Tensor) -> Result<bool> {
    let &[.., rows, columns] = x.shape() else { return Ok(false) };
    let is_toeplitz = |x: &Tensor| {
        let corner = |start: usize| x.narrow(-2, start, rows - 1)?.narrow(-1, start, rows - 1);
        corner(0)?.equal(&corner(1)?)
    };
    Ok(rows == columns && rows >= 3 && (is_toeplitz(x)? || (!x.all(..)?.item::<bool>()? && is_toeplitz(&x.ne(0)?)?)))
}

/// Whether the first row holds only `sin(0) = 0` and `cos(0) = 1`, with at least one 1.
fn starts_at_position_zero(x: &Tensor) -> Result<bool> {
    let first = x.select(0, 0)?;
    Ok(first.any(..)?.item()? && is_two_valued(&first, [0.0, 1.0])?)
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
