//! One direction of a recurrent layer as one primitive, and its gradient as another. The layers bring the
//! decomposition.

use crate::eager::apply::apply_many;
use crate::gradients::decomposition;
use crate::internal::*;
use smallvec::smallvec;
use std::sync::Arc;
pub use wengert_core::backend::recurrent::Cell;
use wengert_core::backend::recurrent::{Recurrence, RecurrentKernels};

type BySteps = dyn Fn([Tensor; 6]) -> Result<[Tensor; 2]> + Send + Sync;

/// The hidden vector at each time, and the last state.
///
/// `inputs` are those of [`RecurrentKernels::rnn_forward`]. `decomposition` computes the same from other ops and
/// captures no tensor. It serves higher derivatives, and whatever the kernel cannot take.
pub fn rnn_forward(
    cell: Cell,
    reverse: bool,
    inputs: [Tensor; 6],
    decomposition: impl Fn([Tensor; 6]) -> Result<[Tensor; 2]> + Send + Sync + 'static,
) -> Result<[Tensor; 2]> {
    let decomposition: Arc<BySteps> = Arc::new(decomposition);
    let body = move |inputs: &[&Tensor]| {
        let inputs: [Tensor; 6] = std::array::from_fn(|input| inputs[input].clone());
        let suits = sizes(cell, &inputs.each_ref().map(Tensor::spec)).is_ok();
        let Some(kernels) = backend(inputs[0].device()).rnn_kernels().filter(|_| suits) else {
            return decomposition(inputs);
        };
        let recurrence = Recurrence { cell, reverse, recorded: inputs.iter().any(Tensor::is_recorded) };
        let op = RnnForward { recurrence, kernels, decomposition: decomposition.clone() };
        let [outputs, state, _record] = apply_many(op, &inputs)?.try_into().expect("three results");
        Ok([outputs, state])
    };
    call(cell.name(), || {
        let inputs = inputs.iter().map(|input| Precision::Low.cast(input)).collect::<Result<Vec<_>>>()?;
        without_casts(|| opaque_many(|| OpKind::Rnn { cell, reverse }, &Vec::from_iter(&inputs), body))
    })
}

/// The length, the batch and the hidden size, if the kernel takes these six `inputs`.
fn sizes(cell: Cell, inputs: &[Spec]) -> Result<[usize; 3]> {
    let x = &inputs[0];
    if let (&[times, batch, features], &[_, _, size]) = (x.shape(), inputs[1].shape()) {
        let rows = cell.gates().saturating_mul(size);
        let shapes = [x.shape(), &[batch, cell.states(), size], &[rows, features], &[rows], &[rows, size], &[rows]];
        let suits = |(input, shape): (&Spec, _)| input.shape() == shape && input.numel() > 0 && input.dtype == x.dtype;
        if x.dtype.is_float() && inputs.iter().zip(shapes).all(suits) {
            return Ok([times, batch, size]);
        }
    }
    bail!(Shape, "the operands of a recurrent layer do not fit together: {inputs:?}")
}

/// Its third result is the record of each step, which backward reads.
#[derive(Clone)]
struct RnnForward {
    recurrence: Recurrence,
    kernels: &'static dyn RecurrentKernels,
    decomposition: Arc<BySteps>,
}

impl RnnForward {
    /// The first two results, in plain ops.
    fn steps(&self, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        (self.decomposition)(std::array::from_fn(|input| inputs[input].clone())).map(Vec::from)
    }
}

/// The dim in which an input of either primitive has the layer's own batch. A weight has none.
fn batch_dim(input: usize) -> Option<usize> {
    match input {
        0 | 6 | 8 => Some(1),
        1 | 7 => Some(0),
        _ => None,
    }
}

/// An input whose samples under `vmap` have joined the layer's own batch. The weights are shared.
fn joined(batch: &Batch, input: usize) -> Result<Tensor> {
    match batch_dim(input) {
        Some(0) => batch.folded(input),
        Some(_) => batch.expanded(input)?.transpose(0, 1)?.flatten(1..=2),
        None => Ok(batch.inputs[input].clone()),
    }
}

