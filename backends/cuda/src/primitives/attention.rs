//! Flash attention on the tensor cores.

use crate::Cuda;
use crate::arguments::{Argument, Place, Words, immediate};
use crate::driver::BLOCK;
use crate::stream::kernel;
use crate::walk::VECTOR;
use std::fmt;
use wengert_core::backend::attention::{self, Attention, AttentionKernels, AttentionSizes, WeightDropout};
use wengert_core::{Array, Backend, DType, Layout, Result, Shape};

/// The most bytes in a row of queries, keys or values. Longer rows would not fit in the registers.
const MOST_ROW_BYTES: usize = 256;
/// The queries or keys that a block takes: 16 for each warp.
const BLOCK_ROWS: usize = BLOCK / 2;

/// `layout` as `[outer heads, inner heads, rows, columns]`, if its strides allow.
fn by_heads(layout: &Layout) -> Option<Layout> {
    let (batch, sides) = layout.shape().split_at(layout.ndim() - 2);
    let (&inner, outer) = batch.split_last().unwrap_or((&1, &[]));
    layout.reshape(&[outer.iter().product(), inner, sides[0], sides[1]])
}

/// The kernels' `Heads`: a 4-d array.
struct Heads(Array);

impl Heads {
    /// An input, copied unless its rows are adjacent elements that start and end at multiples of 16 bytes.
    fn input(cuda: &Cuda, x: &Array, dtype: DType) -> Result<Self> {
        let (chunk, last) = (VECTOR / dtype.size(), x.ndim() - 1);
        let suits = |layout: &Layout| {
            let keeps_chunks = |(len, stride): (usize, isize)| len == 1 || stride.unsigned_abs().is_multiple_of(chunk);
            layout.strides()[3] == 1
                && layout.shape()[3].is_multiple_of(chunk)
                && layout.axes().take(3).all(keeps_chunks)
        };
        if let Some(own) =
            by_heads(x.layout()).filter(|own| x.dtype() == dtype && Place::from(x).is_aligned() && suits(own))
        {
            return Ok(Self(x.view(own)));
        }
        let (mut shape, columns) = (Shape::from(x.shape()), x.shape()[last]);
        shape[last] = columns.next_multiple_of(chunk);
        let padded = if shape[last] == columns { cuda.empty(&shape, dtype)? } else { cuda.zeros(&shape, dtype)? };
        cuda.assign(x.into(), Place::from(&padded).view(&padded.layout().slice(last, 0, columns, 1)))?;
        Self::any(cuda, &padded)
    }

    /// An array with any strides.
    fn any(cuda: &Cuda, x: &Array) -> Result<Self> {
        match by_heads(x.layout()) {
            Some(own) => Ok(Self(x.view(own))),
            None => Self::any(cuda, &cuda.contiguous(x, x.dtype())?),
        }
    }

    /// A new array with the rows of `like`, and its heads.
    fn output(cuda: &Cuda, like: &Array, columns: usize) -> Result<(Array, Self)> {
        let layout = attention::result_layout(like.layout(), columns)?;
        let layout = if by_heads(&layout).is_some() { layout } else { layout.to_contiguous() };
        let out = Array::empty_on(like.device(), layout, like.dtype())?;
        Self::any(cuda, &out).map(|heads| (out, heads))
    }

    fn count(&self) -> usize {
        self.0.shape()[0] * self.0.shape()[1]
    }

    /// The blocks that take all rows of all heads.
    fn blocks(&self) -> usize {
        self.count() * self.0.shape()[2].div_ceil(BLOCK_ROWS)
    }
}

impl Argument for Heads {
    fn push_to(&self, words: &mut Words) {
        [&self.0 as &dyn Argument, &&self.0.layout().strides()[..3], &&self.0.shape()[1..]].push_to(words);
    }
}

/// The kernels' `Dropout`, for multipliers of `dtype`.
fn dropout_fields(dropout: Option<WeightDropout>, dtype: DType) -> [u64; 4] {
    dropout.map_or([0; 4], |dropout| {
        let [low, high] = immediate(dropout.factor().into(), dtype);
        [dropout.state(), dropout.threshold().into(), low, high]
    })
}

