//! Activations.

use super::family;

family! { |call|
    "relu" => call.tensor("input")?.relu(),
    "relu_" => call.tensor("input")?.relu_(),
}
