//! Tiled attention, as in FlashAttention. A tile of scores never leaves the cache, backward recomputes it, and tiles
//! that a causal mask hides are skipped.

mod backward;
mod dropout;
mod forward;

use crate::math::{self, Real};
use crate::matmul::{DEPTH, Matrix, PER_UNIT, Panels, Task, packed_len};
use crate::scratch::Scratch;
use crate::{Cpu, operands, with_real};
use std::ops::Range;
use wengert_core::axes::{Axes, Axis};
use wengert_core::backend::attention::{Attention, AttentionKernels, AttentionSizes, WeightDropout, result_layout};
use wengert_core::{Array, DType, Layout, Result};

/// The rows of a tile.
const QUERIES: usize = 32;
/// The most columns of a tile.
const KEYS: usize = DEPTH;

/// The most features of a query or a value.
const MOST_FEATURES: usize = 1024;

impl AttentionKernels for Cpu {
    /// A few queries have few weights, and do not repay packing the keys and values into tiles.
    fn takes(&self, dtype: DType, AttentionSizes { queries, keys, features }: AttentionSizes) -> bool {
        dtype.size() >= 4 && features <= MOST_FEATURES && (queries > 8 || (queries > 1 && keys < 256))
    }

    fn attention(&self, attention: Attention, inputs: &[Array]) -> Result<[Array; 2]> {
        operands::check_attention(inputs, &[], None)?;
        with_real!(inputs[0].dtype(), T => forward::run(&Problem::<T>::new(attention, inputs), &inputs[0]))
    }

    fn attention_backward(
        &self,
        attention: Attention,
        inputs: &[Array],
        results: &[Array; 2],
        g: &Array,
    ) -> Result<[Array; 3]> {
        operands::check_attention(inputs, &[g, &results[0]], Some(&results[1]))?;
        with_real!(g.dtype(), T => backward::run(&Problem::<T>::new(attention, inputs), inputs, results, g))
    }

    fn attention_dropout(&self, dropout: WeightDropout, shape: &[usize], dtype: DType) -> Result<Array> {
        with_real!(dtype, T => dropout::multipliers::<T>(dropout, shape))
    }
}

/// A matrix for each head. Every position in the batch dims counts as a head.
struct Heads<T> {
    first: Matrix<T>,
    batch: Axes<1>,
}

impl<T> Heads<T> {
    fn of(x: &Array) -> Self {
        Self::new(x.buffer().bytes().as_ptr(), x.layout())
    }

    /// The heads of an output array.
    fn filling(x: &mut Array) -> Self {
        let target = x.target();
        let layout = target.layout();
        Self::new(target.into_bytes().as_mut_ptr(), layout)
    }

    fn new(memory: *const u8, layout: &Layout) -> Self {
        let batch = layout.shape()[..layout.ndim() - 2].iter().zip(layout.strides());
        let batch = Axes::in_order(batch.map(|(&len, &stride)| Axis { len, strides: [stride] }));
        Self { first: Matrix::new(memory, layout), batch }
    }

    fn get(&self, head: usize) -> Matrix<T> {
        self.first.moved(self.batch.offsets(head)[0])
    }
}

/// A new array with the rows of `like`.
fn empty_like(like: &Array, cols: usize) -> Result<Array> {
    Array::empty_as(result_layout(like.layout(), cols)?, like.dtype())
}

enum Mask<T> {
    None,
    Bool(Heads<u8>),
    Additive(Heads<T>),
}

/// Pointers to the inputs, which must outlive this struct, and their sizes.
struct Problem<T> {
    attention: Attention,
    query: Heads<T>,
    key: Heads<T>,
    value: Heads<T>,
    mask: Mask<T>,
    heads: usize,
    queries: usize,
    keys: usize,
    features: usize,
    outputs: usize,
}

/// A range of queries and a range of keys of one head.
struct Tile {
    head: usize,
    queries: Range<usize>,
    keys: Range<usize>,
}

/// A right operand, packed into scratch memory.
struct Packed<T> {
    memory: Scratch<T>,
    sides: [usize; 2],
}

impl<T: Real> Packed<T> {
    /// # Safety
    /// `matrix` is valid for `rows × cols` elements.
    unsafe fn new(matrix: Matrix<T>, sides @ [rows, cols]: [usize; 2]) -> Self {
        let mut memory = Scratch::new(packed_len::<T>(rows, cols));
        // SAFETY: the caller's contract.
        unsafe { Panels::pack(matrix, rows, cols, &mut memory) };
        Self { memory, sides }
    }

    /// Runs `task` with the first `k` rows and `n` columns of this matrix in place of its `b`.
    ///
    /// # Safety
    /// The task is otherwise valid.
    unsafe fn multiply(&self, task: Task<T>) {
        assert!(task.k <= self.sides[0] && task.n <= self.sides[1]);
        // SAFETY: the caller's contract.
        unsafe { task.run_with(Panels::packed(&self.memory, self.sides[0], self.sides[1])) }
    }
}

