//! The modes, each in its own files. `Tensor`, eager execution and the ops name none of them.

pub(crate) mod autocast;
pub(crate) mod captures;
pub(crate) mod checkpoint;
pub(crate) mod forward;
pub(crate) mod profile;
pub mod shape_only;
pub mod trace;
pub(crate) mod vmap;
