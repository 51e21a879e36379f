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
    /// How many vectors of the hidden size each step saves for backward. In the record, the step's initial state
    /// follows them.
    pub const KEPT_GATES: usize = 4;

    /// The name of the cell's op.
    pub fn name(self) -> &'static str {
        match self {
            Self::Lstm => "lstm",
            Self::Gru => "gru",
        }
    }

    /// The number of gates: a weight has `gates * hidden` rows.
    pub fn gates(self) -> usize {
        match self {
            Self::Lstm => 4,
            Self::Gru => 3,
        }
    }

    /// The number of vectors in a state. The first is the hidden vector.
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
    /// What each step computes.
    pub cell: Cell,
    /// Whether the layer runs from the last time step to the first.
    pub reverse: bool,
    /// Whether the forward kernel saves the record that backward needs.
    pub recorded: bool,
}

/// The results of the backward kernel of a [`Recurrence`], in the widened dtype.
pub struct RnnGradients {
    /// The gradient of the initial state.
    pub of_state: Array,
    /// The gradient of the input-to-hidden product, `[time * batch, gates * hidden]`.
    pub of_input_product: Array,
    /// The gradient of the hidden-to-hidden product, or `None` if it equals `of_input_product`.
    pub of_hidden_product: Option<Array>,
    /// The hidden vector that each step began with, `[time * batch, hidden]`.
    pub hidden: Array,
}

/// Fused recurrent layers, on arrays of one float dtype that are not empty.
pub trait RecurrentKernels: Sync {
    /// Returns the hidden vector at each time step, the final state, and the record for backward.
    ///
    /// `inputs` are the sequence, `[time, batch, features]`; the initial state, `[batch, states, hidden]`; the
    /// input-to-hidden weight and bias; and the hidden-to-hidden weight and bias.
    fn rnn_forward(&self, recurrence: Recurrence, inputs: &[Array; 6]) -> Result<[Array; 3]>;

    /// Backpropagates through time, given the `record`, the hidden-to-hidden `weight`, and the cotangents `g` of the
    /// other two results of the forward kernel.
    fn rnn_backward(
        &self,
        recurrence: Recurrence,
        g: [&Array; 2],
        record: &Array,
        weight: &Array,
    ) -> Result<RnnGradients>;
}
