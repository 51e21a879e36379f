//! Looking for an element of the Jacobian on which the two derivatives disagree.

use super::probe::{Probe, Variable};
use crate::Generator;
use crate::internal::*;

/// The most elements of a Jacobian that are compared one by one.
const LARGEST_JACOBIAN: usize = 1 << 26;

pub(super) fn every_element(probe: &mut Probe, variable: &Variable) -> Result<()> {
    let (rows, columns) = (probe.values.len(), variable.point.len());
    ensure!(
        rows.saturating_mul(columns) <= LARGEST_JACOBIAN,
        Gradcheck,
        "a Jacobian of {rows} by {columns} is too large to compare whole; set `fast_mode` in the options"
    );
    let jacobian = probe.jacobian(variable)?;
    (0..columns).try_for_each(|column| {
        let (numerical, analytical) =
            (probe.numerical(variable, &[(column, 1.0)])?, |row| jacobian[row * columns + column]);
        match (0..rows).find(|&row| !probe.agree(analytical(row), numerical[row])) {
            Some(row) => Err(probe.mismatch(variable, (row, column), analytical(row), numerical[row])?),
            None => probe.check_forward(variable, &[(column, 1.0)], &numerical),
        }
    })
}

/// Compares `weights · Jacobian · direction` for random vectors. If the two derivatives differ, it bisects first the
/// direction and then the weights toward the larger difference, and checks the element that is left as the full check
/// would.
pub(super) fn one_projection(probe: &mut Probe, variable: &Variable) -> Result<()> {
    let generator = Generator::new(0);
    let (weights, direction) =
        (random_entries(&generator, probe.values.len())?, random_entries(&generator, variable.point.len())?);
    if weights.is_empty() || direction.is_empty() {
        return Ok(());
    }
    let pulled = probe.analytical(variable, &weights)?;
    let gap = |part: &[(usize, f64)], numerical: &[f64]| dot(part, &pulled) - dot(&weights, numerical);
    let along_all = probe.numerical(variable, &direction)?;
    if gap(&direction, &along_all).abs() <= probe.options.atol {
        return probe.check_forward(variable, &direction, &along_all);
    }
    let column = bisect(&direction, |part| Ok(gap(part, &probe.numerical(variable, part)?)))?;
    let numerical = probe.numerical(variable, &[(column, 1.0)])?;
    let row = bisect(&weights, |part| Ok(probe.analytical(variable, part)?[column] - dot(part, &numerical)))?;
    let analytical = probe.analytical(variable, &[(row, 1.0)])?[column];
    if probe.agree(analytical, numerical[row]) {
        probe.check_forward(variable, &direction, &along_all)
    } else {
        Err(probe.mismatch(variable, (row, column), analytical, numerical[row])?)
    }
}

/// `len` random weights of either sign, each with its position. None is near zero.
pub(super) fn random_entries(generator: &Generator, len: usize) -> Result<Vec<(usize, f64)>> {
    let uniform = generator.scope(|| Tensor::rand(len, DType::F64))?.to_vec::<f64>()?;
    Ok(uniform.into_iter().map(|unit| if unit < 0.5 { unit - 1.0 } else { unit }).enumerate().collect())
}

fn dot(entries: &[(usize, f64)], values: &[f64]) -> f64 {
    entries.iter().map(|&(position, weight)| weight * values[position]).sum()
}

/// The position that is left after halving `entries` again and again toward the larger `gap`. NaN is the largest.
fn bisect(mut entries: &[(usize, f64)], mut gap: impl FnMut(&[(usize, f64)]) -> Result<f64>) -> Result<usize> {
    while entries.len() > 1 {
        let (first, second) = entries.split_at(entries.len() / 2);
        entries = if gap(first)?.abs().total_cmp(&gap(second)?.abs()).is_ge() { first } else { second };
    }
    Ok(entries[0].0)
}
