//! Refusals and edge behaviour of convolution, pooling and resampling.
