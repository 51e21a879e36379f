//! Recurrent layers. The usual LSTM and GRU run in the fused kernel, and all others step by step.

use super::prelude::*;
use wengert_ops::fused::recurrent::{Cell, rnn_forward};

pub(super) const OPERATORS: &[Definition] = &[
    op("GRU", "x w r bias? #lengths? initial_h?", |node| layer(node, Some(Cell::Gru))),
    op("LSTM", "x w r bias? #lengths? initial_h? initial_c? peepholes?", |node| layer(node, Some(Cell::Lstm))),
    op("RNN", "x w r bias? #lengths? initial_h?", |node| layer(node, None)),
];

/// The index of ONNX's gate for each of our gates. ONNX orders an LSTM's gates `iofc`, and a GRU's `zrh`.
pub(crate) fn gate_order(cell: Option<Cell>) -> &'static [usize] {
    match cell {
        Some(Cell::Lstm) => &[0, 2, 3, 1],
        Some(Cell::Gru) => &[1, 0, 2],
        None => &[0],
    }
}

/// A function of a tensor, an alpha and a beta.
type Function = fn(&Tensor, f64, f64) -> Result<Tensor>;

/// Each activation, with the defaults of the alpha and the beta that it takes.
const ACTIVATIONS: [(&str, &[f64], Function); 11] = [
    ("Sigmoid", &[], |x, _, _| x.sigmoid()),
    ("Tanh", &[], |x, _, _| x.tanh()),
    ("Relu", &[], |x, _, _| x.relu()),
    ("Softsign", &[], |x, _, _| x.softsign()),
    ("Softplus", &[], |x, _, _| x.softplus()),
    ("Elu", &[1.0], |x, alpha, _| x.elu_with(EluOptions::new().alpha(alpha))),
    ("LeakyRelu", &[0.01], |x, alpha, _| x.leaky_relu_with(LeakyReluOptions::new().negative_slope(alpha))),
    ("ThresholdedRelu", &[1.0], |x, alpha, _| x.threshold(alpha, 0)),
    ("Affine", &[1.0, 0.0], |x, alpha, beta| x.mul(alpha)?.add(beta)),
    ("HardSigmoid", &[0.2, 0.5], |x, alpha, beta| x.mul(alpha)?.add(beta)?.clamp(0, 1)),
    ("ScaledTanh", &[1.0, 1.0], |x, alpha, beta| x.mul(beta)?.tanh()?.mul(alpha)),
];

/// One direction of a layer.
#[derive(Clone)]
struct Direction {
    cell: Option<Cell>,
    reverse: bool,
    activations: Vec<(Function, [f64; 2])>,
    clip: Option<f64>,
    /// Whether an LSTM's forget gate is one minus its input gate.
    coupled: bool,
    /// Whether a GRU's reset gate acts on the hidden vector's product, as in PyTorch, rather than on the vector.
    resets_product: bool,
    /// Whether this direction computes the same as the fused kernel.
    is_usual: bool,
}

fn directions(node: &mut Attributes, cell: Option<Cell>) -> Result<Vec<Direction>> {
    let choices: [(_, &[bool]); 3] = [("forward", &[false]), ("reverse", &[true]), ("bidirectional", &[false, true])];
    let (reverses, clip) = (node.choice("direction", &choices)?, node.get("clip")?);
    let (coupled, resets_product) = (node.or("input_forget", false)?, node.or("linear_before_reset", false)?);
    let usual: &[&str] = match cell {
        Some(Cell::Lstm) => &["Sigmoid", "Tanh", "Tanh"],
        Some(Cell::Gru) => &["Sigmoid", "Tanh"],
        None => &["Tanh"],
    };
    let names: Vec<String> =
        node.or("activations", usual.repeat(reverses.len()).into_iter().map(Into::into).collect())?;
    ensure!(names.len() >= usual.len() * reverses.len(), Value, "it has too few activations");
    let numbers: [Vec<f32>; 2] = [node.or("activation_alpha", vec![])?, node.or("activation_beta", vec![])?];
    let mut numbers = numbers.map(|numbers| numbers.into_iter().map(f64::from));
    let mut activation = |name: &String| {
        let found = ACTIVATIONS.iter().find(|(own, ..)| own.eq_ignore_ascii_case(name));
        let Some(&(_, defaults, function)) = found else { bail!(Value, "its activation `{name}` is not supported") };
        Ok((function, [0, 1].map(|n| defaults.get(n).map_or(0.0, |&default| numbers[n].next().unwrap_or(default)))))
    };
    let direction = |(&reverse, names): (&bool, &[String])| {
        let is_usual = names == usual && clip.is_none() && !coupled && (resets_product || cell == Some(Cell::Lstm));
        let activations = names.iter().map(&mut activation).collect::<Result<_>>()?;
        Ok(Direction { cell, reverse, activations, clip, coupled, resets_product, is_usual })
    };
    reverses.iter().zip(names.chunks(usual.len())).map(direction).collect()
}

