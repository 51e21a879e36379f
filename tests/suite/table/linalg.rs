//! Rows of products, decompositions and Fourier transforms.

#[cfg(feature = "fft")]
mod fft;
#[cfg(feature = "linalg")]
mod matrices;
mod products;

use super::*;

pub fn rows() -> Vec<Row> {
    let groups = [
        products::rows(),
        #[cfg(feature = "linalg")]
        matrices::rows(),
        #[cfg(feature = "fft")]
        fft::rows(),
    ];
    groups.into_iter().flatten().collect()
}
