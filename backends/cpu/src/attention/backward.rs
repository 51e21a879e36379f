//! The backward pass of attention. A task takes blocks of keys of one head, and runs all the queries over each block.

use super::{Heads, KEYS, Packed, Problem, QUERIES, empty_like, row_of, weight};
use crate::math::Real;
use crate::matmul::{Matrix, Task};
use crate::scratch::Scratch;
use crate::simd::{self, vectorized};
use crate::{Cpu, pool};
use std::slice::from_raw_parts;
use wengert_core::{Array, Backend, Result};

/// With fewer heads than this, a head's keys are split among tasks, each with its own partial gradient of the queries.
const TASKS: usize = 8;

/// What one task reads and writes besides the inputs.
struct Head<T> {
    number: usize,
    out: Matrix<T>,
    totals: Matrix<T>,
    g: Matrix<T>,
    /// The gradients of the queries, keys and values.
    gradients: [Matrix<T>; 3],
}

pub(super) fn run<T: Real>(
    problem: &Problem<T>,
    inputs: &[Array],
    results: &[Array; 2],
    g: &Array,
) -> Result<[Array; 3]> {
    let parts = (TASKS / problem.heads).clamp(1, problem.keys.div_ceil(KEYS));
    let adjacent =
        |x: &Array| if x.layout().strides()[x.ndim() - 1] == 1 { Ok(x.clone()) } else { Cpu.contiguous(x, T::DTYPE) };
    let given = [adjacent(&results[0])?, results[1].clone(), adjacent(g)?];
    let [out, totals, g] = given.each_ref().map(Heads::of);
    let mut queries = (0..parts).map(|_| empty_like(&inputs[0], problem.features)).collect::<Result<Vec<_>>>()?;
    let (mut key, mut value) = (empty_like(&inputs[1], problem.features)?, empty_like(&inputs[2], problem.outputs)?);
    let by_part: Vec<_> = queries.iter_mut().map(Heads::filling).collect();
    let (keys, values) = (Heads::filling(&mut key), Heads::filling(&mut value));
    let work = (3 * problem.queries * problem.work()).saturating_mul(problem.keys / parts);
    pool::for_ranges(problem.heads * parts, work, |tasks| {
        for (number, part) in tasks.map(|task| (task / parts, task % parts)) {
            let [out, totals, g] = [&out, &totals, &g].map(|heads| heads.get(number));
            let head =
                Head { number, out, totals, g, gradients: [&by_part[part], &keys, &values].map(|it| it.get(number)) };
            // SAFETY: no other task has these keys of this head, nor this part of its queries' gradient.
            unsafe {
                head.clear(0, 0..problem.queries, problem.features);
                (part * KEYS..problem.keys).step_by(parts * KEYS).for_each(|first| head.pass(problem, first));
            }
        }
    });
    let mut query = queries.remove(0);
    for part in &queries {
        query.as_mut_slice::<T>().iter_mut().zip(part.as_slice::<T>()).for_each(|(sum, &term)| *sum += term);
    }
    Ok([query, key, value])
}

impl<T: Real> Head<T> {
    #[inline(always)]
    unsafe fn clear(&self, gradient: usize, rows: std::ops::Range<usize>, len: usize) {
        // SAFETY: the caller has these rows.
        rows.for_each(|row| unsafe { row_of(&self.gradients[gradient], row, len) }.fill(T::zero()));
    }

    /// Computes the gradients for the block of keys that starts at `first`.
    unsafe fn pass(&self, problem: &Problem<T>, first: usize) {
        let (&Problem { features, outputs, .. }, len) = (problem, KEYS.min(problem.keys - first));
        let [query, key, value] = [&problem.query, &problem.key, &problem.value].map(|heads| heads.get(self.number));
        let (key, value, scale) = (key.from(first, 0), value.from(first, 0), T::of(problem.attention.scale));
        let mut memory = Scratch::new(2 * QUERIES * KEYS);
        let (weights, slopes) = memory.split_at_mut(QUERIES * KEYS);
        // SAFETY: the caller has these keys and the queries' gradient; each tile is in range.
        unsafe {
            self.clear(1, first..first + len, features);
            self.clear(2, first..first + len, outputs);
            let (keys_across, keys) =
                (Packed::new(key.transposed(), [features, len]), Packed::new(key, [len, features]));
            let values_across = Packed::new(value.transposed(), [outputs, len]);
            vectorized! {
                for tile in problem.tiles(self.number, 0..problem.queries, first..first + len) {
                    let (top, rows, len) = (tile.queries.start, tile.queries.len(), tile.keys.len());
                    let (weights, g) = (problem.scores(&tile, &keys_across, weights), self.g.from(top, 0));
                    values_across.multiply(Task::new([rows, outputs, len], g, g, Matrix::by_rows(slopes.as_mut_ptr(), len)));
                    let pairs = weights.chunks_exact_mut(len).zip(slopes.chunks_exact_mut(len));
                    for (row, (weights, slopes)) in tile.queries.clone().zip(pairs) {
                        let (max, factor) = (*self.totals.at(row, 0), *self.totals.at(row, 1));
                        let rows = [self.g, self.out].map(|matrix| from_raw_parts(matrix.at(row, 0), outputs));
                        // `slopes` is the cotangent of the weights. Its weighted mean equals the shorter sum
                        // `dot(g, out)`.
                        let mean = simd::fold(rows, |[g, out]| g * out, |a, b| a + b);
                        problem.drop_out(&tile, row, slopes);
                        for (score, slope) in weights.iter_mut().zip(slopes) {
                            *score = weight(*score, max) * factor;
                            *slope = (*slope - mean) * *score * scale;
                        }
                        problem.drop_out(&tile, row, weights);
                    }
                    let [weights, slopes] = [weights.as_ptr(), slopes.as_ptr()].map(|start| Matrix::by_rows(start, len));
                    let [queries, key, value] = self.gradients;
                    keys.multiply(Task::new([rows, len, features], slopes, slopes, queries.from(top, 0)).accumulating());
                    Task::new([len, rows, features], slopes.transposed(), query.from(top, 0), key.from(first, 0)).accumulating().run();
                    Task::new([len, rows, outputs], weights.transposed(), g, value.from(first, 0)).accumulating().run();
                }
            }
        }
    }
}
