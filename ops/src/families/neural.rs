//! The functions that networks are made of, besides activations and convolutions.

mod loss;
mod softmax;

pub(crate) mod options {}
