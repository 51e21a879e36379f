//! Rows of convolution, pooling and resampling.

use super::*;

pub fn rows() -> Vec<Row> {
    vec![]
}
