//! Random numbers.

mod draws;
mod dropout;
mod multinomial;

pub(crate) use draws::check_probability;

pub(crate) mod options {
    pub use super::multinomial::MultinomialOptions;
}
