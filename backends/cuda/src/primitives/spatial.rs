//! Pooling and resampling, and the entry points of convolution.

use crate::Cuda;
use crate::arguments::{Argument, Words};
use crate::driver::Role;
use crate::stream::kernel;
use wengert_core::backend::spatial::{Band, BandRow, Convolution, SpatialKernels, Window, table};
use wengert_core::{Array, Backend, DType, Result, Shape, dtype};

impl SpatialKernels for Cuda {
    fn convolve(&self, geometry: &Convolution, input: &Array, weight: &Array, bias: Option<&Array>) -> Result<Array> {
        self.convolution(geometry, Role::Output, [input, weight], bias)
    }

    fn convolve_to_input(
        &self,
        geometry: &Convolution,
        output: &Array,
        weight: &Array,
        bias: Option<&Array>,
    ) -> Result<Array> {
        self.convolution(geometry, Role::Input, [weight, output], bias)
    }

    fn convolve_to_weight(&self, geometry: &Convolution, input: &Array, output: &Array) -> Result<Array> {
        self.convolution(geometry, Role::Weight, [input, output], None)
    }

    fn max_pool(&self, x: &Array, windows: &[Vec<Window>]) -> Result<[Array; 2]> {
        let shape: Shape = x.shape()[..2].iter().copied().chain(windows.iter().map(Vec::len)).collect();
        let (maxima, positions) = (self.empty(&shape, x.dtype())?, self.empty(&shape, DType::U32)?);
        let (x, boxes) = (self.contiguous(x, x.dtype())?, Boxes::new(self, windows, &shape, x.shape())?);
        self.launch(kernel!(SPATIAL, "MaxPool<{}>", x.dtype()), maxima.numel(), &[&maxima, &positions, &x, &boxes])?;
        Ok([maxima, positions])
    }

    fn max_unpool(&self, values: &Array, positions: &Array, windows: &[Vec<Window>], shape: &[usize]) -> Result<Array> {
        let dtype = values.dtype();
        let (values, positions) = (self.contiguous(values, dtype)?, self.contiguous(positions, DType::U32)?);
        let covering = windows.iter().zip(&shape[2..]).map(|(windows, &len)| covering(windows, len));
        let boxes = Boxes::new(self, &covering.collect::<Result<Vec<_>>>()?, shape, values.shape())?;
        let (out, total) = (self.empty(shape, dtype)?, dtype::accumulator(dtype));
        self.launch(
            kernel!(SPATIAL, "MaxUnpool<{dtype}, {total}>"),
            out.numel(),
            &[&out, &values, &positions, &boxes],
        )?;
        Ok(out)
    }

    fn resample(&self, x: &Array, dim: usize, band: &Band) -> Result<Array> {
        let mut shape = Shape::from(x.shape());
        shape[dim] = band.rows.len();
        let (x, out) = (self.contiguous(x, x.dtype())?, self.empty(&shape, x.dtype())?);
        let words = |row: &BandRow| {
            [row.columns.start as u64, row.columns.len() as u64, row.weights as u64, row.divisor.to_bits()]
        };
        let rows = self.table(&band.rows.iter().flat_map(words).collect::<Vec<_>>())?;
        let weights = self.table(bytemuck::cast_slice(&band.weights))?;
        let sizes = [out.numel(), x.shape()[dim], shape[dim], shape[dim + 1..].iter().product()];
        self.launch(kernel!(SPATIAL, "Resample<{}>", x.dtype()), out.numel(), &[&out, &x, &rows, &weights, &sizes])?;
        Ok(out)
    }
}

/// One to three items, padded in front with `unit` to length three.
pub(super) fn in_three_dims<T: Clone>(items: &[T], unit: T) -> [T; 3] {
    std::array::from_fn(|dim| (dim + items.len()).checked_sub(3).map_or(&unit, |own| &items[own]).clone())
}

/// For each of `len` positions, the range of `windows` from the first that contains it to the last.
fn covering(windows: &[Window], len: usize) -> Result<Vec<Window>> {
    let mut runs = table(len, |_| Window::from(0..0))?;
    for (place, window) in windows.iter().enumerate() {
        for run in runs[window.start..].iter_mut().step_by(window.step).take(window.len) {
            *run = Window::from(if run.len == 0 { place } else { run.start }..place + 1);
        }
    }
    Ok(runs)
}

/// The kernels' `Boxes`.
struct Boxes {
    windows: Array,
    count: usize,
    sizes: [[usize; 3]; 2],
}

impl Boxes {
    fn new(cuda: &Cuda, windows: &[Vec<Window>], result: &[usize], source: &[usize]) -> Result<Self> {
        let unit = vec![Window::from(0..1)];
        let windows = in_three_dims(&windows.iter().collect::<Vec<_>>(), &unit).into_iter().flatten();
        let words = windows.flat_map(|window| [window.start, window.len, window.step].map(|word| word as u64));
        let sizes = [result, source].map(|shape| in_three_dims(&shape[2..], 1));
        Ok(Self { windows: cuda.table(&words.collect::<Vec<_>>())?, count: result.iter().product(), sizes })
    }
}

impl Argument for Boxes {
    fn push_to(&self, words: &mut Words) {
        [&self.windows as &dyn Argument, &self.count, &self.sizes].push_to(words);
    }
}
