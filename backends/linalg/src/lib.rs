//! The CPU kernels that rest on `faer` and `rustfft`.
//!
//! Both libraries are generic and slow to compile. So they are kept apart from the other kernels, behind functions that
//! are not generic, and are used in double precision only. The decompositions run on the calling thread.

#[cfg(feature = "fft")]
pub mod fourier;
#[cfg(feature = "linalg")]
pub mod matrices;
