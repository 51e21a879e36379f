//! Recording what a function does to tensors, so that a graph can do it again. This is no part of the public API.
//!
//! While a recorder listens, each primitive, view and write becomes an [`Action`] on numbered handles. Doing the
//! actions again on other tensors takes the very paths that eager code takes, so views, writes and gradients need no
//! second implementation. An action's [`Form`] says what it is to those who print or export it.

mod action;
mod form;
mod marks;
mod recorder;

pub use action::Action;
pub use form::{Form, Indexing};
pub use recorder::{Step, Trace, Traced, note_mode, record};

pub(crate) use action::{check, one, same_values, whole};
pub(crate) use marks::{note_use, unheard};
pub(crate) use recorder::{
    check_shape_is_known, check_values_are_known, is_on, pin, refuse_gradients, suspended, varies,
};
