//! Averaging the gradient of a sparse embedding, of which each rank has other rows.

use crate::ReduceOp;
use crate::collectives::Collectives;
use wengert_core::{DType, Result, dtype};
use wengert_ops::Tensor;
use wengert_ops::raw::{self, RowGradient, StoredGradient};

/// In the place of a count of rows.
const DENSE: i64 = -2;
const MISSING: i64 = -1;

/// The mean of the ranks' gradients of `table`, if any rank has one. It is sparse unless some rank's is dense.
pub(super) fn average(
    ranks: &dyn Collectives,
    table: &Tensor,
    own: Option<StoredGradient>,
) -> Result<Option<StoredGradient>> {
    let count = match &own {
        Some(StoredGradient::Rows(sparse)) => sparse.rows.numel() as i64,
        Some(StoredGradient::Dense(_)) => DENSE,
        None => MISSING,
    };
    let counts = ranks.all_gather(&Tensor::new(count))?.to_vec::<i64>()?;
    if counts.contains(&DENSE) {
        let dense = own.map_or_else(|| table.zeros_like(), |own| own.dense())?;
        return Ok(Some(StoredGradient::Dense(ranks.all_reduce(&dense, ReduceOp::Mean)?)));
    }
    let Some(&most) = counts.iter().max().filter(|&&most| most != MISSING) else { return Ok(None) };
    // Every rank sends as many rows as the one with most.
    let (most, device) = (most.max(1) as usize, table.device());
    let rows = Tensor::zeros(most, (DType::I64, device))?;
    let values = Tensor::zeros([most, table.size(1)?], (dtype::widened(table.dtype()), device))?;
    if let Some(StoredGradient::Rows(sparse)) = own {
        rows.narrow(0, 0, sparse.rows.numel())?.copy_(&sparse.rows)?;
        values.narrow(0, 0, sparse.rows.numel())?.copy_(&sparse.values)?.div_(counts.len())?;
    }
    let (rows, values) = (ranks.all_gather(&rows)?, ranks.all_gather(&values)?);
    let term = |(rank, &count): (usize, &i64)| {
        let part = |all: &Tensor| all.select(0, rank)?.narrow(0, 0, count.max(0) as usize);
        Ok((part(&rows)?, part(&values)?))
    };
    let terms = counts.iter().enumerate().map(term).collect::<Result<Vec<_>>>()?;
    Ok(Some(StoredGradient::Rows(RowGradient::sum(&raw::spec(table), &terms)?)))
}
