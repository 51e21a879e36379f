//! One direction of a recurrent layer as one primitive. The layers bring its composite decomposition.

use crate::autograd::grad_with;
use crate::internal::*;
use crate::options::GradOptions;
use crate::tape::apply::apply_many;
use crate::tape::op::{MultiOp, Outputs};
use std::sync::Arc;
use wengert_autograd::{Slots, is_grad_enabled};
pub use wengert_core::backend::recurrent::Cell;
use wengert_core::backend::recurrent::{Recurrence, RecurrentKernels};

type Twin = dyn Fn([Tensor; 6]) -> Result<[Tensor; 2]> + Send + Sync;

/// The hidden vector at each time, and the last state.
///
/// `inputs` are those of [`RecurrentKernels::rnn_forward`]. `decomposition` computes the same from other ops and captures no tensor.
/// It serves higher derivatives, and whatever the kernel cannot take.
pub fn rnn_forward(
    cell: Cell,
    reverse: bool,
    inputs: [Tensor; 6],
    decomposition: impl Fn([Tensor; 6]) -> Result<[Tensor; 2]> + Send + Sync + 'static,
) -> Result<[Tensor; 2]> {
    let decomposition: Arc<Twin> = Arc::new(decomposition);
    let body = move |inputs: &[&Tensor]| {
        let inputs = std::array::from_fn(|input| inputs[input].clone());
        let Some(kernels) = backend(inputs[0].device()).rnn_kernels().filter(|_| suit_kernel(cell, &inputs)) else {
            return decomposition(inputs);
        };
        let recurrence = Recurrence { cell, reverse, recorded: inputs.iter().any(Tensor::is_recorded) };
        let op = Rnn { recurrence, kernels, decomposition: decomposition.clone() };
        let [outputs, state, _record] = apply_many(op, &inputs)?.try_into().expect("three results");
        Ok([outputs, state])
    };
    let whole = |inputs: &[Tensor]| trace::whole(|| Form::Rnn { cell, reverse }, &Vec::from_iter(inputs), body);
    call(cell.name(), || Precision::Low.apply(&mut inputs.iter().map(Input::Tensor), whole))
}

fn suit_kernel(cell: Cell, inputs @ [x, state, ..]: &[Tensor; 6]) -> bool {
    let (&[_, batch, features], &[_, _, size]) = (x.shape(), state.shape()) else { return false };
    let rows = cell.gates().saturating_mul(size);
    let shapes = [x.shape(), &[batch, cell.states(), size], &[rows, features], &[rows], &[rows, size], &[rows]];
    let suits =
        |(input, shape): (&Tensor, _)| input.shape() == shape && input.numel() > 0 && input.dtype() == x.dtype();
    x.dtype().is_float() && inputs.iter().zip(shapes).all(suits)
}

#[derive(Clone)]
struct Rnn {
    recurrence: Recurrence,
    kernels: &'static dyn RecurrentKernels,
    decomposition: Arc<Twin>,
}

impl std::fmt::Debug for Rnn {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.recurrence.fmt(f)
    }
}

impl MultiOp for Rnn {
    fn evaluate(&self, inputs: &[Array]) -> Result<Outputs> {
        Ok(self.kernels.rnn_forward(self.recurrence, inputs.first_chunk().expect("six inputs"))?.into_iter().collect())
    }

    fn saves(&self, _: &[bool]) -> Saves {
        Saves::INPUTS.and(Saves::output(2))
    }

    fn backward(&self, context: &Context, mut gradients: Slots<Tensor>) -> Result<Gradients> {
        let inputs: [Tensor; 6] = context.inputs_from(0)?.try_into().expect("six inputs");
        let [x, state, input_weight, _, weight, _] = &inputs;
        let zeros = |shape: &[usize]| Tensor::zeros((), (x.dtype(), x.device()))?.expand(shape);
        let g = [
            gradients[0].take().map_or_else(|| zeros(&[x.shape()[0], x.shape()[1], state.shape()[2]]), Ok)?,
            gradients[1].take().map_or_else(|| zeros(state.shape()), Ok)?,
        ];
        if is_grad_enabled() || !self.recurrence.recorded {
            return self.through_twin(context, inputs, g);
        }
        let (g, record) = (g.map(|g| g.array()), context.output(2)?.array());
        let unwound = self.kernels.rnn_backward(self.recurrence, g.each_ref(), &record, &weight.array())?;
        let [of_state, of_input, hidden] =
            [unwound.of_state, unwound.of_input_product, unwound.hidden].map(Tensor::from_array);
        let of_hidden = unwound.of_hidden_product.map_or_else(|| of_input.clone(), Tensor::from_array);
        let of_bias = context.needs[3].then(|| of_input.sum(0)).transpose()?;
        context.each(|input| match (input, &of_bias) {
            (0, _) => of_input.matmul(&input_weight.widened()?)?.reshape(x.shape()),
            (1, _) => Ok(of_state.clone()),
            (2, _) => of_input.t()?.matmul(&x.widened()?.flatten(..=1)?),
            (4, _) => of_hidden.t()?.matmul(&hidden),
            (_, Some(of_bias)) if input == 3 || of_hidden.is(&of_input) => Ok(of_bias.snapshot()),
            _ => of_hidden.sum(0),
        })
    }
}

impl Rnn {
    fn through_twin(&self, context: &Context, mut inputs: [Tensor; 6], g: [Tensor; 2]) -> Result<Gradients> {
        // Each input gets a node of its own, since one may be another, or be computed from it.
        for input in &mut inputs {
            *input = input.copy()?;
        }
        let wanted = inputs.iter().zip(context.needs).filter(|&(_, &needed)| needed).map(|(input, _)| input);
        let options = GradOptions::new().gradients(g).create_graph(true);
        let mut found = grad_with((self.decomposition)(inputs.clone())?, wanted, options)?.into_iter();
        context.each(|_| Ok(found.next().expect("one for each wanted input")))
    }
}
