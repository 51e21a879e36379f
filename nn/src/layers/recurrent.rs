//! The recurrent layers.

mod cells;
mod lengths;
mod single_step;
mod stack;

pub use single_step::*;

use crate::internal::*;
use cells::Cell;
use stack::{Kind, Settings, Stack};

/// Defines the options of a recurrent layer: those that every kind has, and its own.
macro_rules! recurrent_options {
    ($(#[$doc:meta])* $name:ident { $($own:tt)* }) => {
        layer_options! {
            $(#[$doc])*
            $name {
                /// How many layers are stacked, each reading the outputs of the one before; 1 by default.
                num_layers: usize = 1;
                /// Whether the layers have biases; they do by default.
                bias: bool = true;
                /// Makes the input and the output `[batch, steps, …]`. The states keep their layout. Off by default.
                batch_first: bool = false;
                /// In training, the probability of dropping each output of all layers but the last; 0 by default.
                dropout: f64 = 0.0;
                /// Makes each layer also read the sequence backwards, and join both outputs. Off by default.
                bidirectional: bool = false;
                $($own)*
            }
        }

        impl $name {
            fn settings(&self) -> Result<Settings> {
                let &Self { num_layers, bias, batch_first, dropout, bidirectional, .. } = self;
                Ok(Settings { maker: self.maker()?, num_layers, bias, batch_first, dropout, bidirectional })
            }
        }
    };
}

/// The function that an [`Rnn`] applies at each step.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Nonlinearity {
    /// The hyperbolic tangent.
    Tanh,
    /// The rectifier.
    Relu,
}

recurrent_options! {
    /// Options of [`Rnn::new_with`].
    RnnOptions {
        /// The function that is applied at each step; [`Nonlinearity::Tanh`] by default.
        nonlinearity: Nonlinearity = Nonlinearity::Tanh;
    }
}

/// An Elman network: `h = tanh(x · weight_ihᵀ + bias_ih + h · weight_hhᵀ + bias_hh)` at each step.
///
/// ```
/// # use wengert::prelude::*;
/// let (outputs, hidden) = nn::Rnn::new(3, 8)?.forward(&Tensor::ones([10, 5, 3], DType::F32)?, None)?;
/// assert_eq!(outputs.index(s![-1..])?, hidden);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug, Module)]
pub struct Rnn(Stack);

impl Rnn {
    /// One layer, whose parameters are drawn uniformly from `±1 / √hidden`.
    pub fn new(inputs: usize, hidden: usize) -> Result<Self> {
        Self::new_with(inputs, hidden, RnnOptions::new())
    }

    /// [`new`](Self::new) with options.
    pub fn new_with(inputs: usize, hidden: usize, options: RnnOptions) -> Result<Self> {
        named("Rnn", || Stack::new(options.settings()?, inputs, hidden, Kind::Rnn(options.nonlinearity)).map(Self))
    }

    /// As [`Gru::forward`].
    #[track_caller]
    pub fn forward(&self, x: &Tensor, hidden: Option<&Tensor>) -> Result<(Tensor, Tensor)> {
        self.run(x, hidden, None)
    }

    /// As [`Gru::forward_with_lengths`].
    #[track_caller]
    pub fn forward_with_lengths(
        &self,
        x: &Tensor,
        hidden: Option<&Tensor>,
        lengths: &Tensor,
    ) -> Result<(Tensor, Tensor)> {
        self.run(x, hidden, Some(lengths))
    }

    #[track_caller]
    fn run(&self, x: &Tensor, hidden: Option<&Tensor>, lengths: Option<&Tensor>) -> Result<(Tensor, Tensor)> {
        let Kind::Rnn(nonlinearity) = self.0.kind else { unreachable!("the stack was made as this kind") };
        let run = |cell: &Cell, x: &Tensor, state| cell.rnn(x, state, nonlinearity);
        let (outputs, [hidden]) = running("Rnn", || self.0.forward(x, hidden.map(|hidden| [hidden]), lengths, run))?;
        Ok((observed(self, Ok(outputs))?, hidden))
    }
}

recurrent_options! {
    /// Options of [`Gru::new_with`].
    GruOptions {}
}

/// Gated recurrent units. The parameters hold the gates in the order reset, update, new.
///
/// ```
/// # use wengert::prelude::*;
/// let gru = nn::Gru::new_with(3, 8, nn::GruOptions::new().bidirectional(true).batch_first(true))?;
/// let (outputs, hidden) = gru.forward(&Tensor::ones([5, 10, 3], DType::F32)?, None)?;
/// assert_eq!((outputs.shape(), hidden.shape()), (&[5, 10, 16][..], &[2, 5, 8][..]));
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug, Module)]
pub struct Gru(Stack);

impl Gru {
    /// One layer, whose parameters are drawn uniformly from `±1 / √hidden`.
    pub fn new(inputs: usize, hidden: usize) -> Result<Self> {
        Self::new_with(inputs, hidden, GruOptions::new())
    }

