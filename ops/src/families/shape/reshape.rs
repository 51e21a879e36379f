//! Views that rearrange or repeat dims.

use crate::eager::view::View;
use crate::internal::*;

/// `shape` with its `-1` inferred, so that it has as many elements as `old`.
pub(crate) fn infer_size(shape: &[i64], old: &[usize]) -> Result<Shape> {
    let unknown = shape.iter().position(|&size| size == -1);
    ensure!(
        shape.iter().enumerate().all(|(dim, &size)| size >= 0 || Some(dim) == unknown),
        Shape,
        "shape {shape:?} may have one -1, and no other negative size"
    );
    let mut sizes: Shape = shape.iter().map(|size| size.unsigned_abs() as usize).collect();
    let (known, numel) = (shape::checked_numel(&sizes)?, old.iter().product::<usize>());
    match unknown {
        Some(_) if known == 0 && numel == 0 => {
            bail!(Shape, "the -1 in shape {shape:?} could be any size; write it out")
        }
        Some(dim) if known > 0 && numel % known == 0 => sizes[dim] = numel / known,
        None if known == numel => {}
        _ => bail!(Shape, "the {numel} elements of shape {old:?} do not fit shape {shape:?}"),
    }
    Ok(sizes)
}

impl Tensor {
    /// The same elements in row-major order under another shape, of which one size may be `-1`.
    ///
    /// The result is a view if strides can express the new shape, as they always can for a contiguous tensor, and
    /// otherwise a copy.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::new([1, 2, 3, 4]).reshape((2, -1))?, Tensor::new([[1, 2], [3, 4]]));
    /// # Ok::<(), Error>(())
    /// ```
    #[doc(alias = "view")]
    #[track_caller]
    pub fn reshape(&self, shape: impl IntoShape) -> Result<Self> {
        call("reshape", || self.apply_view(View::Reshape(infer_size(&shape.signed(), self.shape())?)))
    }

    /// Merges a range of dims into one, as [`reshape`](Self::reshape) would. A 0-d tensor gets one dim.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// let x = Tensor::zeros([2, 3, 4], DType::F32)?;
    /// assert_eq!((x.flatten(1..)?.shape(), x.flatten(..=-2)?.shape()), (&[2, 12][..], &[6, 4][..]));
    /// # Ok::<(), Error>(())
    /// ```
    #[doc(alias = "ravel")]
    #[track_caller]
    pub fn flatten(&self, dims: impl crate::SliceRange) -> Result<Self> {
        call("flatten", || {
            let sizes = if self.ndim() == 0 { &[1] } else { self.shape() };
            let bounds = dims.bounds();
            let first = bounds.start.map_or(Ok(0), |dim| dim.resolve(self.ndim()))?;
            let end = match bounds.end {
                Some(dim) if bounds.inclusive => dim.resolve(self.ndim())? + 1,
                Some(dim) if dim != sizes.len() as i64 => dim.resolve(self.ndim())?,
                _ => sizes.len(),
            };
            ensure!(first < end, Shape, "the range of dims {first}..{end} is empty");
            let merged = [sizes[first..end].iter().product()];
            self.apply_view(View::Reshape(sizes[..first].iter().chain(&merged).chain(&sizes[end..]).copied().collect()))
        })
    }

