//! Direct convolution of real numbers, as an implicit GEMM that reads each patch in place.

use super::MemoryFormat;
use super::filters::{ConvDirection, Filters};
use super::method::{parts_of_sum, sum_parts};
use super::stencil::{Stencil, StencilPlan};
use crate::math::Real;
use crate::matmul::{
    self, DEPTH, Matrix, Microkernel, PER_UNIT, Panels, ROWS, Rows, Terms, micro_panels, piece, pieces,
};
use crate::pool;
use crate::scratch::Scratch;
use std::array::from_fn;
use std::ops::Range;
use wengert_core::backend::spatial::Convolution;
use wengert_core::{Array, Result};

/// The output places per task: enough to amortise fetching a block of the weights.
const PLACES: usize = 32 * ROWS;
/// The most terms in one pass over the result.
const TERMS: usize = 2 * DEPTH;
/// The most rows of the weight's gradient in one task.
const WEIGHT_ROWS: usize = 48 * ROWS;

/// Fills `result` with `source` under `weight`, plus a `bias` for each channel.
pub(super) fn convolve<T: Real>(
    geometry: &Convolution,
    direction: ConvDirection,
    [source, weight]: [&Array; 2],
    bias: Option<&[T]>,
    result: &mut [T],
) -> Result<()> {
    let plan = if direction == ConvDirection::ToOutput {
        StencilPlan::to_output(geometry)
    } else {
        StencilPlan::to_input(geometry)
    };
    let (source, stencils) = (plan.padded::<T>(source)?, plan.stencils());
    let taps: Vec<_> = stencils.iter().flat_map(|stencil| &stencil.taps).map(|&(tap, _)| Some(tap)).collect();
    let filters =
        Filters::new::<T>(geometry, weight, direction, if taps.is_empty() { &[None] } else { &taps }, |_| {})?;
    let (source, result, mut slot) = (source.as_slice::<T>(), Matrix::by_rows(result.as_mut_ptr(), 0), 0);
    for stencil in &stencils {
        let Filters { sources, results, .. } = filters;
        let (passes, depth) = (passes(stencil, sources, geometry.groups), stencil.taps.len() * sources);
        let (places, unit) = (stencil.places(), matmul::panel_width::<T>());
        let (down, along) = (places.div_ceil(PLACES), results.div_ceil(matmul::block_width::<T>(depth.min(TERMS))));
        let work = (places / down * results / along).saturating_mul(depth / PER_UNIT + 1);
        pool::for_ranges(down * geometry.groups * along, work, |tasks| {
            for task in tasks {
                let (group, cols) = (task / along % geometry.groups, piece(results, unit, along, task % along));
                let channel = group * results + cols.start;
                let block = Block {
                    source: &source[group * sources..],
                    weights: filters.panels(group, slot).part(0, cols),
                    bias: bias.map(|bias| &bias[channel..]),
                    result: result.from(0, channel).moved(stencil.first).start,
                };
                // SAFETY: the padded source holds all that the stencil reads, and no other task has these places and
                // channels.
                unsafe { block.run(stencil, &passes, piece(places, ROWS, down, task / along / geometry.groups)) };
            }
        });
        slot += stencil.taps.len();
    }
    Ok(())
}

/// Runs of a patch that are summed together: their offsets, and the length of each.
type Pass = (Vec<isize>, usize);

/// Cuts a patch into passes, in the order of its taps and channels. There is at least one.
fn passes(stencil: &Stencil, channels: usize, groups: usize) -> Vec<Pass> {
    let adjacent = if groups == 1 { stencil.adjacent } else { 1 };
    let runs: Vec<isize> = stencil.taps.iter().step_by(adjacent).map(|&(_, offset)| offset).collect();
    match adjacent * channels {
        _ if runs.is_empty() => vec![(runs, 0)],
        len @ ..=TERMS => pieces(runs.len(), 1, TERMS / len).map(|some| (runs[some].to_vec(), len)).collect(),
        len => runs
            .iter()
            .flat_map(|run| pieces(len, 1, TERMS).map(move |part| (vec![run + part.start as isize], part.len())))
            .collect(),
    }
}

/// A range of result channels of one group. Each field starts at the first channel that the range uses.
struct Block<'a, T> {
    source: &'a [T],
    weights: Panels<T>,
    bias: Option<&'a [T]>,
    result: *mut T,
}

impl<T: Real> Block<'_, T> {
    unsafe fn run(&self, stencil: &Stencil, passes: &[Pass], places: Range<usize>) {
        let (mut left, mut out, mut count) = ([self.source.as_ptr(); PLACES + ROWS], [self.result; PLACES + ROWS], 0);
        stencil.for_places(places, |[from, to]| {
            (left[count], out[count]) = (left[count].wrapping_offset(from), out[count].wrapping_offset(to));
            count += 1;
        });
        let bias = self.bias.map(|bias| Rows { starts: [bias.as_ptr().cast_mut(); ROWS], step: 1 });
        let mut done = 0;
        for (runs, len) in passes {
            for rows in micro_panels(count) {
                let out = Rows { starts: from_fn(|row| out[rows.start + row]), step: 1 };
                let microkernel = Microkernel {
                    count: rows.len(),
                    left: from_fn(|row| left[rows.start + row]),
                    terms: Terms { runs, len: *len, step: 1 },
                    right: self.weights.part(done, 0..self.weights.cols),
                    alpha: T::one(),
                    out,
                    added: if done == 0 { bias } else { Some(out) }.map(|added| (added, T::one())),
                };
                // SAFETY: the caller vouches for the source and the result.
                unsafe { microkernel.run() };
            }
            done += runs.len() * len;
        }
    }
}