impl<T: Real> Problem<T> {
    fn new(attention: Attention, inputs: &[Array]) -> Self {
        let ([.., queries, features], [.., keys, outputs]) = (inputs[0].shape(), inputs[2].shape()) else {
            unreachable!("a matrix has two dims")
        };
        let mask = match inputs.get(3) {
            None => Mask::None,
            Some(mask) if mask.dtype() == DType::Bool => Mask::Bool(Heads::of(mask)),
            Some(mask) => Mask::Additive(Heads::of(mask)),
        };
        let [query, key, value] = [0, 1, 2].map(|input| Heads::of(&inputs[input]));
        let (heads, queries, keys, features, outputs) = (query.batch.count(), *queries, *keys, *features, *outputs);
        Self { attention, query, key, value, mask, heads, queries, keys, features, outputs }
    }

    /// The cost of one score, in units of [`GRAIN`](crate::pool::GRAIN).
    fn work(&self) -> usize {
        (self.features + self.outputs) / PER_UNIT + 4
    }

    /// The tiles of `queries` by `keys` that the causal mask does not hide entirely. `queries` starts on a tile
    /// boundary.
    fn tiles(&self, head: usize, queries: Range<usize>, keys: Range<usize>) -> impl Iterator<Item = Tile> {
        let tile = move |first| {
            let queries = first..queries.end.min(first + QUERIES);
            Tile { head, keys: keys.start..self.keys_seen(queries.end).min(keys.end), queries }
        };
        queries.step_by(QUERIES).map(tile).filter(|tile| !tile.keys.is_empty())
    }

    /// How many keys the first `queries` can see.
    fn keys_seen(&self, queries: usize) -> usize {
        if self.attention.causal { self.keys.min(queries) } else { self.keys }
    }

    /// Fills `scores` with a row for each query of `tile`. `keys` holds the transposed keys, from the tile's first key
    /// on.
    ///
    /// # Safety
    /// The tile is in range.
    #[inline(always)]
    unsafe fn scores<'a>(&self, tile: &Tile, keys: &Packed<T>, scores: &'a mut [T]) -> &'a mut [T] {
        let (query, len) = (self.query.get(tile.head).from(tile.queries.start, 0), tile.keys.len());
        let scores = &mut scores[..tile.queries.len() * len];
        let task = Task::new(
            [tile.queries.len(), self.features, len],
            query,
            query,
            Matrix::by_rows(scores.as_mut_ptr(), len),
        );
        // SAFETY: the caller's contract, and the length that was just checked.
        unsafe {
            keys.multiply(Task { alpha: T::of(self.attention.scale), ..task });
            match &self.mask {
                Mask::None => {}
                Mask::Bool(mask) => {
                    merge(tile, mask, scores, |score, seen| if seen == 0 { T::neg_infinity() } else { score })
                }
                Mask::Additive(mask) => merge(tile, mask, scores, |score, added| score + added),
            }
        }
        if self.attention.causal {
            for (query, row) in tile.queries.clone().zip(scores.chunks_exact_mut(len)) {
                row[(query + 1).saturating_sub(tile.keys.start).min(len)..].fill(T::neg_infinity());
            }
        }
        scores
    }

    /// Applies dropout, if there is any, to the row of `query` in `tile`.
    #[inline(always)]
    fn drop_out(&self, tile: &Tile, query: usize, row: &mut [T]) {
        if let Some(dropout) = self.attention.dropout {
            dropout::apply(dropout, tile.head * self.queries + query, tile.keys.start, row);
        }
    }
}

/// Combines each score of `tile` with its element of `mask`. The tile must be in range.
#[inline(always)]
unsafe fn merge<T: Copy, M: Copy>(tile: &Tile, mask: &Heads<M>, scores: &mut [T], combine: impl Fn(T, M) -> T) {
    let mask = mask.get(tile.head).from(tile.queries.start, tile.keys.start);
    for (row, scores) in scores.chunks_exact_mut(tile.keys.len()).enumerate() {
        for (col, score) in scores.iter_mut().enumerate() {
            // SAFETY: the caller's contract.
            *score = combine(*score, unsafe { *mask.at(row, col) });
        }
    }
}

/// `exp(score - max)`, or zero where that is so small that products with it could be subnormal, which is slow.
#[inline(always)]
fn weight<T: Real>(score: T, max: T) -> T {
    let (shifted, least) = (score - max, T::of(0.6 * T::EXP_RANGE.0));
    let negligible = shifted < least;
    let weight = math::exp(if negligible { least } else { shifted });
    if negligible { T::zero() } else { weight }
}

/// The value to subtract from scores whose maximum is `max`. It is zero for a fully masked row, which avoids NaN.
#[inline(always)]
fn shift<T: Real>(max: T) -> T {
    if max == T::neg_infinity() { T::zero() } else { max }
}

/// # Safety
/// The row has `len` adjacent elements, which nothing else touches.
#[inline(always)]
unsafe fn row_of<'a, T>(matrix: &Matrix<T>, row: usize, len: usize) -> &'a mut [T] {
    // SAFETY: the caller's contract.
    unsafe { std::slice::from_raw_parts_mut(matrix.at(row, 0), len) }
}
