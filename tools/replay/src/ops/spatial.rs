//! Convolution, pooling, padding and resampling.

use super::family;

family! { |call|
}
