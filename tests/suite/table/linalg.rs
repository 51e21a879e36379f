//! Rows of products, decompositions and Fourier transforms.

#[cfg(feature = "fft")]
mod fft;
#[cfg(feature = "linalg")]
mod matrices;
mod products;
mod windows;

use super::*;

pub fn rows() -> Vec<Row> {
    let groups = [
        products::rows(),
        #[cfg(feature = "linalg")]
        matrices::rows(),
        #[cfg(feature = "fft")]
        fft::rows(),
        #[cfg(feature = "fft")]
        fft::signals(),
        windows::rows(),
    ];
    groups.into_iter().flatten().collect()
}
