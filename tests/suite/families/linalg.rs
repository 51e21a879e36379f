//! Refusals and edge behaviour of products, decompositions and Fourier transforms.

#[cfg(feature = "fft")]
mod fft;
#[cfg(feature = "linalg")]
mod matrices;
mod products;
