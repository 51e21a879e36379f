//! Linear maps that act on each spatial dim by itself: averages and interpolation.

use crate::internal::*;
use std::ops::Range;
use std::sync::Arc;
use wengert_core::backend::spatial::{Band, BandRow, table};

/// A matrix and its transpose. Each row covers a span of the input, and neither end of the spans ever moves back.
#[derive(Debug)]
pub(super) struct Filter([Band; 2]);

impl Filter {
    /// Each output is the sum of its span of `len` inputs, over its divisor. The tables do not grow with the spans.
    pub(super) fn averaging(len: usize, spans: &[Range<usize>], divisor: impl Fn(usize) -> f64) -> Result<Self> {
        let longest = spans.iter().map(Range::len).max().unwrap_or(0);
        let rows =
            table(spans.len(), |row| BandRow { columns: spans[row].clone(), weights: 0, divisor: divisor(row) })?;
        let transposed = table(len, |input| {
            let columns = covering(spans, input);
            BandRow { weights: columns.start, columns, divisor: 1.0 }
        })?;
        Ok(Self([
            Band { rows, weights: table(longest, |_| 1.0)? },
            Band { rows: transposed, weights: table(spans.len(), |row| divisor(row).recip())? },
        ]))
    }

    /// Each output is the sum of its span of `len` inputs, each times `weight(output, input)`.
    pub(super) fn weighted(len: usize, spans: &[Range<usize>], weight: impl Fn(usize, usize) -> f64) -> Result<Self> {
        Ok(Self([
            band(spans.len(), |output| spans[output].clone(), &weight)?,
            band(len, |input| covering(spans, input), |input, output| weight(output, input))?,
        ]))
    }

    /// Like [`weighted`](Self::weighted), with the weights of each output scaled to sum to one.
    pub(super) fn normalized(len: usize, spans: &[Range<usize>], weight: impl Fn(usize, usize) -> f64) -> Result<Self> {
        let Band { rows, weights } = band(spans.len(), |output| spans[output].clone(), &weight)?;
        let totals: Vec<f64> = table(rows.len(), |row| weights[rows[row].weights..][..spans[row].len()].iter().sum())?;
        Self::weighted(len, spans, |output, input| weight(output, input) / totals[output])
    }

    fn shrinks(&self) -> bool {
        self.0[0].rows.len() <= self.0[1].rows.len()
    }
}

/// The spans that hold `input`.
fn covering(spans: &[Range<usize>], input: usize) -> Range<usize> {
    spans.partition_point(|span| span.end <= input)..spans.partition_point(|span| span.start <= input)
}

fn band(len: usize, columns: impl Fn(usize) -> Range<usize>, entry: impl Fn(usize, usize) -> f64) -> Result<Band> {
    let (mut weights, mut count) = (Vec::new(), 0usize);
    let rows = table(len, |row| {
        let (columns, start) = (columns(row), count);
        count = count.saturating_add(columns.len());
        BandRow { columns, weights: start, divisor: 1.0 }
    })?;
    ensure!(weights.try_reserve_exact(count).is_ok(), Memory, "cannot allocate a filter of {count} weights");
    for (row, BandRow { columns, .. }) in rows.iter().enumerate() {
        weights.extend(columns.clone().map(|column| entry(row, column)));
    }
    Ok(Band { rows, weights })
}

#[derive(Clone, Debug)]
struct Resample {
    dim: usize,
    filter: Arc<Filter>,
    transposed: bool,
}

impl Resample {
    fn band(&self) -> &Band {
        &self.filter.0[usize::from(self.transposed)]
    }
}

impl Op for Resample {
    const RESULT_ORDER: ResultOrder = ResultOrder::AsImages;

    fn infer(&self, inputs: &[Array]) -> Result<Spec> {
        let mut spec = inputs[0].spec();
        spec.shape[self.dim] = self.band().rows.len();
        Ok(spec)
    }

    fn forward(&self, inputs: &[Array], _: &Spec) -> Result<Array> {
        backend(inputs[0].device()).resample(&inputs[0], self.dim, self.band())
    }

    fn backward(&self, context: &Context, g: Tensor) -> Result<Gradients> {
        context.first(apply(Self { transposed: !self.transposed, ..self.clone() }, [&g])?)
    }

    fn form(&self) -> Form {
        Form::Resample { dim: self.dim, band: self.band().clone() }
    }
}

impl Tensor {
    /// Applies `filter(axis, len)` to each spatial dim of this float tensor.
    pub(super) fn filtered(&self, filter: impl Fn(usize, usize) -> Result<Filter>) -> Result<Self> {
        let pass = |dim| Ok(Resample { dim, filter: filter(dim - 2, self.shape()[dim])?.into(), transposed: false });
        let mut passes = (2..self.ndim()).map(pass).collect::<Result<Vec<_>>>()?;
        // The pass along the last dim is the slowest, so it runs when the tensor is smallest.
        passes.sort_by_key(|pass| if pass.filter.shrinks() { pass.dim } else { usize::MAX - pass.dim });
        passes.into_iter().try_fold(self.widened()?, |x, pass| apply(pass, [&x]))?.to(self.dtype())
    }
}