    /// [`new`](Self::new) with options.
    pub fn new_with(inputs: usize, hidden: usize, options: GruOptions) -> Result<Self> {
        named("Gru", || Stack::new(options.settings()?, inputs, hidden, Kind::Gru).map(Self))
    }

    /// Reads `x`, of shape `[steps, batch, inputs]`, starting from the `hidden` state or from zeros.
    ///
    /// Returns the last layer's output at every step, as `[steps, batch, directions * hidden]`, and the final state. A
    /// state is `[num_layers * directions, batch, hidden]`. For an unbatched input, omit the batch dim from all these
    /// shapes.
    #[track_caller]
    pub fn forward(&self, x: &Tensor, hidden: Option<&Tensor>) -> Result<(Tensor, Tensor)> {
        self.run(x, hidden, None)
    }

    /// [`forward`](Self::forward) for a batch of padded sequences. `lengths` holds the length of each: integers from 1
    /// to the number of steps, in any order and on any device.
    ///
    /// Each sequence gets the same result as it would alone. The padding is never read, the outputs at padded steps are
    /// zero, and each final state is taken at the sequence's own length. The lengths are read into Rust, so this call
    /// cannot be traced into a graph.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// let gru = nn::Gru::new_with(3, 8, nn::GruOptions::new().bidirectional(true).batch_first(true))?;
    /// let x = Tensor::randn([2, 5, 3], DType::F32)?;
    /// let (outputs, _) = gru.forward_with_lengths(&x, None, &Tensor::new([2, 5]))?;
    /// assert_close!(outputs.index(s![0, ..2])?, gru.forward(&x.index(s![0, ..2])?, None)?.0);
    /// # Ok::<(), Error>(())
    /// ```
    #[doc(alias = "pack_padded_sequence", alias = "pad_packed_sequence", alias = "PackedSequence")]
    #[track_caller]
    pub fn forward_with_lengths(
        &self,
        x: &Tensor,
        hidden: Option<&Tensor>,
        lengths: &Tensor,
    ) -> Result<(Tensor, Tensor)> {
        self.run(x, hidden, Some(lengths))
    }

    #[track_caller]
    fn run(&self, x: &Tensor, hidden: Option<&Tensor>, lengths: Option<&Tensor>) -> Result<(Tensor, Tensor)> {
        let (outputs, [hidden]) =
            running("Gru", || self.0.forward(x, hidden.map(|hidden| [hidden]), lengths, Cell::gru))?;
        Ok((observed(self, Ok(outputs))?, hidden))
    }
}

recurrent_options! {
    /// Options of [`Lstm::new_with`].
    LstmOptions {
        /// Projects the hidden state, and so the output, to this smaller size. By default it is 0, for no projection.
        proj_size: usize = 0;
    }
}

/// Long short-term memory. The parameters hold the gates in the order input, forget, cell, output.
///
/// ```
/// # use wengert::prelude::*;
/// let (lstm, x) = (nn::Lstm::new(3, 8)?, Tensor::ones([10, 5, 3], DType::F32)?);
/// let (outputs, state) = lstm.forward(&x, None)?;
/// let (_continued, (hidden, _cell)) = lstm.forward(&x, Some(&state))?;
/// assert_eq!((outputs.shape(), hidden.shape()), (&[10, 5, 8][..], &[1, 5, 8][..]));
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug, Module)]
pub struct Lstm(Stack);

impl Lstm {
    /// One layer, whose parameters are drawn uniformly from `±1 / √hidden`.
    pub fn new(inputs: usize, hidden: usize) -> Result<Self> {
        Self::new_with(inputs, hidden, LstmOptions::new())
    }

    /// [`new`](Self::new) with options.
    pub fn new_with(inputs: usize, hidden: usize, options: LstmOptions) -> Result<Self> {
        named("Lstm", || Stack::new(options.settings()?, inputs, hidden, Kind::Lstm(options.proj_size)).map(Self))
    }

    /// As [`Gru::forward`], but the state is a pair: the hidden state and the cell state.
    #[track_caller]
    pub fn forward(&self, x: &Tensor, state: Option<&(Tensor, Tensor)>) -> Result<(Tensor, (Tensor, Tensor))> {
        self.run(x, state, None)
    }

    /// As [`Gru::forward_with_lengths`].
    #[doc(alias = "pack_padded_sequence")]
    #[track_caller]
    pub fn forward_with_lengths(
        &self,
        x: &Tensor,
        state: Option<&(Tensor, Tensor)>,
        lengths: &Tensor,
    ) -> Result<(Tensor, (Tensor, Tensor))> {
        self.run(x, state, Some(lengths))
    }

    #[track_caller]
    fn run(
        &self,
        x: &Tensor,
        state: Option<&(Tensor, Tensor)>,
        lengths: Option<&Tensor>,
    ) -> Result<(Tensor, (Tensor, Tensor))> {
        let state = state.map(|(hidden, cell)| [hidden, cell]);
        let (outputs, state) = running("Lstm", || self.0.forward(x, state, lengths, Cell::lstm))?;
        Ok((observed(self, Ok(outputs))?, state.into()))
    }
}
