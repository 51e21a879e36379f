//! Linear maps that act on each spatial dim by itself: averages and interpolation.

use super::geometry::adaptive_spans;
use crate::internal::*;
use std::ops::Range;
use std::sync::Arc;
use wengert_core::backend::spatial::{Band, BandRow, table};
use wengert_core::workspace;

/// A banded matrix and its transpose. Each row covers a span of the input, and neither the starts nor the ends of the
/// spans decrease from row to row.
pub(super) struct Filter([Band; 2]);

impl Filter {
    /// A filter on `len` inputs, in which each output is the sum of its span divided by its `divisor`. Rows share their
    /// weights, so the tables do not grow with the spans.
    pub(super) fn averaging(len: usize, spans: &[Range<usize>], divisor: impl Fn(usize) -> f64) -> Result<Self> {
        let longest = spans.iter().map(Range::len).max().unwrap_or(0);
        let rows =
            table(spans.len(), |row| BandRow { columns: spans[row].clone(), weights: 0, divisor: divisor(row) })?;
        let mut covering = covering(spans);
        let transposed = table(len, |input| {
            let columns = covering(input);
            BandRow { weights: columns.start, columns, divisor: 1.0 }
        })?;
        Ok(Self([
            Band { rows, weights: table(longest, |_| 1.0)? },
            Band { rows: transposed, weights: table(spans.len(), |row| divisor(row).recip())? },
        ]))
    }

    /// Each of `outputs` is the mean of its share of `len` inputs.
    pub(super) fn adaptive_means(len: usize, outputs: usize) -> Result<Self> {
        let spans = adaptive_spans(len, outputs)?;
        Self::averaging(len, &spans, |place| spans[place].len() as f64)
    }

    /// A filter on `len` inputs, in which each output is the sum of its span weighted by `weight(output, input)`.
    pub(super) fn weighted(len: usize, spans: &[Range<usize>], weight: impl Fn(usize, usize) -> f64) -> Result<Self> {
        Ok(Self([
            band(spans.len(), |output| spans[output].clone(), &weight)?,
            band(len, covering(spans), |input, output| weight(output, input))?,
        ]))
    }

    /// Like [`weighted`](Self::weighted), with the weights of each output scaled to sum to one.
    pub(super) fn normalized(len: usize, spans: &[Range<usize>], weight: impl Fn(usize, usize) -> f64) -> Result<Self> {
        let Band { rows, weights } = band(spans.len(), |output| spans[output].clone(), &weight)?;
        let totals: Vec<f64> = table(rows.len(), |row| weights[rows[row].weights..][..spans[row].len()].iter().sum())?;
        Self::weighted(len, spans, |output, input| weight(output, input) / totals[output])
    }

    /// This filter restricted to `outputs`, and the range of inputs that it reads. The result has no transpose.
    fn part(&self, outputs: Range<usize>) -> Result<(Self, Range<usize>)> {
        let (rows, weights) = (&self.0[0].rows[outputs], &self.0[0].weights);
        let inputs = rows[0].columns.start..rows[rows.len() - 1].columns.end;
        let columns = |row: usize| rows[row].columns.start - inputs.start..rows[row].columns.end - inputs.start;
        let mut part =
            band(rows.len(), columns, |row, column| weights[rows[row].weights + column - columns(row).start])?;
        part.rows.iter_mut().zip(rows).for_each(|(own, row)| own.divisor = row.divisor);
        Ok((Self([part, Band { rows: Vec::new(), weights: Vec::new() }]), inputs))
    }

    fn shrinks(&self) -> bool {
        self.0[0].rows.len() <= self.0[1].rows.len()
    }
}

/// A function that gives the positions of the spans that contain an input. It must be called for ascending inputs.
fn covering(spans: &[Range<usize>]) -> impl FnMut(usize) -> Range<usize> {
    let mut found = 0..0;
    move |input| {
        found.start += spans[found.start..].iter().take_while(|span| span.end <= input).count();
        found.end += spans[found.end..].iter().take_while(|span| span.start <= input).count();
        found.clone()
    }
}

fn band(
    len: usize,
    mut columns: impl FnMut(usize) -> Range<usize>,
    entry: impl Fn(usize, usize) -> f64,
) -> Result<Band> {
    let mut count = 0usize;
    let rows = table(len, |row| {
        let (columns, start) = (columns(row), count);
        count = count.saturating_add(columns.len());
        BandRow { columns, weights: start, divisor: 1.0 }
    })?;
    let mut weights = workspace::with_capacity(count)?;
    for (row, BandRow { columns, .. }) in rows.iter().enumerate() {
        weights.extend(columns.clone().map(|column| entry(row, column)));
    }
    Ok(Band { rows, weights })
}

