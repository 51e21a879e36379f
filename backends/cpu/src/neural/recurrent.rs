//! Fused LSTM and GRU over a whole sequence.
//!
//! The input projection is computed for all time steps at once. A step is then one product with a prepacked weight and
//! one pass over the gates. Rows of the batch are independent, so a thread takes its rows through the whole sequence.

mod cells;

use crate::math::Real;
use crate::matmul::{Matrix, PER_UNIT, Panels, Task, packed_len, panel_width, piece};
use crate::{Cpu, operands, pool, with_real};
use cells::{KEPT_GATES, Vectors, for_units};
use std::ops::Range;
use wengert_core::backend::recurrent::{Cell, Recurrence, RecurrentKernels, RnnGradients};
use wengert_core::kernel::Product;
use wengert_core::{Array, Backend, Result, dtype};

/// With fewer rows per thread than this, the threads split each step instead of the batch.
const FEW_ROWS: usize = 4;
/// The cost of one unit in a pass over the gates.
const GATE_WORK: usize = 16;

impl RecurrentKernels for Cpu {
    fn rnn_forward(&self, recurrence: Recurrence, inputs: &[Array; 6]) -> Result<[Array; 3]> {
        operands::check_recurrence(recurrence.cell, inputs)?;
        let [x, state, input_weight, input_bias, weight, bias] = inputs;
        let (wide, cell) = (dtype::widened(x.dtype()), recurrence.cell);
        let sweep @ Sweep { times, batch, size, .. } = Sweep::new(recurrence, x.shape()[0], state);
        let rows = reshaped(self.contiguous(x, wide)?, &[times * batch, x.shape()[2]]);
        let mut projected = Array::empty(&[times * batch, cell.gates() * size], wide)?;
        let (input_weight, input_bias) = (transposed(&self.cast(input_weight, wide)?), self.cast(input_bias, wide)?);
        self.matmul_added(&rows, &input_weight, &input_bias, Product::ADDED, projected.target())?;

        let bias = self.contiguous(bias, wide)?;
        let mut state = self.copy_as(state, state.layout().to_contiguous(), wide)?;
        let mut outputs = Array::empty(&[times, batch, size], wide)?;
        let kept = if recurrence.recorded { times } else { 1 };
        let mut record = Array::empty(&[kept, batch, (KEPT_GATES + cell.states()) * size], wide)?;
        let weight = transposed(&self.cast(weight, wide)?);
        with_real!(wide, T => {
            sweep.forward::<T>(&Packed::new(&weight)?, [&projected, &bias], [&mut state, &mut outputs, &mut record]);
        });
        Ok([self.cast(&outputs, x.dtype())?, self.cast(&state, x.dtype())?, record])
    }

    fn rnn_backward(
        &self,
        recurrence: Recurrence,
        g: [&Array; 2],
        record: &Array,
        weight: &Array,
    ) -> Result<RnnGradients> {
        let (wide, cell) = (record.dtype(), recurrence.cell);
        operands::check_rnn_backward(cell, g, record, weight, KEPT_GATES + cell.states())?;
        let sweep @ Sweep { times, batch, size, .. } = Sweep::new(recurrence, record.shape()[0], g[1]);
        let product = || Array::empty(&[times * batch, cell.gates() * size], wide);
        let rows = reshaped(self.contiguous(record, wide)?, &[times * batch, record.shape()[2]]);
        let mut gradients = RnnGradients {
            of_state: self.copy_as(g[1], g[1].layout().to_contiguous(), wide)?,
            of_input_product: product()?,
            of_hidden_product: (cell == Cell::Gru).then(product).transpose()?,
            hidden: rows.view(rows.layout().slice(1, KEPT_GATES * size, size, 1)),
        };
        let (of_outputs, weight) = (self.contiguous(g[0], wide)?, self.cast(weight, wide)?);
        with_real!(wide, T => sweep.backward::<T>(&Packed::new(&weight)?, [&rows, &of_outputs], &mut gradients));
        Ok(gradients)
    }
}

fn reshaped(contiguous: Array, shape: &[usize]) -> Array {
    let layout = contiguous.layout().reshape(shape).expect("any shape suits contiguous memory");
    contiguous.into_view(layout)
}

fn transposed(matrix: &Array) -> Array {
    matrix.view(matrix.layout().transpose(0, 1))
}

/// A right operand that is packed for many products.
struct Packed {
    memory: Array,
    rows: usize,
    cols: usize,
}

impl Packed {
    fn new(matrix: &Array) -> Result<Self> {
        let (rows, cols) = (matrix.shape()[0], matrix.shape()[1]);
        with_real!(matrix.dtype(), T => {
            let mut memory = Array::empty(&[packed_len::<T>(rows, cols)], matrix.dtype())?;
            let matrix = Matrix::<T>::new(matrix.buffer().bytes().as_ptr(), matrix.layout());
            // SAFETY: `matrix` covers exactly a live array of `rows × cols`.
            unsafe { Panels::pack(matrix, rows, cols, memory.as_mut_slice()) };
            Ok(Self { memory, rows, cols })
        })
    }

    /// `out = left @ self + added` for the rows of `step`.
    ///
    /// # Safety
    /// The step's rows of all three matrices lie in live memory. Nothing else touches the rows of `out`, which may be
    /// identical to `added` and overlaps nothing else.
    unsafe fn multiply<T: Real>(&self, step: &Step, left: Matrix<T>, added: Matrix<T>, out: Matrix<T>) {
        let (right, width) = (Panels::packed(self.memory.as_slice::<T>(), self.rows, self.cols), panel_width::<T>());
        // The task's own right operand is never read.
        let task = Task::new([step.rows.end, self.rows, self.cols], left, left, out);
        let task = Task { added: Some((added, T::one())), ..task };
        step.share(self.cols.div_ceil(width), step.rows.len().max(FEW_ROWS) * self.rows * width / PER_UNIT, |panels| {
            let cols = panels.start * width..self.cols.min(panels.end * width);
            // SAFETY: the caller's contract, and no other task has these columns.
            unsafe { task.tile(step.rows.clone(), cols.clone()).run_with(right.part(0, cols)) };
        });
    }
}

