//! Kernels over the spatial dims of signals, images and volumes.

use crate::Cpu;
use wengert_core::backend::spatial::SpatialKernels;

impl SpatialKernels for Cpu {}
