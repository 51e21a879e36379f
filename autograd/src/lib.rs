//! The tape: nodes, edges, grad mode, hooks, and the engine that walks them backward.
//!
//! It knows no op and no tensor. A [`Value`] is whatever flows backward, and a [`Rule`] is whatever a node does to it.

mod accumulate;
mod engine;
mod graph;
mod mode;
mod observers;

pub use engine::{Backward, Pass, gradients};
pub use graph::{Edge, Node, Rule, Slots, Step, Value, advance_sequence, last_sequence};
pub use mode::{GradMode, enable_grad, grad_mode, is_grad_enabled, no_grad, with_grad_mode, with_tape};
pub use observers::HookHandle;
