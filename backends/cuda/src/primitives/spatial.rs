//! Pooling and resampling, and the entry points of convolution.

use crate::Cuda;
use crate::arguments::{Argument, Place, Words};
use crate::driver::Role;
use crate::stream::kernel;
use crate::walk::Index;
use wengert_core::axes::{Axes, Axis};
use wengert_core::backend::spatial::{Band, BandRow, Convolution, SpatialKernels, Window, table};
use wengert_core::{Array, DType, Layout, Result, Shape, dtype};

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
        let (x, dtype) = (self.arranged(x, &x.layout().to_dense(), x.dtype())?, x.dtype());
        let (maxima, positions) = (empty_in_order_of(&x, &shape, dtype)?, empty_in_order_of(&x, &shape, DType::U32)?);
        let boxes = Boxes::new(self, windows, maxima.layout(), x.layout())?;
        let kernel = kernel!(SPATIAL, "MaxPool<{dtype}, {}>", boxes.index);
        self.launch(kernel, maxima.numel(), &[&maxima, &positions, &x, &boxes]).map(|()| [maxima, positions])
    }

    fn max_unpool(&self, values: &Array, positions: &Array, windows: &[Vec<Window>], shape: &[usize]) -> Result<Array> {
        let (dtype, order) = (values.dtype(), positions.layout().to_dense());
        let (values, positions) =
            (self.arranged(values, &order, dtype)?, self.arranged(positions, &order, DType::U32)?);
        let covering = windows.iter().zip(&shape[2..]).map(|(windows, &len)| covering(windows, len));
        let out = empty_in_order_of(&positions, shape, dtype)?;
        let boxes = Boxes::new(self, &covering.collect::<Result<Vec<_>>>()?, out.layout(), &order)?;
        let kernel = kernel!(SPATIAL, "MaxUnpool<{dtype}, {}, {}>", dtype::accumulator(dtype), boxes.index);
        self.launch(kernel, out.numel(), &[&out, &values, &positions, &boxes]).map(|()| out)
    }

    fn resample(&self, x: &Array, dim: usize, band: &Band) -> Result<Array> {
        let (mut shape, dtype) = (Shape::from(x.shape()), x.dtype());
        shape[dim] = band.rows.len();
        let out = empty_in_order_of(x, &shape, dtype)?;
        let words = |row: &BandRow| {
            [row.columns.start as u64, row.columns.len() as u64, row.weights as u64, row.divisor.to_bits()]
        };
        let rows = self.table(&band.rows.iter().flat_map(words).collect::<Vec<_>>())?;
        let weights = match dtype {
            DType::F32 => self.table(&band.weights.iter().map(|&weight| weight as f32).collect::<Vec<_>>())?,
            _ => self.table(&band.weights)?,
        };
        let strides = x.layout().strides();
        let axes = in_memory_order(out.layout(), |own| if own == dim { [0, 1] } else { [strides[own], 0] });
        let index = Index::of(&axes);
        let fields: [&dyn Argument; _] = [&out, x, &rows, &weights, &strides[dim], &index.walk(&axes)];
        self.launch(kernel!(SPATIAL, "Resample<{dtype}, {index}>"), out.numel(), &fields).map(|()| out)
    }
}

/// A new dense array whose dims are nested as those of `model`.
fn empty_in_order_of(model: &Array, shape: &[usize], dtype: DType) -> Result<Array> {
    Array::empty_on(model.device(), Layout::nested(shape, &model.layout().to_dense().outer_to_inner())?, dtype)
}

/// The walk whose positions are the offsets in the dense `layout`, given the `strides` of each dim.
fn in_memory_order<const N: usize>(layout: &Layout, strides: impl Fn(usize) -> [isize; N]) -> Axes<N> {
    Axes::in_order(
        layout.outer_to_inner().into_iter().map(|dim| Axis { len: layout.shape()[dim], strides: strides(dim) }),
    )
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
    /// The windows of the three dims, one after another, and where those of each dim start.
    windows: Array,
    starts: [u64; 3],
    sizes: [usize; 3],
    strides: [isize; 3],
    axes: Axes<5>,
    index: Index,
}

impl Boxes {
    fn new(cuda: &Cuda, windows: &[Vec<Window>], result: &Layout, source: &Layout) -> Result<Self> {
        let unit = vec![Window::from(0..1)];
        let windows = in_three_dims(&windows.iter().collect::<Vec<_>>(), &unit);
        let words =
            windows.into_iter().flatten().map(|window| [window.start, window.len, window.step].map(|word| word as u64));
        let starts = [0, windows[0].len(), windows[0].len() + windows[1].len()]
            .map(|start| (start * size_of::<[u64; 3]>()) as u64);
        let row_major = result.to_contiguous();
        let axes = in_memory_order(result, |dim| {
            let mut strides = [0; 5];
            match dim {
                0 | 1 => strides[0] = source.strides()[dim],
                _ => (strides[4 + dim - result.ndim()], strides[4]) = (1, row_major.strides()[dim]),
            }
            strides
        });
        Ok(Self {
            windows: cuda.table(&words.collect::<Vec<_>>())?,
            starts,
            sizes: in_three_dims(&source.shape()[2..], 1),
            strides: in_three_dims(&source.strides()[2..], 0),
            index: Index::of(&axes).max(Index::reaching(source.numel())),
            axes,
        })
    }
}

impl Argument for Boxes {
    fn push_to(&self, words: &mut Words) {
        let windows = self.starts.map(|start| Place::from(&self.windows).first() + start);
        [&windows as &dyn Argument, &self.sizes, &self.strides, &self.index.walk(&self.axes)].push_to(words);
    }
}