#[derive(Clone)]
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

impl Primitive for Resample {
    fn infer(&self, inputs: &[Spec]) -> Result<Specs> {
        let mut spec = inputs[0].clone();
        let reach = self.band().rows.last().map_or(0, |row| row.columns.end);
        ensure!(
            reach <= spec.shape[self.dim],
            Shape,
            "the filter reaches past dim {} of shape {:?}",
            self.dim,
            spec.shape
        );
        spec.shape[self.dim] = self.band().rows.len();
        one(spec)
    }

    fn forward(&self, inputs: &[Array], _: &[Spec]) -> Result<Outputs> {
        one(backend(inputs[0].device()).resample(&inputs[0], self.dim, self.band())?)
    }

    fn backward(&self, context: &Context, g: Cotangents) -> Result<Gradients> {
        context.first(apply(Self { transposed: !self.transposed, ..self.clone() }, [&g.only()?])?)
    }

    fn kind(&self) -> OpKind {
        OpKind::Resample { dim: self.dim, band: self.band().clone() }
    }

    fn result_order(&self) -> ResultOrder {
        ResultOrder::AsImages
    }

    fn is_linear(&self) -> bool {
        true
    }

    fn batch(&self, batch: &Batch) -> Batched {
        batch.folding(self.clone())
    }
}

impl Tensor {
    /// A pass of `filter(axis, len)` for each spatial dim, in the order in which they run.
    fn passes(&self, filter: impl Fn(usize, usize) -> Result<Filter>) -> Result<Vec<Resample>> {
        let pass = |dim| Ok(Resample { dim, filter: filter(dim - 2, self.shape()[dim])?.into(), transposed: false });
        let mut passes = (2..self.ndim()).map(pass).collect::<Result<Vec<_>>>()?;
        // The pass along the last dim is the slowest, so it runs when the tensor is smallest.
        passes.sort_by_key(|pass| if pass.filter.shrinks() { pass.dim } else { usize::MAX - pass.dim });
        Ok(passes)
    }

    /// Applies `filter(axis, len)` to each spatial dim of this float tensor.
    pub(super) fn filtered(&self, filter: impl Fn(usize, usize) -> Result<Filter>) -> Result<Self> {
        self.passes(filter)?.into_iter().try_fold(self.widened()?, |x, pass| apply(pass, [&x]))?.to(self.dtype())
    }

    /// [`filtered`](Self::filtered) for `u8` images. Only a tile of them is in `f32` at a time: some whole images, or
    /// some rows of one.
    pub(super) fn filtered_bytes(&self, filter: impl Fn(usize, usize) -> Result<Filter>) -> Result<Self> {
        const TILE: usize = 1 << 18;
        let (passes, mut shape) = (self.passes(filter)?, Shape::from(self.shape()));
        passes.iter().for_each(|pass| shape[pass.dim] = pass.band().rows.len());
        let result = Self::zeros(&shape, self.placement())?;
        let image = self.numel().max(result.numel()) / shape[0].max(1);
        let (images, rows) = ((TILE / image.max(1)).max(1), shape[2].div_ceil(image.div_ceil(TILE).max(1)).max(1));
        let down = &passes.iter().find(|pass| pass.dim == 2).expect("there is a spatial dim").filter;
        for first in (0..shape[2]).step_by(rows) {
            let outputs = first..shape[2].min(first + rows);
            let (part, inputs) = down.part(outputs.clone())?;
            let (part, sources) = (Arc::new(part), self.narrow(2, inputs.start, inputs.len())?.split(images, 0)?);
            for (source, target) in sources.iter().zip(result.narrow(2, first, outputs.len())?.split(images, 0)?) {
                let of_tile = |pass: &Resample| Resample {
                    filter: Arc::clone(if pass.dim == 2 { &part } else { &pass.filter }),
                    ..*pass
                };
                let tile = passes.iter().try_fold(source.to(DType::F32)?, |x, pass| apply(of_tile(pass), [&x]))?;
                target.copy_(&tile.rounded_to_bytes()?)?;
            }
        }
        Ok(result)
    }

    /// These floats as the nearest `u8`.
    pub(super) fn rounded_to_bytes(&self) -> Result<Self> {
        self.add(0.5)?.clamp(0, u8::MAX)?.to(DType::U8)
    }
}
