//! Softmax, losses, norms and attention.

use super::family;

family! { |call|
    "softmax" => call.tensor("input")?.softmax(call.get::<i64>("dim")?),
    "log_softmax" => call.tensor("input")?.log_softmax(call.get::<i64>("dim")?),
    "cross_entropy" => call.tensor("input")?.cross_entropy(&call.tensor("target")?),
}