    /// A view with `dim` cut into several dims of the given sizes, of which one may be `-1`.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::zeros([5, 6], DType::F32)?.unflatten(1, [2, -1])?.shape(), [5, 2, 3]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn unflatten(&self, dim: impl Dim, sizes: impl IntoShape) -> Result<Self> {
        call("unflatten", || {
            let (dim, old) = (self.existing_dim(dim)?, self.shape());
            let sizes = infer_size(&sizes.signed(), &old[dim..=dim])?;
            ensure!(!sizes.is_empty(), Shape, "the list of sizes is empty");
            self.reshape(&old[..dim].iter().chain(&sizes).chain(&old[dim + 1..]).copied().collect::<Shape>())
        })
    }

    /// A view with a new dim of size one at `dim`.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::new([1, 2]).unsqueeze(-1)?, Tensor::new([[1], [2]]));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn unsqueeze(&self, dim: impl Dim) -> Result<Self> {
        call("unsqueeze", || {
            let mut shape = Shape::from(self.shape());
            shape.insert(dim.resolve(self.ndim() + 1)?, 1);
            self.apply_view(View::Reshape(shape))
        })
    }

    /// A view without those of `dims` that have size one; `..` names all.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::new([[1], [2]]).squeeze(..)?, Tensor::new([1, 2]));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn squeeze(&self, dims: impl Dims) -> Result<Self> {
        call("squeeze", || {
            dims.refuse_keep()?;
            let dropped: DimSet = dims.set(self.ndim())?.iter().filter(|&dim| self.shape()[dim] == 1).collect();
            self.apply_view(View::Reshape(dropped.reduce(self.shape(), false)))
        })
    }

    /// A view whose dim `i` is this tensor's dim `order[i]`.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::zeros([2, 3, 4], DType::F32)?.permute([2, 0, 1])?.shape(), [4, 2, 3]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn permute(&self, order: impl IntoShape) -> Result<Self> {
        call("permute", || {
            let order = order.signed();
            ensure!(
                order.len() == self.ndim(),
                Shape,
                "the order {order:?} does not name each dim of shape {:?}",
                self.shape()
            );
            DimSet::resolve(&order, self.ndim())?;
            self.apply_view(View::Permute(order.iter().map(|dim| dim.resolve(self.ndim())).collect::<Result<_>>()?))
        })
    }

    /// A view in which each dim of `source` has moved to its place in `destination`. The others keep their order.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::zeros([2, 3, 4], DType::F32)?.movedim(0, -1)?.shape(), [3, 4, 2]);
    /// # Ok::<(), Error>(())
    /// ```
    #[doc(alias = "moveaxis")]
    #[track_caller]
    pub fn movedim(&self, source: impl IntoShape, destination: impl IntoShape) -> Result<Self> {
        call("movedim", || {
            let (source, destination, ndim) = (source.signed(), destination.signed(), self.ndim());
            ensure!(
                source.len() == destination.len(),
                Shape,
                "the dims {source:?} and their places {destination:?} differ in number"
            );
            let (moved, taken) = (DimSet::resolve(&source, ndim)?, DimSet::resolve(&destination, ndim)?);
            let others = |set: DimSet| (0..ndim).filter(move |&dim| !set.contains(dim));
            let mut order: Shape = (0..ndim.max(1)).collect();
            others(moved).zip(others(taken)).for_each(|(dim, place)| order[place] = dim);
            for (dim, place) in source.iter().zip(&destination) {
                order[place.resolve(ndim)?] = dim.resolve(ndim)?;
            }
            self.apply_view(View::Permute(order[..ndim].into()))
        })
    }

    /// A view with two dims swapped.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::new([[1, 2]]).transpose(0, 1)?, Tensor::new([[1], [2]]));
    /// # Ok::<(), Error>(())
    /// ```
    #[doc(alias = "swapaxes")]
    #[track_caller]
    pub fn transpose(&self, first: impl Dim, second: impl Dim) -> Result<Self> {
        call("transpose", || {
            let (first, second) = (first.resolve(self.ndim())?, second.resolve(self.ndim())?);
            let swapped = |dim| {
                if dim == first {
                    second
                } else if dim == second {
                    first
                } else {
                    dim
                }
            };
            self.apply_view(View::Permute((0..self.ndim()).map(swapped).collect()))
        })
    }

    /// The transpose of a matrix, as a view. A vector or a 0-d tensor is its own.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::new([[1, 2]]).t()?, Tensor::new([[1], [2]]));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn t(&self) -> Result<Self> {
        call("t", || {
            ensure!(self.ndim() <= 2, Shape, "shape {:?} has more than 2 dims; use `mt` or `transpose`", self.shape());
            self.transpose(0, -1)
        })
    }

    /// A view with the last two dims swapped: the transpose of each matrix in a batch.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::zeros([5, 2, 3], DType::F32)?.mt()?.shape(), [5, 3, 2]);
    /// # Ok::<(), Error>(())
    /// ```
    #[doc(alias = "mT")]
    #[track_caller]
    pub fn mt(&self) -> Result<Self> {
        call("mt", || {
            ensure!(self.ndim() >= 2, Shape, "shape {:?} holds no matrix", self.shape());
            self.transpose(-2, -1)
        })
    }

    /// The conjugate of [`mt`](Self::mt).
    ///
    /// ```
    /// # use wengert::{Complex, prelude::*};
    /// assert_eq!(Tensor::new([[Complex::new(1.0, 2.0)]]).mh()?, Tensor::new([[Complex::new(1.0, -2.0)]]));
    /// # Ok::<(), Error>(())
    /// ```
    #[doc(alias = "mH", alias = "adjoint")]
    #[track_caller]
    pub fn mh(&self) -> Result<Self> {
        call("mh", || self.mt()?.conj())
    }

    /// A view that repeats dims of size one, and adds dims in front, to reach `shape`. A `-1` keeps a size.
    /// It takes no memory, and cannot be written to.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::new([1, 2]).expand([2, -1])?, Tensor::new([[1, 2], [1, 2]]));
    /// # Ok::<(), Error>(())
    /// ```
    #[doc(alias = "broadcast_to")]
    #[track_caller]
    pub fn expand(&self, shape: impl IntoShape) -> Result<Self> {
        call("expand", || {
            let mut sizes = shape.signed();
            for (size, &own) in sizes.iter_mut().rev().zip(self.shape().iter().rev()).filter(|(size, _)| **size == -1) {
                *size = own as i64;
            }
            let shape = sizes.as_slice().sizes()?;
            ensure!(
                shape::broadcasts_to(self.shape(), &shape),
                Shape,
                "shape {:?} does not stretch to {shape:?}",
                self.shape()
            );
            self.apply_view(View::Expand(shape))
        })
    }

    /// [`expand`](Self::expand) to the shape of `other`.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::new(7).expand_as(Tensor::new([1, 2]))?, Tensor::new([7, 7]));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn expand_as(&self, other: impl AsRef<Self>) -> Result<Self> {
        call("expand_as", || self.expand(other.as_ref().shape()))
    }

    /// Expands to the shape to which both this tensor and `shape` broadcast, as ONNX's `Expand` does.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::new([[1], [2]]).broadcast_against([1, 3])?.shape(), [2, 3]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn broadcast_against(&self, shape: impl IntoShape) -> Result<Self> {
        call("broadcast_against", || self.apply_view(View::Expand(shape::broadcast(self.shape(), &shape.sizes()?)?)))
    }

    /// Expands each of `tensors` to the shape to which they all broadcast.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// let both = Tensor::broadcast_tensors([Tensor::new([1, 2]), Tensor::new(7)])?;
    /// assert_eq!(both, [Tensor::new([1, 2]), Tensor::new([7, 7])]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn broadcast_tensors(tensors: impl IntoIterator<Item: AsRef<Self>>) -> Result<Vec<Self>> {
        call("broadcast_tensors", || {
            let tensors = Self::handles(tensors);
            let shape = shape::broadcast_all(tensors.iter().map(Self::shape))?;
            tensors.iter().map(|tensor| tensor.expand(&shape)).collect()
        })
    }
}
