//! The fused kernel behind recurrent layers.

use crate::{Array, Result};

/// What one step of a recurrent layer computes. Gates are in PyTorch's order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cell {
    /// Long short-term memory.
    Lstm,
    /// The gated recurrent unit.
    Gru,
}

impl Cell {
    /// How many vectors of the hidden size the record of one step holds before the state that the step began with.
    pub const KEPT_GATES: usize = 4;

    /// The name of its op.
    pub fn name(self) -> &'static str {
        match self {
            Self::Lstm => "lstm",
            Self::Gru => "gru",
        }
    }

    /// The rows of a weight, over the hidden size.
    pub fn gates(self) -> usize {
        match self {
            Self::Lstm => 4,
            Self::Gru => 3,
        }
    }

    /// The vectors in a state, of which the first is the hidden one.
    pub fn states(self) -> usize {
        match self {
            Self::Lstm => 2,
            Self::Gru => 1,
        }
    }
}

/// One direction of one recurrent layer.
#[derive(Clone, Copy, Debug)]
pub struct Recurrence {
    /// Its step.
    pub cell: Cell,
    /// Whether it runs from the last time to the first.
    pub reverse: bool,
    /// Whether it leaves a record from which gradients can be found.
    pub recorded: bool,
}

/// What comes back through a [`Recurrence`], in the widened dtype.
pub struct RnnGradients {
    /// The gradient of the first state.
    pub of_state: Array,
    /// That of the input's product, `[time * batch, gates * hidden]`.
    pub of_input_product: Array,
    /// That of the hidden vector's product, if it is not the same.
    pub of_hidden_product: Option<Array>,
    /// The hidden vector that each step began with, `[time * batch, hidden]`.
    pub hidden: Array,
}

/// Fused recurrent layers, on arrays of one float dtype that are not empty.
pub trait RecurrentKernels: Sync {
    /// The hidden vector at each time, the last state, and the record.
    ///
    /// `inputs` are `[time, batch, features]`; the first state, `[batch, states, hidden]`; and the weight and the bias
    /// of the input and then of the hidden vector.
    fn rnn_forward(&self, recurrence: Recurrence, inputs: &[Array; 6]) -> Result<[Array; 3]>;

    /// Goes back through a `record` with the hidden vector's `weight`, given the gradients of the other two results.
    fn rnn_backward(
        &self,
        recurrence: Recurrence,
        g: [&Array; 2],
        record: &Array,
        weight: &Array,
    ) -> Result<RnnGradients>;
}
