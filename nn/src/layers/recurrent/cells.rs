//! The maths of the recurrent layers: one direction of one layer, over a whole sequence.
//!
//! Each cell takes `x` as `[steps, batch, inputs]` and states as `[batch, size]`, all checked, and returns the hidden
//! state at every step and the last state. The inputs of all steps are projected in one product, ahead of the loop.

use super::Nonlinearity;
use crate::internal::*;
use crate::layers::linear::linear;
use wengert_core::error;
use wengert_ops::fused::products_mix;
use wengert_ops::fused::recurrent::{self, rnn_forward};

/// The parameters of one direction of one layer, under PyTorch's names. The gates are stacked along dim 0.
#[derive(Clone, Debug, Module)]
pub(super) struct Parameters {
    pub weight_ih: Weight,
    pub weight_hh: Weight,
    pub bias_ih: Option<Tensor>,
    pub bias_hh: Option<Tensor>,
    /// An LSTM's projection of its hidden state.
    pub weight_hr: Option<Weight>,
}

impl Parameters {
    /// Parameters for `gates` of `hidden` units each, with a `projection` unless that is 0.
    pub(super) fn draw(maker: Maker, [inputs, hidden, gates, projection]: [usize; 4], bias: bool) -> Result<Self> {
        ensure!(hidden > 0, Value, "the hidden size must be at least 1");
        ensure!(projection < hidden, Value, "proj_size must be less than the hidden size {hidden}, not {projection}");
        let rows = hidden.checked_mul(gates).ok_or_else(|| error!(Memory, "a hidden size of {hidden} is too large"))?;
        let draw = |shape: &[usize]| maker.uniform(shape, hidden);
        Ok(Self {
            weight_ih: draw(&[rows, inputs])?.into(),
            weight_hh: draw(&[rows, if projection > 0 { projection } else { hidden }])?.into(),
            bias_ih: when(bias, || draw(&[rows]))?,
            bias_hh: when(bias, || draw(&[rows]))?,
            weight_hr: when(projection > 0, || draw(&[projection, hidden]).map(Weight::from))?,
        })
    }

    /// Refuses an input that the products would refuse.
    pub(super) fn check_dtype(&self, x: &Tensor) -> Result<()> {
        let (given, own) = (x.dtype(), self.weight_ih.stored.dtype());
        ensure!(products_mix(given, own), DType, "the input is {given} and the layer {own}; cast one with `to`");
        Ok(())
    }

    pub(super) fn cell(&self, reverse: bool) -> Result<Cell> {
        let get = |weight: &Weight| weight.get().map(std::borrow::Cow::into_owned);
        Ok(Cell {
            weight_ih: get(&self.weight_ih)?,
            weight_hh: get(&self.weight_hh)?,
            bias_ih: self.bias_ih.clone(),
            bias_hh: self.bias_hh.clone(),
            weight_hr: self.weight_hr.as_ref().map(get).transpose()?,
            reverse,
        })
    }
}

/// The [`Parameters`] for one forward pass.
#[derive(Clone)]
pub(super) struct Cell {
    pub weight_ih: Tensor,
    pub weight_hh: Tensor,
    pub bias_ih: Option<Tensor>,
    pub bias_hh: Option<Tensor>,
    pub weight_hr: Option<Tensor>,
    /// Whether the cell reads the sequence from the end.
    pub reverse: bool,
}

pub(super) type Run<const STATES: usize> = Result<(Tensor, [Tensor; STATES])>;

impl Cell {
    pub(super) fn rnn(&self, x: &Tensor, state: [Tensor; 1], nonlinearity: Nonlinearity) -> Run<1> {
        let nonlinearity = if nonlinearity == Nonlinearity::Relu { Tensor::relu } else { Tensor::tanh };
        let recurrence = self.weight_hh.t()?;
        self.scan(&self.with_both_biases(x)?, state, |input, [hidden]| {
            Ok([nonlinearity(&input.addmm(&hidden, &recurrence)?)?])
        })
    }

    pub(super) fn gru(&self, x: &Tensor, state: [Tensor; 1]) -> Run<1> {
        self.fused(recurrent::Cell::Gru, x, state, Self::gru_by_steps)
    }

    pub(super) fn lstm(&self, x: &Tensor, state: [Tensor; 2]) -> Run<2> {
        match self.weight_hr {
            None => self.fused(recurrent::Cell::Lstm, x, state, Self::lstm_by_steps),
            Some(_) => self.lstm_by_steps(x, state),
        }
    }

