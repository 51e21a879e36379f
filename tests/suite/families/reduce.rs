//! Refusals and edge behaviour of reductions, scans and sorting.