fn layer(node: &mut Attributes, cell: Option<Cell>) -> Result<Run> {
    // The weights tell the hidden size.
    node.ignore(&["hidden_size", "output_sequence"]);
    let (directions, batch_first) = (directions(node, cell)?, node.or("layout", false)?);
    let (order, states) = (gate_order(cell), cell.map_or(1, Cell::states));
    many(move |x| {
        let turned = |x: &Tensor| if batch_first { x.transpose(0, 1) } else { Ok(x.clone()) };
        let (sequence, [_, _, size]) = (turned(&x[0])?, x[2].dims()?);
        let ([steps, batch, features], count, rows) =
            (sequence.dims()?, directions.len(), size.saturating_mul(order.len()));
        ensure!(steps > 0 && size > 0, Shape, "it has no steps, or no hidden units");
        let given = |input: Option<Tensor>, name: &str, shape: &[usize]| {
            let Some(input) = input else { return Tensor::zeros(shape, (sequence.dtype(), sequence.device())) };
            ensure!(input.shape() == shape, Shape, "{name} must have shape {shape:?}, not {:?}", input.shape());
            Ok(input)
        };
        let input_weights = given(Some(x[1].clone()), "W", &[count, rows, features])?;
        let weights = given(Some(x[2].clone()), "R", &[count, rows, size])?;
        let biases = given(x.get(3).cloned(), "B", &[count, 2 * rows])?.unflatten(1, [2, rows])?;
        let initial = |which: usize| given(x.get(5 + which).map(turned).transpose()?, "a state", &[count, batch, size]);
        let initial = Tensor::stack((0..states).map(initial).collect::<Result<Vec<_>>>()?, 2)?;
        let lengths = x.get(4).map(|lengths| given(Some(lengths.clone()), "sequence_lens", &[batch])).transpose()?;
        if let Some(lengths) = &lengths {
            let in_range = lengths.ge(0)?.logical_and(lengths.le(steps)?)?;
            wengert_ops::raw::check(&in_range, "each of `sequence_lens` must be from 0 to the number of steps")?;
        }
        let peepholes = x.get(7).map(|it| given(Some(it.clone()), "P", &[count, 3 * size])).transpose()?;

        let (mut outputs, mut last) = (Vec::new(), Vec::new());
        for (which, direction) in directions.iter().enumerate() {
            let ours = |x: &Tensor| {
                let gates = x.select(0, which)?.chunk(order.len(), 0)?;
                Tensor::cat(order.iter().map(|&gate| &gates[gate]), 0)
            };
            let (input_bias, bias) = (ours(&biases.select(1, 0)?)?, ours(&biases.select(1, 1)?)?);
            let inputs =
                [sequence.clone(), initial.select(0, which)?, ours(&input_weights)?, input_bias, ours(&weights)?, bias];
            let peepholes = peepholes.as_ref().map(|all| all.select(0, which)?.chunk(3, 0)).transpose()?;
            let [output, state] = direction.run(inputs, lengths.as_ref(), peepholes.as_deref())?;
            outputs.push(output);
            last.push(state);
        }
        let (outputs, last) = (Tensor::stack(outputs, 1)?, turned(&Tensor::stack(last, 0)?)?);
        Ok([vec![if batch_first { outputs.movedim(2, 0)? } else { outputs }], last.unbind(2)?].concat())
    })
}