/// The kernels' `Attention`. `Display` prints its template arguments.
struct Problem {
    attention: Attention,
    /// The queries, the keys and the values.
    inputs: [Heads; 3],
    mask: Option<Heads>,
}

impl Problem {
    fn new(cuda: &Cuda, attention: Attention, inputs: &[Array]) -> Result<Self> {
        let [query, key, value] = [0, 1, 2].map(|input| Heads::input(cuda, &inputs[input], inputs[0].dtype()));
        let mask = inputs.get(3).map(|mask| Heads::any(cuda, mask)).transpose()?;
        Ok(Self { attention, inputs: [query?, key?, value?], mask })
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let [Heads(query), _, Heads(value)] = &self.inputs;
        let width = query.shape()[3].max(value.shape()[3]).next_multiple_of(16);
        let mask = self.mask.as_ref().map_or("void".into(), |mask| mask.0.dtype().to_string());
        write!(f, "{}, {width}, {mask}, {}", query.dtype(), self.attention.dropout.is_some())
    }
}

impl Argument for Problem {
    fn push_to(&self, words: &mut Words) {
        let Attention { scale, causal, dropout } = self.attention;
        // A kernel without a mask never reads the one that it is given.
        let mask = self.mask.as_ref().unwrap_or(&self.inputs[0]);
        let (step, heads, dropout) = (mask.0.layout().strides()[3], mask.count(), dropout_fields(dropout, DType::F32));
        [&self.inputs as &dyn Argument, mask, &step, &heads, &causal, &scale, &dropout].push_to(words);
    }
}

impl AttentionKernels for Cuda {
    fn takes(&self, dtype: DType, AttentionSizes { queries, keys, features }: AttentionSizes) -> bool {
        dtype != DType::F64 && features * dtype.size() <= MOST_ROW_BYTES && queries.max(keys) <= 1 << 30
    }

    fn attention(&self, attention: Attention, inputs: &[Array]) -> Result<[Array; 2]> {
        let (problem, last) = (Problem::new(self, attention, inputs)?, inputs[0].ndim() - 1);
        let (out, heads) = Heads::output(self, &inputs[0], inputs[2].shape()[last])?;
        let statistics = self.empty(&[&out.shape()[..last], &[2]].concat(), DType::F32)?;
        self.launch_blocks(kernel!(ATTENTION, "Attend<{problem}>"), heads.blocks(), &[&heads, &statistics, &problem])?;
        Ok([out, statistics])
    }

    fn attention_backward(
        &self,
        attention: Attention,
        inputs: &[Array],
        [out, statistics]: &[Array; 2],
        g: &Array,
    ) -> Result<[Array; 3]> {
        let (problem, dtype) = (Problem::new(self, attention, inputs)?, out.dtype());
        let (out, g, statistics) =
            (Heads::input(self, out, dtype)?, Heads::input(self, g, dtype)?, self.aligned(statistics, DType::F32)?);
        let [query, key, value] =
            [0, 1, 2].map(|input| &inputs[input]).map(|x| Heads::output(self, x, x.shape()[x.ndim() - 1]));
        let [(of_query, queries), (of_key, keys), (of_value, values)] = [query?, key?, value?];
        let records = self.empty(&[2, statistics.numel()], DType::F32)?;
        self.launch_blocks(
            kernel!(ATTENTION, "AttendGradQueries<{problem}>"),
            queries.blocks(),
            &[&queries, &records, &statistics, &out, &g, &problem],
        )?;
        self.launch_blocks(
            kernel!(ATTENTION, "AttendGradKeys<{problem}>"),
            keys.blocks(),
            &[&keys, &values, &records, &g, &problem],
        )?;
        Ok([of_query, of_key, of_value])
    }

    fn attention_dropout(&self, dropout: WeightDropout, shape: &[usize], dtype: DType) -> Result<Array> {
        let out = self.empty(shape, dtype)?;
        let fields: [&dyn Argument; _] =
            [&out, &out.numel(), &shape[shape.len() - 1], &dropout_fields(Some(dropout), dtype)];
        self.launch(kernel!(ATTENTION, "DropoutMask<{dtype}>"), out.numel(), &fields).map(|()| out)
    }
}
