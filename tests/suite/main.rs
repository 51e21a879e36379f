//! The integration tests. They are one binary, since linking is slow.
//!
//! - `table`: one row for each op, which drives every generic check.
//! - `families`: what a row cannot say about an op, such as its refusals and its edge behaviour.
//! - `training`: modules, optimizers and whole training runs.

mod bad_input;
mod families;
mod support;
mod table;
mod training;
