//! Evenly spaced numbers, and grids of coordinates.

use crate::internal::*;
use wengert_core::{Complex, Device};

options! {
    /// Options of [`Tensor::logspace_with`].
    LogspaceOptions {
        /// The number that is raised to each power; 10 by default.
        base: f64 = 10.0;
    }
}

/// Which dim of a [`meshgrid`](Tensor::meshgrid) each vector runs along.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum GridIndexing {
    /// Vector `i` runs along dim `i`, as the indices of a matrix do.
    Ij,
    /// The first two change places, as `x` and `y` do in a picture.
    Xy,
}

options! {
    /// Options of [`Tensor::meshgrid_with`].
    MeshgridOptions {
        /// The order of the dims; [`GridIndexing::Ij`] by default.
        indexing: GridIndexing = GridIndexing::Ij;
    }
}

/// `steps` evenly spaced numbers between two `ends`, in double precision. The caller casts them to `dtype`.
fn spaced(ends: [Scalar; 2], steps: usize, (dtype, device): (DType, Device)) -> Result<Tensor> {
    ensure!(dtype != DType::Bool, DType, "{dtype} tensors are not supported");
    let wide = if dtype.is_complex() { DType::ComplexF64 } else { DType::F64 };
    let [start, end] = ends.map(Scalar::to::<Complex<f64>>);
    ensure!(
        dtype.is_complex() || (start.im, end.im) == (0.0, 0.0),
        DType,
        "complex ends need a complex dtype, not {dtype}"
    );
    let number = |z: Complex<f64>| if dtype.is_complex() { Scalar::Complex(z) } else { Scalar::Float(z.re) };
    // Each half counts from its own end, so both ends are exact. Half steps keep the widest range from overflowing.
    let half_step = if steps > 1 { (end / 2.0 - start / 2.0) / (steps - 1) as f64 } else { Complex::ZERO };
    let half = |len: usize, from, by| {
        Tensor::arange(0..len, (DType::F64, device))?.mul_(2)?.to(wide)?.mul_(number(by))?.add_(number(from))
    };
    Tensor::cat([half(steps.div_ceil(2), start, half_step)?, half(steps / 2, end, -half_step)?.reversed(0)?], 0)
}

impl Tensor {
    /// `steps` evenly spaced numbers from `start` to `end`, both included. Integers are rounded toward zero.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::linspace(1, 0, 3, DType::F64)?, Tensor::new([1.0, 0.5, 0.0]));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn linspace(
        start: impl Into<Scalar>,
        end: impl Into<Scalar>,
        steps: usize,
        placement: impl Placement,
    ) -> Result<Self> {
        call("linspace", || {
            let (ends, (dtype, device)) = ([start.into(), end.into()], placement.or_default());
            ends.iter().try_for_each(|end| end.check_fits(dtype))?;
            spaced(ends, steps, (dtype, device))?.to(dtype)
        })
    }

    /// Ten to the power of each number of a [`linspace`](Self::linspace).
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::logspace(0, 2, 3, DType::F32)?, Tensor::new([1f32, 10.0, 100.0]));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn logspace(
        start: impl Into<Scalar>,
        end: impl Into<Scalar>,
        steps: usize,
        placement: impl Placement,
    ) -> Result<Self> {
        call("logspace", || Self::logspace_with(start, end, steps, placement, LogspaceOptions::new()))
    }

    /// [`logspace`](Self::logspace) with another base.
    #[track_caller]
    pub fn logspace_with(
        start: impl Into<Scalar>,
        end: impl Into<Scalar>,
        steps: usize,
        placement: impl Placement,
        options: LogspaceOptions,
    ) -> Result<Self> {
        call("logspace_with", || {
            let (dtype, device) = placement.or_default();
            let exponents = spaced([start.into(), end.into()], steps, (dtype, device))?;
            Self::full((), options.base, (exponents.dtype(), device))?.pow(exponents)?.to(dtype)
        })
    }

    /// The coordinates of the grid that some vectors of one dtype span: an [`expand`](Self::expand)ed view of each,
    /// with one dim for every vector.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// let grid = Tensor::meshgrid([Tensor::new([1, 2]), Tensor::new([7, 8])])?;
    /// assert_eq!(grid, [Tensor::new([[1, 1], [2, 2]]), Tensor::new([[7, 8], [7, 8]])]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn meshgrid(vectors: impl IntoIterator<Item: AsRef<Self>>) -> Result<Vec<Self>> {
        call("meshgrid", || Self::meshgrid_with(vectors, MeshgridOptions::new()))
    }

    /// [`meshgrid`](Self::meshgrid) with options.
    #[track_caller]
    pub fn meshgrid_with(vectors: impl IntoIterator<Item: AsRef<Self>>, options: MeshgridOptions) -> Result<Vec<Self>> {
        call("meshgrid_with", || {
            let vectors = Self::handles(vectors);
            let Some(dtype) = vectors.first().map(Self::dtype) else { bail!(Value, "the list of tensors is empty") };
            let swapped = options.indexing == GridIndexing::Xy && vectors.len() > 1;
            let along_its_dim = |(position, vector): (usize, &Self)| {
                ensure!(vector.ndim() <= 1, Shape, "tensor {position} is no vector: its shape is {:?}", vector.shape());
                ensure!(
                    vector.dtype() == dtype,
                    DType,
                    "tensor {position} is {}, but tensor 0 is {dtype}",
                    vector.dtype()
                );
                let mut shape = vec![1; vectors.len()];
                shape[if swapped && position < 2 { 1 - position } else { position }] = vector.numel();
                vector.reshape(shape)
            };
            Self::broadcast_tensors(vectors.iter().enumerate().map(along_its_dim).collect::<Result<Vec<_>>>()?)
        })
    }
}
