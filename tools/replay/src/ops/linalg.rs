//! Decompositions and Fourier transforms.

use super::family;

family! { |call|
}