/// `[time, samples * batch, features]` as `[samples, time, batch, features]`.
fn by_sample(x: &Tensor, samples: usize) -> Result<Tensor> {
    x.unflatten(1, [samples, x.shape()[1] / samples])?.transpose(0, 1)
}

impl Primitive for RnnForward {
    fn kind(&self) -> OpKind {
        OpKind::RnnForward(self.recurrence)
    }

    fn infer(&self, inputs: &[Spec]) -> Result<Specs> {
        let (Recurrence { cell, recorded, .. }, dtype) = (self.recurrence, inputs[0].dtype);
        let [times, batch, size] = sizes(cell, inputs)?;
        let record = [if recorded { times } else { 1 }, batch, (Cell::KEPT_GATES + cell.states()) * size];
        let record = Spec::new(record.as_slice(), dtype::widened(dtype));
        Ok(smallvec![Spec::new([times, batch, size].as_slice(), dtype), inputs[1].clone(), record])
    }

    fn forward(&self, inputs: &[Array], _: &[Spec]) -> Result<Outputs> {
        Ok(self.kernels.rnn_forward(self.recurrence, inputs.first_chunk().expect("six inputs"))?.into_iter().collect())
    }

    fn saves(&self, _: &[bool]) -> Saves {
        Saves::INPUTS.and(Saves::output(2))
    }

    fn backward(&self, context: &Context, mut g: Cotangents) -> Result<Gradients> {
        let mut inputs = context.inputs_from(0)?;
        for (output, spec) in context.node.rule().outputs()[..2].iter().enumerate() {
            inputs.push(g.take(output)?.map_or_else(|| Tensor::zeros((), spec.placement())?.expand(spec.shape()), Ok)?);
        }
        inputs.push(context.output(2)?);
        let op =
            RnnBackward { forward: self.clone(), wanted: context.needs.try_into().expect("six inputs"), samples: None };
        let mut gradients = apply_many(op, &inputs)?.into_iter();
        context.each(|_| Ok(gradients.next().expect("one for each wanted input")))
    }

    fn batch(&self, batch: &Batch) -> Batched {
        if batch.is_batched[2..].contains(&true) {
            return Ok(None);
        }
        let mut results = apply_many(self.clone(), &batch.each(|input| joined(batch, input))?)?;
        for by_time in [0, 2] {
            results[by_time] = by_sample(&results[by_time], batch.size)?;
        }
        Ok(Some(results))
    }

    fn decomposition(&self) -> Option<Decomposition<'_>> {
        Some(Box::new(|inputs| self.steps(inputs)))
    }
}

/// The gradients of those inputs of `forward` that are `wanted`, in the widened dtype. Its own inputs are all six, the
/// cotangents of the first two results, and the record.
#[derive(Clone)]
struct RnnBackward {
    forward: RnnForward,
    wanted: [bool; 6],
    /// If the batch is made of this many equal parts, the gradients of the weights are given for each, along a first
    /// dim.
    samples: Option<usize>,
}

impl RnnBackward {
    fn decomposed(&self, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        let gradients = |inputs: &[Tensor]| {
            let cotangents = inputs[6..8].iter().cloned().map(Some).collect();
            decomposition::vjp(|inputs| self.forward.steps(inputs), &inputs[..6], &self.wanted, cotangents)
        };
        let Some(samples) = self.samples else { return gradients(inputs) };
        let len = inputs[1].shape()[0] / samples;
        let part = |sample: usize, input: usize| {
            batch_dim(input).map_or(Ok(inputs[input].clone()), |dim| inputs[input].narrow(dim, sample * len, len))
        };
        let of_sample = |sample| gradients(&(0..8).map(|input| part(sample, input)).collect::<Result<Vec<_>>>()?);
        let parts = (0..samples).map(of_sample).collect::<Result<Vec<_>>>()?;
        let whole = |(result, input): (usize, usize)| {
            let parts = parts.iter().map(|of_sample| &of_sample[result]);
            if let Some(dim) = batch_dim(input) { Tensor::cat(parts, dim) } else { Tensor::stack(parts, 0) }
        };
        (0..6).filter(|&input| self.wanted[input]).enumerate().map(whole).collect()
    }
}

