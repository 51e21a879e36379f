//! Random numbers.

mod draws;
mod dropout;
mod gumbel;
mod multinomial;
mod rejection;

pub(crate) use draws::check_probability;

pub(crate) mod options {
    pub use super::gumbel::GumbelSoftmaxOptions;
    pub use super::multinomial::MultinomialOptions;
}