impl Direction {
    /// Takes the same inputs and returns the same results as [`rnn_forward`].
    fn run(&self, inputs: [Tensor; 6], lengths: Option<&Tensor>, peepholes: Option<&[Tensor]>) -> Result<[Tensor; 2]> {
        match self.cell {
            Some(cell) if self.is_usual && lengths.is_none() && peepholes.is_none() => {
                let decomposition = self.clone();
                rnn_forward(cell, self.reverse, inputs, move |inputs| decomposition.by_steps(inputs, None, None))
            }
            _ => self.by_steps(inputs, lengths, peepholes),
        }
    }

    /// Past its length, a sequence keeps its state and gives zeros.
    fn by_steps(
        &self,
        inputs: [Tensor; 6],
        lengths: Option<&Tensor>,
        peepholes: Option<&[Tensor]>,
    ) -> Result<[Tensor; 2]> {
        let [x, state, input_weight, input_bias, weight, bias] = inputs;
        let mut sequence = x.linear_with(&input_weight, LinearOptions::new().bias(&input_bias))?.unbind(0)?;
        let mut state = state.unbind(1)?;
        for count in 0..sequence.len() {
            let time = if self.reverse { sequence.len() - 1 - count } else { count };
            let next = self.step(&sequence[time], &state, [&weight, &bias], peepholes)?;
            (sequence[time], state) = match lengths {
                None => (next[0].clone(), next),
                Some(lengths) => {
                    let running = lengths.gt(time)?.unsqueeze(1)?;
                    let kept = next.iter().zip(&state).map(|(new, old)| running.where_cond(new, old));
                    (running.where_cond(&next[0], 0)?, kept.collect::<Result<_>>()?)
                }
            };
        }
        Ok([Tensor::stack(sequence, 0)?, Tensor::stack(state, 1)?])
    }

    fn activate(&self, which: usize, x: &Tensor) -> Result<Tensor> {
        let (function, [alpha, beta]) = self.activations[which];
        // The third activation is applied to an LSTM's cell state, which is not clipped.
        function(&self.clip.filter(|_| which < 2).map_or(Ok(x.clone()), |clip| x.clamp(-clip, clip))?, alpha, beta)
    }

    /// The next state, given the product of the input.
    fn step(
        &self,
        input: &Tensor,
        state: &[Tensor],
        [weight, bias]: [&Tensor; 2],
        peepholes: Option<&[Tensor]>,
    ) -> Result<Vec<Tensor>> {
        let product = |hidden: &Tensor| hidden.linear_with(weight, LinearOptions::new().bias(bias));
        let (hidden, count) = (&state[0], gate_order(self.cell).len());
        let (of_input, of_hidden) = (input.chunk(count, 1)?, product(hidden)?.chunk(count, 1)?);
        let sum = |gate: usize| of_input[gate].add(&of_hidden[gate]);
        match self.cell {
            None => Ok(vec![self.activate(0, &sum(0)?)?]),
            Some(Cell::Gru) => {
                let (reset, update) = (self.activate(0, &sum(0)?)?, self.activate(0, &sum(1)?)?);
                let recalled = match self.resets_product {
                    true => reset.mul(&of_hidden[2])?,
                    false => product(&reset.mul(hidden)?)?.chunk(count, 1)?.swap_remove(2),
                };
                Ok(vec![self.activate(1, &of_input[2].add(recalled)?)?.lerp(hidden, update)?])
            }
            Some(Cell::Lstm) => {
                let gate = |gate: usize, cell: &Tensor| {
                    let peephole = peepholes.map(|all| &all[gate_order(self.cell)[gate]]);
                    self.activate(
                        0,
                        &peephole.map_or_else(|| sum(gate), |peephole| sum(gate)?.addcmul(peephole, cell))?,
                    )
                };
                let admit = gate(0, &state[1])?;
                let keep = if self.coupled { admit.neg()?.add(1)? } else { gate(1, &state[1])? };
                let cell = keep.mul(&state[1])?.addcmul(&admit, &self.activate(1, &sum(2)?)?)?;
                Ok(vec![gate(3, &cell)?.mul(self.activate(2, &cell)?)?, cell])
            }
        }
    }
}