impl Primitive for RnnBackward {
    fn kind(&self) -> OpKind {
        OpKind::RnnBackward { recurrence: self.forward.recurrence, wanted: self.wanted, samples: self.samples }
    }

    fn infer(&self, inputs: &[Spec]) -> Result<Specs> {
        let results = self.forward.specs(&inputs[..6])?;
        inputs[6..8].iter().zip(&results).try_for_each(|(g, result)| check_cotangent(g, result.shape()))?;
        ensure!(inputs[8] == results[2], Shape, "the record must be {:?}", results[2]);
        let spec = |input: usize| {
            let shape = self.samples.iter().filter(|_| batch_dim(input).is_none()).chain(inputs[input].shape());
            Spec::new(shape.copied().collect::<Shape>(), dtype::widened(inputs[input].dtype))
        };
        Ok((0..6).filter(|&input| self.wanted[input]).map(spec).collect())
    }

    /// The kernel goes back through time, and products over all times at once give the rest.
    fn forward(&self, inputs: &[Array], _: &[Spec]) -> Result<Outputs> {
        let RnnForward { recurrence, kernels, .. } = self.forward;
        let found = kernels.rnn_backward(recurrence, [&inputs[6], &inputs[7]], &inputs[8], &inputs[4])?;
        let [x, input_weight] = [0, 2].map(|input| Tensor::execute_constant(inputs[input].clone()));
        let [of_state, of_input, hidden] =
            [found.of_state, found.of_input_product, found.hidden].map(Tensor::execute_constant);
        let of_hidden = found.of_hidden_product.map_or_else(|| of_input.clone(), Tensor::execute_constant);
        dispatch::without_modes(|| {
            // The rows of all times and all items of the batch, apart for each sample if there are several.
            let rows = |x: &Tensor| match self.samples {
                Some(samples) => by_sample(&x.unflatten(0, &inputs[0].shape()[..2])?, samples)?.flatten(1..=2),
                None => Ok(x.clone()),
            };
            let input_rows = rows(&of_input)?;
            let hidden_rows = if of_hidden.is(&of_input) { input_rows.clone() } else { rows(&of_hidden)? };
            let of_bias = self.wanted[3].then(|| input_rows.sum(-2)).transpose()?;
            let gradient = |input| match (input, &of_bias) {
                (0, _) => of_input.matmul(&input_weight.widened()?)?.reshape(x.shape()),
                (1, _) => Ok(of_state.clone()),
                (2, _) => input_rows.mt()?.matmul(&rows(&x.widened()?.flatten(..=1)?)?),
                (4, _) => hidden_rows.mt()?.matmul(&rows(&hidden)?),
                (_, Some(of_bias)) if input == 3 || of_hidden.is(&of_input) => Ok(of_bias.clone()),
                _ => hidden_rows.sum(-2),
            };
            (0..6).filter(|&input| self.wanted[input]).map(|input| Ok(gradient(input)?.array())).collect()
        })
    }

    /// The decomposition runs the steps anew, so the record's gradient reaches the inputs that way.
    fn flow(&self, input: usize) -> Flow {
        if input < 8 { Flow::Passes } else { Flow::Stops }
    }

    by_decomposition!();

    fn result_order(&self) -> ResultOrder {
        ResultOrder::AsComputed
    }

    fn batch(&self, batch: &Batch) -> Batched {
        if batch.is_batched[2..6].contains(&true) || self.samples.is_some() {
            return Ok(None);
        }
        let op = Self { samples: Some(batch.size), ..self.clone() };
        let mut results = apply_many(op, &batch.each(|input| joined(batch, input))?)?;
        if self.wanted[0] {
            results[0] = by_sample(&results[0], batch.size)?;
        }
        Ok(Some(results))
    }
}
