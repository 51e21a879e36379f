//! Inner, outer and cross products.

use super::check_same_dtype;
use super::matmul::check_ranks;
use crate::internal::*;

options! {
    /// Options of [`Tensor::vander_with`].
    VanderOptions {
        /// The number of powers; by default the length of the vectors.
        #[doc(alias = "N")]
        columns: Option<usize> = None, from |columns: usize| Some(columns);
    }
}

impl Tensor {
    /// The sum of the products of the elements of two vectors of one dtype.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::new([1, 2]).dot(&Tensor::new([3, 4]))?, Tensor::new(11));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn dot(&self, other: impl AsRef<Self>) -> Result<Self> {
        let other = other.as_ref();
        call("dot", || check_ranks(self, other, [1, 1]).and_then(|()| self.matmul(other)))
    }

    /// [`dot`](Self::dot) with the conjugate of `self`.
    ///
    /// ```
    /// # use wengert::{Complex, prelude::*};
    /// let z = Tensor::new([Complex::new(3.0, 4.0)]);
    /// assert_eq!(z.vdot(&z)?, Tensor::new(Complex::new(25.0, 0.0)));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn vdot(&self, other: impl AsRef<Self>) -> Result<Self> {
        let other = other.as_ref();
        call("vdot", || self.conj()?.dot(other))
    }

    /// The matrix of the products of each element of one vector with each of another.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::new([1, 2]).outer(&Tensor::new([3, 4]))?, Tensor::new([[3, 4], [6, 8]]));
    /// # Ok::<(), Error>(())
    /// ```
    #[doc(alias = "ger")]
    #[track_caller]
    pub fn outer(&self, other: impl AsRef<Self>) -> Result<Self> {
        let other = other.as_ref();
        call("outer", || check_ranks(self, other, [1, 1]).and_then(|()| self.unsqueeze(1)?.mul(other)))
    }

    /// The Kronecker product: for each element of `self`, a block that is `other` times that element. The tensor with
    /// fewer dims gets leading ones.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::new([1, 10]).kron(&Tensor::new([2, 3]))?, Tensor::new([2, 3, 20, 30]));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn kron(&self, other: impl AsRef<Self>) -> Result<Self> {
        let other = other.as_ref();
        call("kron", || {
            let ndim = self.ndim().max(other.ndim());
            let [blocks, block] = [self, other].map(|x| [&vec![1; ndim - x.ndim()], x.shape()].concat());
            let left = self.reshape(blocks.iter().flat_map(|&size| [size, 1]).collect::<Vec<_>>())?;
            let right = other.reshape(block.iter().flat_map(|&size| [1, size]).collect::<Vec<_>>())?;
            left.mul(&right)?.reshape(blocks.iter().zip(&block).map(|(a, b)| a * b).collect::<Vec<_>>())
        })
    }

    /// The cross products of the 3-vectors along `dim`. The tensors have one dtype and equally many dims, of which
    /// the others broadcast.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::new([1, 0, 0]).cross(&Tensor::new([0, 1, 0]), 0)?, Tensor::new([0, 0, 1]));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn cross(&self, other: impl AsRef<Self>, dim: impl Dim) -> Result<Self> {
        let other = other.as_ref();
        call("cross", || {
            let (dim, shapes @ [left, right]) = (self.existing_dim(dim)?, [self.shape(), other.shape()]);
            ensure!(
                left.len() == right.len() && shapes.iter().all(|shape| shape[dim] == 3),
                Shape,
                "shapes {left:?} and {right:?} must have equally many dims, and size 3 in dim {dim}"
            );
            shape::broadcast(left, right)?;
            check_same_dtype(self.dtype(), other.dtype())?;
            let (a, b) = (self.widened()?, other.widened()?);
            let term = |i: usize, j: usize| a.select(dim, i)?.mul(b.select(dim, j)?);
            let part = |i, j| term(i, j)?.sub(term(j, i)?);
            Self::stack([part(1, 2)?, part(2, 0)?, part(0, 1)?], dim)?.to(self.dtype())
        })
    }

    /// The [`dot`](Self::dot) of each vector along the last dim with each vector of `other`. The result has the other
    /// dims of both. A 0-d operand multiplies the other.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::new([[1, 2], [3, 4]]).inner(Tensor::new([1, 10]))?, Tensor::new([21, 43]));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn inner(&self, other: impl AsRef<Self>) -> Result<Self> {
        let other = other.as_ref();
        call("inner", || {
            let (Some(len), Some(other_len)) = (self.shape().last(), other.shape().last()) else {
                return self.mul(other);
            };
            ensure!(
                len == other_len,
                Shape,
                "shapes {:?} and {:?} differ in their last size",
                self.shape(),
                other.shape()
            );
            self.tensordot(other, -1, -1)
        })
    }

    /// The [`vdot`](Self::vdot) of each vector along `dim` with that of `other`. The two broadcast.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::new([[1, 2], [3, 4]]).vecdot(Tensor::new([1, 10]), -1)?, Tensor::new([21, 43]));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn vecdot(&self, other: impl AsRef<Self>, dim: impl Dim) -> Result<Self> {
        let other = other.as_ref();
        call("vecdot", || {
            check_same_dtype(self.dtype(), other.dtype())?;
            self.widened()?.conj()?.mul(other.widened()?)?.sum(dim)?.to(self.dtype())
        })
    }

    /// The Vandermonde matrix of each vector along the last dim: the powers 0, 1, 2, … of each element, in a new last
    /// dim. Integers give `i64`.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::new([1, 2, 3]).vander()?, Tensor::new([[1i64, 1, 1], [1, 2, 4], [1, 3, 9]]));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn vander(&self) -> Result<Self> {
        call("vander", || self.vander_with(VanderOptions::new()))
    }

    /// [`vander`](Self::vander) with options.
    #[track_caller]
    pub fn vander_with(&self, options: VanderOptions) -> Result<Self> {
        call("vander_with", || {
            let x = self.atleast_1d()?.unsqueeze(-1)?;
            let columns = options.columns.unwrap_or(x.size(-2)?);
            let factors = x.expand([&x.shape()[..x.ndim() - 1], &[columns]].concat())?;
            factors
                .masked_fill(Self::arange(0..columns, (DType::I64, x.device()))?.eq(0)?, 1)?
                .cumprod(-1)?
                .contiguous()
        })
    }
}
