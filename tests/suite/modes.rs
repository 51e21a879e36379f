//! The modes that have no other home, and how modes combine. Checkpoints are in `autograd`, autocast is in `training`
//! and tracing is in `graphs`.

mod combined;
mod profile;
mod shape_only;
