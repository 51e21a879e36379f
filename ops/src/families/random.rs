//! Random numbers.

mod draws;
mod dropout;
mod generator;
mod multinomial;

pub(crate) use draws::check_probability;
pub use generator::{Generator, manual_seed, rng_state, set_rng_state};
pub(crate) use generator::{Stream, drawing_from, state, with_next_key};

pub(crate) mod options {
    pub use super::multinomial::MultinomialOptions;
}
