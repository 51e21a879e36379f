//! Random numbers.

mod draws;
mod dropout;
mod generator;

pub use generator::{Generator, manual_seed, rng_state, set_rng_state};