/// The weight's gradient. It has a row for each tap and input channel, whose terms are the places.
pub(super) fn to_weight<T: Real>(geometry: &Convolution, input: &Array, output: &Array) -> Result<Array> {
    let Convolution { groups, inputs, outputs, .. } = *geometry;
    let plan = StencilPlan::to_output(geometry);
    let (input, stencil) = (plan.padded::<T>(input)?, &plan.stencils().remove(0));
    let (input, output) = (input.as_slice::<T>(), Matrix::by_rows(output.as_slice::<T>().as_ptr(), groups * outputs));
    let (rows, chunks) = (stencil.taps.len() * inputs, Chunks::new(stencil));
    let parts = parts_of_sum(stencil.places(), rows * groups * outputs).min(chunks.count());
    let (along, unit) = (outputs.div_ceil(matmul::block_width::<T>(DEPTH)), matmul::panel_width::<T>());
    let for_threads = pool::num_threads().div_ceil(parts * groups * along).min(rows.div_ceil(4 * ROWS));
    let down = rows.div_ceil(WEIGHT_ROWS).max(for_threads);
    let mut sums = Array::empty(&[parts, rows * groups * outputs], T::DTYPE)?;
    let all = Matrix::by_rows(sums.as_mut_slice::<T>().as_mut_ptr(), groups * outputs);
    let work = (stencil.places() / parts * outputs / along).saturating_mul(rows / down / PER_UNIT + 1);
    pool::for_ranges(parts * groups * along * down, work, |tasks| {
        for task in tasks {
            let (part, group) = (task / down / along / groups, task / down / along % groups);
            let (own, cols) = (piece(rows, ROWS, down, task % down), piece(outputs, unit, along, task / down % along));
            let offset = |row: usize| stencil.taps[row / inputs].1 as usize + group * inputs + row % inputs;
            let left: Vec<_> = own.clone().map(|row| input[offset(row)..].as_ptr()).collect();
            let channel = group * outputs + cols.start;
            let (output, sums) = (output.from(0, channel), all.from(part * rows + own.start, channel));
            // SAFETY: the padded input holds all that the stencil reads, and no other task has this block of this part.
            unsafe { chunks.sum(piece(chunks.count(), 1, parts, part), &left, output, sums, cols.len()) };
        }
    });
    let shape = geometry.weight_shape();
    Ok(sum_parts(sums)?.into_view(MemoryFormat::outputs_last(shape.len()).layout(&shape)?))
}

/// The places of a stencil, cut into chunks. A chunk is a few whole lines, or a part of one long line.
struct Chunks<'a> {
    stencil: &'a Stencil,
    down: usize,
    along: usize,
}

impl<'a> Chunks<'a> {
    fn new(stencil: &'a Stencil) -> Self {
        let down = stencil.lines.count().div_ceil((DEPTH / stencil.line.len).max(1));
        Self { stencil, down, along: stencil.line.len.div_ceil(DEPTH) }
    }

    fn count(&self) -> usize {
        self.down * self.along
    }

    /// Sets `sums[row]` to the sum of `left[row][place] * output[place]` over the places of `chunks`.
    unsafe fn sum<T: Real>(
        &self,
        chunks: Range<usize>,
        left: &[*const T],
        output: Matrix<T>,
        sums: Matrix<T>,
        cols: usize,
    ) {
        let Stencil { lines: all_lines, line, .. } = self.stencil;
        let (mut runs, mut memory) = (Vec::new(), Scratch::new(matmul::packed_len::<T>(DEPTH, cols)));
        for chunk in chunks.clone() {
            let lines = piece(all_lines.count(), 1, self.down, chunk / self.along);
            let steps = piece(line.len, 1, self.along, chunk % self.along);
            let output = output.from(lines.start * line.len + steps.start, 0);
            runs.clear();
            runs.extend(lines.map(|number| line.advance(all_lines.offsets(number), steps.start)[0]));
            let in_place = Panels::in_place(output, cols).filter(|_| left.len() <= 4 * ROWS);
            // SAFETY: the caller vouches for all three operands.
            let right = in_place
                .unwrap_or_else(|| unsafe { Panels::pack(output, runs.len() * steps.len(), cols, &mut memory) });
            for rows in micro_panels(left.len()) {
                let out = Rows { starts: from_fn(|row| sums.at(rows.start + row, 0)), step: 1 };
                let microkernel = Microkernel {
                    count: rows.len(),
                    left: from_fn(|row| left[(rows.start + row).min(rows.end - 1)]),
                    terms: Terms { runs: &runs, len: steps.len(), step: line.strides[0] },
                    right,
                    alpha: T::one(),
                    out,
                    added: (chunk > chunks.start).then_some((out, T::one())),
                };
                // SAFETY: as above.
                unsafe { microkernel.run() };
            }
        }
    }
}
