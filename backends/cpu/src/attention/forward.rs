//! The forward pass of attention, by online softmax: each query keeps its running maximum, and rescales its sums when
//! the maximum grows.

use super::{Heads, KEYS, Packed, Problem, QUERIES, empty_like, row_of, shift, weight};
use crate::math::Real;
use crate::matmul::{Matrix, Task};
use crate::pool;
use crate::scratch::Scratch;
use crate::simd::{self, vectorized};
use std::ops::Range;
use wengert_core::{Array, Result};

/// The queries per task: enough to amortise packing the keys and values.
const SHARE: usize = 8 * QUERIES;

pub(super) fn run<T: Real>(problem: &Problem<T>, query: &Array) -> Result<[Array; 2]> {
    pool::check_room_for_tasks(problem.features, problem.keys.min(KEYS) * size_of::<T>())?;
    let mut results = [empty_like(query, problem.outputs)?, empty_like(query, 2)?];
    let [out, totals] = results.each_mut().map(Heads::filling);
    let shares = problem.queries.div_ceil(SHARE);
    let work = (problem.queries.min(SHARE) * problem.work()).saturating_mul(problem.keys);
    pool::for_ranges(problem.heads * shares, work, |tasks| {
        for (head, share) in tasks.map(|task| (task / shares, task % shares)) {
            let queries = share * SHARE..problem.queries.min((share + 1) * SHARE);
            // SAFETY: these queries are in range, and no other task has them.
            unsafe { attend(problem, head, queries, out.get(head), totals.get(head)) };
        }
    });
    Ok(results)
}

unsafe fn attend<T: Real>(problem: &Problem<T>, head: usize, queries: Range<usize>, out: Matrix<T>, totals: Matrix<T>) {
    let &Problem { features, outputs, .. } = problem;
    let (mut memory, seen) = (Scratch::new(QUERIES * KEYS), problem.keys_seen(queries.end));
    let mut running = [(T::neg_infinity(), T::zero()); SHARE];
    // SAFETY: the caller's contract; each tile is in range.
    unsafe {
        vectorized! {
            for first in (0..seen).step_by(KEYS) {
                let len = KEYS.min(seen - first);
                let keys = Packed::new(problem.key.get(head).from(first, 0).transposed(), [features, len]);
                let values = Packed::new(problem.value.get(head).from(first, 0), [len, outputs]);
                for tile in problem.tiles(head, queries.clone(), first..first + len) {
                    let (scores, len) = (problem.scores(&tile, &keys, &mut memory), tile.keys.len());
                    for (query, row) in tile.queries.clone().zip(scores.chunks_exact_mut(len)) {
                        let (max, total) = &mut running[query - queries.start];
                        let before = std::mem::replace(max, max.greater(simd::fold([row], |[score]| score, T::greater)));
                        let shift = shift(*max);
                        row.iter_mut().for_each(|score| *score = weight(*score, shift));
                        if first > 0 && *max != before {
                            let factor = weight(before, shift);
                            *total *= factor;
                            row_of(&out, query, outputs).iter_mut().for_each(|sum| *sum *= factor);
                        }
                        *total += simd::fold([row], |[weight]| weight, |a, b| a + b);
                        problem.drop_out(&tile, query, row);
                    }
                    let (weights, out) = (Matrix::by_rows(scores.as_ptr(), len), out.from(tile.queries.start, 0));
                    let task = Task::new([tile.queries.len(), len, outputs], weights, weights, out);
                    values.multiply(if first == 0 { task } else { task.accumulating() });
                }
            }
            for (query, (max, total)) in queries.zip(running) {
                let factor = if total == T::zero() { total } else { total.recip() };
                row_of(&out, query, outputs).iter_mut().for_each(|sum| *sum *= factor);
                row_of(&totals, query, 2).copy_from_slice(&[shift(max), factor]);
            }
        }
    }
}
