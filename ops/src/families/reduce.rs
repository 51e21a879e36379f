//! Reductions and scans.

mod scan;
mod totals;

pub(crate) mod options {}
