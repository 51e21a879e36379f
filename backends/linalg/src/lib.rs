//! The CPU kernels that rest on `faer` and `rustfft`.
//!
//! Both libraries are generic and slow to compile. So they are kept apart from the other kernels, behind functions that
//! are not generic. Each call of theirs runs on one thread: the CPU back end's pool shares out the items of a batch,
//! and the blocks of a large problem. Blocks are cut by size alone, so results do not depend on the thread count.

#[cfg(feature = "fft")]
pub mod fourier;
#[cfg(feature = "linalg")]
pub mod matrices;