/// One time step for a range of the batch's rows.
struct Step {
    time: usize,
    rows: Range<usize>,
    /// Whether other threads are free to help.
    shared: bool,
}

impl Step {
    fn share(&self, items: usize, work: usize, body: impl Fn(Range<usize>) + Sync) {
        if self.shared { pool::for_ranges(items, work, body) } else { body(0..items) }
    }

    /// # Safety
    /// As for [`for_units`].
    unsafe fn gates<T: Real, const N: usize, const M: usize>(
        &self,
        size: usize,
        operands: [&[Vectors<T>]; 2],
        function: impl Fn([T; N]) -> [T; M] + Sync + Copy,
    ) {
        self.share(self.rows.len(), GATE_WORK * size, |rows| {
            // SAFETY: the caller's contract, and no other task has these rows.
            unsafe { for_units(self.rows.start + rows.start..self.rows.start + rows.end, size, operands, function) };
        });
    }
}

#[derive(Clone, Copy)]
struct Sweep {
    recurrence: Recurrence,
    times: usize,
    batch: usize,
    size: usize,
}

impl Sweep {
    fn new(recurrence: Recurrence, times: usize, state: &Array) -> Self {
        Self { recurrence, times, batch: state.shape()[0], size: state.shape()[2] }
    }

    /// Calls `body` for each time step in order. Across its calls for one time step, each row of the batch occurs once.
    fn run(&self, reverse: bool, body: &(dyn Fn(&Step) + Sync)) {
        let (threads, work) = (pool::num_threads(), self.times * self.batch * self.size * GATE_WORK);
        let parts = if self.batch >= FEW_ROWS * threads && work >= 2 * pool::GRAIN { threads } else { 1 };
        pool::run(parts, &|part| {
            for turn in 0..self.times {
                let time = if reverse { self.times - 1 - turn } else { turn };
                body(&Step { time, rows: piece(self.batch, 1, parts, part), shared: parts == 1 });
            }
        });
    }

    /// Maps a step to its part of contiguous `memory`, which has a row of `count` vectors per sample, either for each
    /// time step or shared by all.
    fn vectors<T: Real>(&self, memory: *const [T], count: usize) -> impl Fn(&Step) -> Vectors<T> + Sync + use<T> {
        let (first, len) = (Matrix::by_rows(memory.cast::<T>(), count * self.size), self.batch * count * self.size);
        let stride = if memory.len() == len { 0 } else { len };
        move |step| (first.moved((step.time * stride) as isize), count)
    }

    fn forward<T: Real>(
        &self,
        weight: &Packed,
        [projected, bias]: [&Array; 2],
        [state, outputs, record]: [&mut Array; 3],
    ) {
        let (cell, bias) = (self.recurrence.cell, Matrix::by_rows(bias.as_slice::<T>().as_ptr(), 0));
        let projected = self.vectors::<T>(projected.as_slice(), cell.gates());
        let state = self.vectors::<T>(&raw mut *state.as_mut_slice(), cell.states());
        let outputs = self.vectors::<T>(&raw mut *outputs.as_mut_slice(), 1);
        let record = self.vectors::<T>(&raw mut *record.as_mut_slice(), KEPT_GATES + cell.states());
        self.run(self.recurrence.reverse, &|step| {
            let (state, record) = (state(step), record(step));
            let operands = [&[(record.0, cell.gates()), projected(step), state][..], &[record, state, outputs(step)]];
            // SAFETY: each array holds these vectors, the written arrays are borrowed uniquely, and no other task has
            // these rows.
            unsafe {
                weight.multiply(step, state.0, bias, record.0);
                match cell {
                    Cell::Lstm => step.gates(self.size, operands, cells::lstm),
                    Cell::Gru => step.gates(self.size, operands, cells::gru),
                }
            }
        });
    }

    fn backward<T: Real>(&self, weight: &Packed, [record, of_outputs]: [&Array; 2], gradients: &mut RnnGradients) {
        let cell = self.recurrence.cell;
        let record = self.vectors::<T>(record.as_slice(), KEPT_GATES + cell.states());
        let of_outputs = self.vectors::<T>(of_outputs.as_slice(), 1);
        let of_state = self.vectors::<T>(&raw mut *gradients.of_state.as_mut_slice(), cell.states());
        let of_input = &raw mut *gradients.of_input_product.as_mut_slice();
        let of_hidden = gradients.of_hidden_product.as_mut().map_or(of_input, |own| &raw mut *own.as_mut_slice());
        let [of_input, of_hidden] = [of_input, of_hidden].map(|memory| self.vectors::<T>(memory, cell.gates()));
        self.run(!self.recurrence.reverse, &|step| {
            let (of_state, of_input, of_hidden) = (of_state(step), of_input(step), of_hidden(step));
            let read = &[record(step), of_state, of_outputs(step)][..];
            // SAFETY: as in `forward`.
            unsafe {
                match cell {
                    Cell::Lstm => step.gates(self.size, [read, &[of_input, of_state]], cells::lstm_backward),
                    Cell::Gru => step.gates(self.size, [read, &[of_input, of_hidden, of_state]], cells::gru_backward),
                }
                weight.multiply(step, of_hidden.0, of_state.0, of_state.0);
            }
        });
    }
}
