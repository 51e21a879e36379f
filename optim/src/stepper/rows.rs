//! Updating only the rows of a parameter that have a gradient.

use crate::{Rule, Update};
use wengert_core::Result;
use wengert_ops::raw::StoredGradient;
use wengert_ops::{Tensor, keep};

/// The rows of a parameter that a rule runs on. For any but `All`, the rule treats each row by itself.
#[derive(Clone, Copy, PartialEq)]
pub enum Rows {
    /// A sparse gradient is made dense.
    All,
    /// The rows of a sparse gradient. The rule would leave the others as they are.
    Stored,
    /// The rows whose gradient is not all zeros, however it is stored.
    Nonzero,
}

/// The gradient for an update, and the numbers of its rows unless it has all.
pub(super) struct Selection {
    pub gradient: Tensor,
    rows: Option<Tensor>,
    /// Those rows of the parameter, and then of each moment.
    parts: Vec<Tensor>,
}

impl Selection {
    /// Gathers the rows at once, so that running out of memory leaves every parameter as it was.
    pub(super) fn new(stored: &StoredGradient, wanted: Rows, parameter: &Tensor, moments: &[Tensor]) -> Result<Self> {
        let (gradient, rows) = Self::choose(stored, wanted)?;
        let gather = |rows| [parameter].into_iter().chain(moments).map(move |whole| whole.index_select(0, rows));
        Ok(Self { gradient, parts: rows.iter().flat_map(gather).collect::<Result<_>>()?, rows })
    }

    fn choose(stored: &StoredGradient, wanted: Rows) -> Result<(Tensor, Option<Tensor>)> {
        let (gradient, rows) = match stored {
            StoredGradient::Rows(sparse) if wanted != Rows::All => (sparse.values.clone(), Some(sparse.rows.clone())),
            _ => (stored.dense()?, None),
        };
        if wanted != Rows::Nonzero {
            return Ok((gradient, rows));
        }
        let is_used = gradient.ne(0)?.any(keep(Vec::from_iter(1..gradient.ndim())))?;
        let used = is_used.flatten(..)?.nonzero()?.flatten(..)?;
        let rows = rows.map_or_else(|| Ok(used.clone()), |rows| rows.index_select(0, &used))?;
        Ok((gradient.index_select(0, &used)?, Some(rows)))
    }

    /// Runs `rule` on these rows of the parameter and the moments of `update`, whose gradient is this one.
    pub(super) fn update(&self, rule: &impl Rule, update: Update) -> Result<()> {
        let Some(rows) = &self.rows else { return rule.update(&update) };
        let (wholes, parts) = ([update.parameter].into_iter().chain(update.moments), &self.parts);
        rule.update(&Update { parameter: &parts[0], moments: &parts[1..], ..update })?;
        wholes.zip(parts).try_for_each(|(whole, part)| whole.index_copy_(0, rows, part).map(drop))
    }
}
