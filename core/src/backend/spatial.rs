//! Kernels over the spatial dims of signals, images and volumes.

/// Kernels over the spatial dims of signals, images and volumes.
pub trait SpatialKernels {}