    /// The whole sequence as one fused primitive, whose decomposition is `by_steps`.
    fn fused<const STATES: usize>(
        &self,
        kind: recurrent::Cell,
        x: &Tensor,
        state: [Tensor; STATES],
        by_steps: fn(&Self, &Tensor, [Tensor; STATES]) -> Run<STATES>,
    ) -> Run<STATES> {
        let Self { weight_ih, weight_hh, bias_ih, bias_hh, reverse, .. } = self.clone();
        let zeros = || Tensor::zeros(weight_hh.size(0)?, (x.dtype(), x.device()));
        let (bias_ih, bias_hh) = (bias_ih.map_or_else(zeros, Ok)?, bias_hh.map_or_else(zeros, Ok)?);
        let apart = |state: Tensor| -> Result<_> { Ok(state.unbind(1)?.try_into().expect("the states were stacked")) };
        let decomposition = move |[x, state, weight_ih, bias_ih, weight_hh, bias_hh]: [Tensor; 6]| {
            let (bias_ih, bias_hh) = (Some(bias_ih), Some(bias_hh));
            let cell = Self { weight_ih, weight_hh, bias_ih, bias_hh, weight_hr: None, reverse };
            let (outputs, state) = by_steps(&cell, &x, apart(state)?)?;
            Ok([outputs, Tensor::stack(state, 1)?])
        };
        let inputs = [x.clone(), Tensor::stack(state, 1)?, weight_ih, bias_ih, weight_hh, bias_hh];
        let [outputs, state] = rnn_forward(kind, reverse, inputs, decomposition)?;
        Ok((outputs, apart(state)?))
    }

    fn gru_by_steps(&self, x: &Tensor, state: [Tensor; 1]) -> Run<1> {
        self.scan(&linear(x, &self.weight_ih, self.bias_ih.as_ref())?, state, |input, [hidden]| {
            let [reset, update, new] = gates(input)?;
            let [reset_h, update_h, new_h] = gates(&linear(&hidden, &self.weight_hh, self.bias_hh.as_ref())?)?;
            let new = new.addcmul(&reset.add(reset_h)?.sigmoid()?, &new_h)?.tanh()?;
            Ok([new.lerp(&hidden, update.add(update_h)?.sigmoid()?)?])
        })
    }

    fn lstm_by_steps(&self, x: &Tensor, state: [Tensor; 2]) -> Run<2> {
        let recurrence = self.weight_hh.t()?;
        self.scan(&self.with_both_biases(x)?, state, |input, [hidden, cell]| {
            let [admit, forget, new, emit] = gates(&input.addmm(&hidden, &recurrence)?)?;
            let cell = forget.sigmoid()?.mul(cell)?.addcmul(&admit.sigmoid()?, &new.tanh()?)?;
            let hidden = emit.sigmoid()?.mul(cell.tanh()?)?;
            Ok([if let Some(projection) = &self.weight_hr { hidden.linear(projection)? } else { hidden }, cell])
        })
    }

    /// The projected inputs, for a cell in which the two biases only ever appear as their sum.
    fn with_both_biases(&self, x: &Tensor) -> Result<Tensor> {
        let bias = self.bias_ih.as_ref().zip(self.bias_hh.as_ref()).map(|(ih, hh)| ih.add(hh)).transpose()?;
        linear(x, &self.weight_ih, bias.as_ref())
    }

    /// Runs `step` on each of `inputs` in this cell's direction. The first of the states is the hidden one.
    fn scan<const STATES: usize>(
        &self,
        inputs: &Tensor,
        mut state: [Tensor; STATES],
        step: impl Fn(&Tensor, [Tensor; STATES]) -> Result<[Tensor; STATES]>,
    ) -> Run<STATES> {
        let mut sequence = inputs.unbind(0)?;
        for count in 0..sequence.len() {
            let at = if self.reverse { sequence.len() - 1 - count } else { count };
            state = step(&sequence[at], state)?;
            sequence[at] = state[0].clone();
        }
        Ok((Tensor::stack(sequence, 0)?, state))
    }
}

/// The `N` gates that lie side by side in `[batch, N * size]`.
fn gates<const N: usize>(stacked: &Tensor) -> Result<[Tensor; N]> {
    Ok(stacked.chunk(N, 1)?.try_into().expect("the gates have one size, which is not zero"))
}

/// What `make` gives for each state.
pub(super) fn each<const STATES: usize>(make: impl Fn(usize) -> Result<Tensor>) -> Result<[Tensor; STATES]> {
    Ok((0..STATES).map(make).collect::<Result<Vec<_>>>()?.try_into().expect("there is one for each state"))
}

/// The hidden state or the cell state that goes with `x`: zeros, or what is `given` if that has the `expected` shape.
pub(super) fn initial(x: &Tensor, which: usize, given: Option<&Tensor>, expected: &[usize]) -> Result<Tensor> {
    let Some(state) = given else { return Tensor::zeros(expected, (x.dtype(), x.device())) };
    let name = ["hidden", "cell"][which];
    ensure!(
        state.shape() == expected,
        Shape,
        "the {name} state for an input of shape {:?} must have shape {expected:?}, not {:?}",
        x.shape(),
        state.shape()
    );
    ensure!(products_mix(state.dtype(), x.dtype()), DType, "the {name} state is {}, not {}", state.dtype(), x.dtype());
    Ok(state.clone())
}
