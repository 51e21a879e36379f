//! What the recurrent layers share: their parameters, the layout of inputs and states, and the order of the cells.

use super::Nonlinearity;
use super::cells::{Cell, Parameters, Run, each, initial};
use super::lengths::Lengths;
use crate::internal::*;
use crate::layers::Dropout;
use crate::visit::{Lent, Visit, Visitor};

/// The options that every kind has.
pub(super) struct Settings {
    pub maker: Maker,
    pub num_layers: usize,
    pub bias: bool,
    pub batch_first: bool,
    pub dropout: f64,
    pub bidirectional: bool,
}

/// The kind of the cells, with the option that only that kind has.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Kind {
    Rnn(Nonlinearity),
    Gru,
    /// An LSTM with the size of its projection, or zero for none.
    Lstm(usize),
}

/// Layers of cells, one in each direction.
#[derive(Clone, Debug)]
pub(super) struct Stack {
    pub kind: Kind,
    /// For each layer the forward cell, and perhaps the reverse one.
    layers: Vec<Vec<Parameters>>,
    inputs: usize,
    /// The sizes of the hidden state and of an LSTM's cell state.
    sizes: [usize; 2],
    batch_first: bool,
    dropout: Dropout,
}

impl Stack {
    pub(super) fn new(settings: Settings, inputs: usize, hidden: usize, kind: Kind) -> Result<Self> {
        let Settings { maker, num_layers, bias, batch_first, dropout, bidirectional } = settings;
        let (gates, projection) = match kind {
            Kind::Rnn(_) => (1, 0),
            Kind::Gru => (3, 0),
            Kind::Lstm(projection) => (4, projection),
        };
        ensure!(num_layers > 0, Value, "num_layers must be at least 1");
        let (dropout, directions) = (Dropout::new(dropout)?, 1 + usize::from(bidirectional));
        let outputs = if projection > 0 { projection } else { hidden };
        let mut layers = Vec::new();
        ensure!(layers.try_reserve_exact(num_layers).is_ok(), Memory, "there is no memory for {num_layers} layers");
        for layer in 0..num_layers {
            let sizes = [if layer == 0 { inputs } else { directions * outputs }, hidden, gates, projection];
            layers.push((0..directions).map(|_| Parameters::draw(maker, sizes, bias)).collect::<Result<_>>()?);
        }
        Ok(Self { kind, layers, inputs, sizes: [outputs, hidden], batch_first, dropout })
    }

    /// Takes `x` through the layers, each cell by `run`. Gives the last layer's outputs, and every cell's last state.
    pub(super) fn forward<const STATES: usize>(
        &self,
        x: &Tensor,
        initial: Option<[&Tensor; STATES]>,
        lengths: Option<&Tensor>,
        run: impl Fn(&Cell, &Tensor, [Tensor; STATES]) -> Run<STATES>,
    ) -> Run<STATES> {
        let (mut sequence, batched) = (self.steps_first(x)?, x.ndim() == 3);
        let batch = sequence.shape()[1];
        let lengths = lengths.map(|lengths| Lengths::new(lengths, &sequence, batched)).transpose()?;
        let sorted = |x: Tensor| lengths.as_ref().map_or(Ok(x.clone()), |lengths| lengths.sorted(&x));
        let unsorted = |x: Tensor| lengths.as_ref().map_or(Ok(x.clone()), |lengths| lengths.unsorted(&x));
        let initial: [Tensor; STATES] =
            each(|which| sorted(self.initial(x, batch, which, initial.map(|states| states[which]))?))?;
        sequence = sorted(sequence)?;
        let mut last = Vec::new();
        for (depth, cells) in self.layers.iter().enumerate() {
            if depth > 0 {
                sequence = self.dropout.forward(&sequence)?;
            }
            let mut outputs = Vec::new();
            for (parameters, reverse) in cells.iter().zip([false, true]) {
                let (cell, start) = (parameters.cell(reverse)?, each(|which| initial[which].select(0, last.len()))?);
                let (output, state) = match &lengths {
                    Some(lengths) => lengths.run(&sequence, start, reverse, |x, state| run(&cell, x, state))?,
                    None => run(&cell, &sequence, start)?,
                };
                outputs.push(output);
                last.push(state);
            }
            sequence = if let [output] = &outputs[..] { output.clone() } else { Tensor::cat(outputs, 2)? };
        }
        let as_given = |tensor: Tensor| if batched { Ok(tensor) } else { tensor.squeeze(1) };
        let states = each(|which| as_given(unsorted(Tensor::stack(last.iter().map(|state| &state[which]), 0)?)?))?;
        let sequence = unsorted(sequence)?;
        Ok((if batched && self.batch_first { sequence.transpose(0, 1)? } else { as_given(sequence)? }, states))
    }

    /// `x`, checked, as `[steps, batch, inputs]`.
    fn steps_first(&self, x: &Tensor) -> Result<Tensor> {
        let inputs = self.inputs;
        let sequence = match x.shape() {
            &[_, size] if size == inputs => x.unsqueeze(1)?,
            &[_, _, size] if size == inputs && self.batch_first => x.transpose(0, 1)?,
            &[_, _, size] if size == inputs => x.clone(),
            shape => {
                let leading = if self.batch_first { "batch, steps" } else { "steps, batch" };
                bail!(Shape, "the input must be [{leading}, {inputs}] or [steps, {inputs}], not {shape:?}")
            }
        };
        ensure!(sequence.shape()[0] > 0, Shape, "an input of shape {:?} has no steps", x.shape());
        self.layers[0][0].check_dtype(x).map(|()| sequence)
    }

    /// The hidden state or the cell state to start from, checked, as `[cells, batch, size]`.
    fn initial(&self, x: &Tensor, batch: usize, which: usize, given: Option<&Tensor>) -> Result<Tensor> {
        let shape @ [cells, _, size] = [self.layers.len() * self.layers[0].len(), batch, self.sizes[which]];
        if x.ndim() == 3 {
            initial(x, which, given, &shape)
        } else {
            initial(x, which, given, &[cells, size])?.unsqueeze(1)
        }
    }
}

/// Implemented without the derive, since PyTorch's names are flat: `weight_ih_l0`, `bias_hh_l1_reverse`.
impl Visit for Stack {
    fn visit_fields(&self, visitor: &mut Visitor<'_>) {
        for (depth, cells) in self.layers.iter().enumerate() {
            for (Parameters { weight_ih, weight_hh, bias_ih, bias_hh, weight_hr }, suffix) in
                cells.iter().zip(["", "_reverse"])
            {
                let mut show = |name, field: &dyn Visit| visitor.entry(format_args!("{name}_l{depth}{suffix}"), field);
                show("weight_ih", weight_ih);
                show("weight_hh", weight_hh);
                show("bias_ih", bias_ih);
                show("bias_hh", bias_hh);
                show("weight_hr", weight_hr);
            }
        }
        visitor.setting(Some(&(self.kind, self.batch_first)));
        self.dropout.visit_fields(visitor);
    }

    fn lend<'a>(&'a mut self, lent: &mut Lent<'a>) {
        self.layers.lend(lent);
    }
}
