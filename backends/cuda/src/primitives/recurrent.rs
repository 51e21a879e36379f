//! Fused LSTM and GRU. The input projection is one product for all time steps, and a step is then one or two launches.

use super::reshaped;
use crate::Cuda;
use crate::arguments::{Argument, Place, Words};
use crate::stream::kernel;
use crate::walk::Team;
use wengert_core::backend::recurrent::{Cell, Recurrence, RecurrentKernels, RnnGradients};
use wengert_core::kernel::Product;
use wengert_core::{Array, Backend, Result, dtype};

/// Up to this many multiplications, a step's own kernel takes the product with the weight faster than cuBLAS starts.
const SMALL_PRODUCT: usize = 1 << 23;

/// The kernels' `Units`.
struct Units {
    team: Team,
    batch: usize,
    size: usize,
    /// Whether the step's kernel takes the product.
    multiplies: bool,
}

impl Units {
    /// For a `state`, and products over rows of `len`.
    fn new(cell: Cell, state: &Array, len: usize) -> Self {
        let (batch, size) = (state.shape()[0], state.shape()[2]);
        let multiplies = batch.saturating_mul(cell.gates() * size * size) <= SMALL_PRODUCT;
        Self { team: if multiplies { Team::in_warp(len.div_ceil(2)) } else { Team::SINGLE }, batch, size, multiplies }
    }

    fn blocks(&self) -> usize {
        self.team.blocks(self.batch * self.size)
    }
}

impl Argument for Units {
    fn push_to(&self, words: &mut Words) {
        [&self.team as &dyn Argument, &self.batch, &self.size].push_to(words);
    }
}

fn select(x: &Array, dim: usize, index: usize) -> Array {
    x.view(x.layout().select(dim, index))
}

fn transposed(matrix: &Array) -> Array {
    matrix.view(matrix.layout().transpose(0, 1))
}

fn in_order(times: usize, reverse: bool) -> impl Iterator<Item = usize> {
    (0..times).map(move |turn| if reverse { times - 1 - turn } else { turn })
}

impl RecurrentKernels for Cuda {
    fn rnn_forward(&self, recurrence: Recurrence, inputs: &[Array; 6]) -> Result<[Array; 3]> {
        let ([x, initial, input_weight, input_bias, weight, bias], cell) = (inputs, recurrence.cell);
        let (wide, times) = (dtype::widened(x.dtype()), x.shape()[0]);
        let units @ Units { batch, size, .. } = Units::new(cell, initial, initial.shape()[2]);
        let projected = self.empty(&[times, batch, cell.gates() * size], wide)?;
        self.multiply_added(
            &reshaped(&self.contiguous(x, wide)?, &[times * batch, x.shape()[2]]),
            &transposed(&self.cast(input_weight, wide)?),
            &self.cast(input_bias, wide)?,
            Product::ADDED,
            (&reshaped(&projected, &[times * batch, cell.gates() * size])).into(),
        )?;

        let (weight, bias) = (self.contiguous(weight, wide)?, self.contiguous(bias, wide)?);
        let (state, outputs) =
            (self.copy_as(initial, initial.layout().to_contiguous(), wide)?, self.empty(&[times, batch, size], wide)?);
        let kept = if recurrence.recorded { times } else { 1 };
        let record = self.empty(&[kept, batch, (Cell::KEPT_GATES + cell.states()) * size], wide)?;
        let product = self.empty(&projected.shape()[1..], wide)?;
        let mut previous = select(&self.contiguous(initial, wide)?, 1, 0);
        for time in in_order(times, recurrence.reverse) {
            if !units.multiplies {
                self.multiply(&previous, &transposed(&weight), Product::PLAIN, (&product).into())?;
            }
            let (output, own_weight) = (select(&outputs, 0, time), units.multiplies.then_some(&weight));
            let (written, read) =
                ([&output, &state, &select(&record, 0, time % kept)], [&select(&projected, 0, time), &bias, &product]);
            self.launch_blocks(
                kernel!(RECURRENT, "RnnStep<{cell:?}, {wide}>"),
                units.blocks(),
                &[&written, &read, &own_weight, &previous, &previous.layout().strides()[0], &units],
            )?;
            previous = output;
        }
        Ok([self.cast(&outputs, x.dtype())?, self.cast(&state, x.dtype())?, record])
    }

    fn rnn_backward(
        &self,
        recurrence: Recurrence,
        g: [&Array; 2],
        record: &Array,
        weight: &Array,
    ) -> Result<RnnGradients> {
        let (wide, cell, times) = (record.dtype(), recurrence.cell, record.shape()[0]);
        let units @ Units { batch, size, .. } = Units::new(cell, g[1], weight.shape()[0]);
        let (record, of_outputs, weight) =
            (self.contiguous(record, wide)?, self.contiguous(g[0], wide)?, self.cast(weight, wide)?);
        let own_weight = units.multiplies.then(|| self.contiguous(&transposed(&weight), wide)).transpose()?;
        let of_state = self.copy_as(g[1], g[1].layout().to_contiguous(), wide)?;
        let product = || self.empty(&[times, batch, cell.gates() * size], wide);
        let of_input = product()?;
        let of_hidden = if cell == Cell::Gru { product()? } else { of_input.clone() };
        let through_weight = |later: &Array| {
            self.multiply(later, &weight, Product::ADDED, Place::from(&of_state).view(&of_state.layout().select(1, 0)))
        };
        let mut later = None;
        for time in in_order(times, !recurrence.reverse) {
            later.take_if(|_| !units.multiplies).as_ref().map(through_weight).transpose()?;
            let [of_input, of_hidden, record, of_output] =
                [&of_input, &of_hidden, &record, &of_outputs].map(|x| select(x, 0, time));
            let factors = [own_weight.as_ref().filter(|_| later.is_some()), later.as_ref()];
            self.launch_blocks(
                kernel!(RECURRENT, "RnnStepGrad<{cell:?}, {wide}>"),
                units.blocks(),
                &[&[&of_state, &of_input, &of_hidden, &record, &of_output], &factors, &units],
            )?;
            later = Some(of_hidden);
        }
        later.as_ref().map(through_weight).transpose()?;
        let rows = |x: &Array| reshaped(x, &[times * batch, x.shape()[2]]);
        let record = rows(&record);
        Ok(RnnGradients {
            of_state,
            of_input_product: rows(&of_input),
            of_hidden_product: (cell == Cell::Gru).then(|| rows(&of_hidden)),
            hidden: record.view(record.layout().slice(1, Cell::KEPT_GATES * size, size, 1)),
        })
    }
}
