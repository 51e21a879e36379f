//! Matrix products that are added to a tensor in the same pass.

use super::matmul::{check_batches, check_inner, check_ranks};
use crate::internal::*;
use wengert_core::kernel::Product;

/// `beta * added + alpha * a @ b` in `out_dtype`, where `a` and `b` are matrices whose inner sizes agree.
fn accumulate(added: &Tensor, a: &Tensor, b: &Tensor, product: Product, out_dtype: DType) -> Result<Tensor> {
    let dtype = Precision::Low.of(a.dtype());
    ensure!(
        dtype::Kind::of(out_dtype) >= dtype::Kind::of(dtype),
        DType,
        "a {dtype} result does not fit the dtype {out_dtype}"
    );
    let compute = dtype::promote(dtype, out_dtype)?;
    let cast = |x: &Tensor| Precision::Low.cast(x).and_then(|x| if x.dtype() == dtype { x.to(compute) } else { Ok(x) });
    let (a, b, added) = (cast(a)?, cast(b)?, cast(added)?);
    without_casts(|| a.product(&b, Some(&added), product))?.to(out_dtype)
}

fn addmm(added: &Tensor, a: &Tensor, b: &Tensor, product: Product, out_dtype: DType) -> Result<Tensor> {
    check_ranks(a, b, [2, 2])?;
    check_inner(a, b)?;
    accumulate(added, a, b, product, out_dtype)
}

fn addmv(added: &Tensor, matrix: &Tensor, vector: &Tensor, product: Product, out_dtype: DType) -> Result<Tensor> {
    check_ranks(matrix, vector, [2, 1])?;
    check_inner(matrix, vector)?;
    let (from, to) = (added.shape(), &matrix.shape()[..1]);
    ensure!(shape::broadcasts_to(from, to), Shape, "shape {from:?} does not broadcast to the product's shape {to:?}");
    accumulate(&added.unsqueeze(-1)?, matrix, &vector.unsqueeze(-1)?, product, out_dtype)?.squeeze(-1)
}

fn addr(added: &Tensor, a: &Tensor, b: &Tensor, product: Product, out_dtype: DType) -> Result<Tensor> {
    check_ranks(a, b, [1, 1])?;
    accumulate(added, &a.unsqueeze(1)?, &b.unsqueeze(0)?, product, out_dtype)
}

/// The sum over the batch is one product: the matrices of `a` side by side, times those of `b` stacked vertically.
fn addbmm(added: &Tensor, a: &Tensor, b: &Tensor, product: Product, out_dtype: DType) -> Result<Tensor> {
    check_batches(a, b)?;
    accumulate(added, &a.transpose(0, 1)?.flatten(1..)?, &b.flatten(..2)?, product, out_dtype)
}

fn baddbmm(added: &Tensor, a: &Tensor, b: &Tensor, product: Product, out_dtype: DType) -> Result<Tensor> {
    check_batches(a, b)?;
    check_inexact("the operands", a.dtype())?;
    accumulate(added, a, b, product, out_dtype)
}

/// Defines the options and the six forms of the op that the function of the same name computes.
macro_rules! added_product {
    (
        $(#[$doc:meta])*
        pub $name:ident($a:ident, $b:ident), $options:ident:
        $with:ident, $in_place:ident, $with_in_place:ident, $into:ident, $with_into:ident
    ) => {
        options! {
            #[doc = concat!("Options of [`Tensor::", stringify!($with), "`].")]
            $options {
                /// Multiplies the tensor that is added; 1 by default. With 0 it is not read, so its NaNs do not spread.
                beta: Scalar = Scalar::Int(1), from |beta: impl Into<Scalar>| beta.into();
                /// Multiplies the product; 1 by default.
                alpha: Scalar = Scalar::Int(1), from |alpha: impl Into<Scalar>| alpha.into();
                /// The dtype of the result, by default that of the operands. If it is wider, the product is computed
                /// in it.
                out_dtype: Option<DType> = None, from |dtype: DType| Some(dtype);
            }
        }

        impl Tensor {
            $(#[$doc])*
            #[track_caller]
            pub fn $name(&self, $a: impl AsRef<Self>, $b: impl AsRef<Self>) -> Result<Self> {
                call(stringify!($name), || self.$with($a, $b, $options::new()))
            }

            #[doc = concat!("[`", stringify!($name), "`](Self::", stringify!($name), ") with coefficients:")]
            /// `beta * self + alpha * product`.
            #[track_caller]
            pub fn $with(&self, $a: impl AsRef<Self>, $b: impl AsRef<Self>, options: $options) -> Result<Self> {
                let ($a, $b) = ($a.as_ref(), $b.as_ref());
                let $options { alpha, beta, out_dtype } = options;
                let out_dtype = out_dtype.unwrap_or(Precision::Low.of($a.dtype()));
                call(stringify!($with), || $name(self, $a, $b, Product { alpha, beta }, out_dtype))
            }

            #[doc = concat!("[`", stringify!($name), "`](Self::", stringify!($name), ") in place.")]
            #[track_caller]
            pub fn $in_place(&self, $a: impl AsRef<Self>, $b: impl AsRef<Self>) -> Result<Self> {
                call(stringify!($in_place), || self.$with_in_place($a, $b, $options::new()))
            }

            #[doc = concat!("[`", stringify!($with), "`](Self::", stringify!($with), ") in place.")]
            #[track_caller]
            pub fn $with_in_place(&self, $a: impl AsRef<Self>, $b: impl AsRef<Self>, options: $options) -> Result<Self> {
                let ($a, $b) = ($a.as_ref(), $b.as_ref());
                call(stringify!($with_in_place), || without_casts(|| self.update([$a, $b], |x, [a, b]| x.$with(a, b, options))))
            }

            #[doc = concat!("Writes [`", stringify!($name), "`](Self::", stringify!($name), ") into `out`")]
            /// if that has the result's shape, and otherwise replaces that handle.
            #[track_caller]
            pub fn $into(&self, $a: impl AsRef<Self>, $b: impl AsRef<Self>, out: &mut Self) -> Result<()> {
                let ($a, $b) = ($a.as_ref(), $b.as_ref());
                call(stringify!($into), || self.$name($a, $b)?.deliver(out))
            }

            #[doc = concat!("[`", stringify!($into), "`](Self::", stringify!($into), ") with options.")]
            #[track_caller]
            pub fn $with_into(&self, $a: impl AsRef<Self>, $b: impl AsRef<Self>, options: $options, out: &mut Self) -> Result<()> {
                call(stringify!($with_into), || self.$with($a, $b, options)?.deliver(out))
            }
        }
    };
}

added_product! {
    /// `self + mat1.mm(mat2)` in one pass. `self` broadcasts to the product.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// let (a, b) = (Tensor::new([[1, 2]]), Tensor::new([[3], [4]]));
    /// assert_eq!(Tensor::new(100).addmm(&a, &b)?, Tensor::new([[111]]));
    /// assert_eq!(Tensor::new(100).addmm_with(&a, &b, AddmmOptions::new().alpha(-1))?, Tensor::new([[89]]));
    /// # Ok::<(), Error>(())
    /// ```
    pub addmm(mat1, mat2), AddmmOptions: addmm_with, addmm_, addmm_with_, addmm_into, addmm_with_into
}

added_product! {
    /// `self + matrix.mv(vector)` in one pass. `self` broadcasts to the product.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::new([100]).addmv(&Tensor::new([[1, 2]]), &Tensor::new([3, 4]))?, Tensor::new([111]));
    /// # Ok::<(), Error>(())
    /// ```
    pub addmv(matrix, vector), AddmvOptions: addmv_with, addmv_, addmv_with_, addmv_into, addmv_with_into
}

added_product! {
    /// `self + batch1.bmm(batch2).sum(0)` in one pass. `self` broadcasts to that sum.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// let (a, b) = (Tensor::new([[[1]], [[2]]]), Tensor::new([[[3]], [[4]]]));
    /// assert_eq!(Tensor::new(100).addbmm(&a, &b)?, Tensor::new([[111]]));
    /// # Ok::<(), Error>(())
    /// ```
    pub addbmm(batch1, batch2), AddbmmOptions: addbmm_with, addbmm_, addbmm_with_, addbmm_into, addbmm_with_into
}

added_product! {
    /// `self + batch1.bmm(batch2)` in one pass, for floats and complex numbers. `self` broadcasts to the product.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// let (a, b) = (Tensor::new([[[1.0, 2.0]]]), Tensor::new([[[3.0], [4.0]]]));
    /// assert_eq!(Tensor::new(100.0).baddbmm(&a, &b)?, Tensor::new([[[111.0]]]));
    ///
    /// let x = Tensor::ones([1, 2, 2], DType::F16)?;
    /// let y = x.baddbmm_with(&x, &x, BaddbmmOptions::new().beta(3).alpha(0.5).out_dtype(DType::F32))?;
    /// assert_eq!(y, Tensor::full([1, 2, 2], 4, DType::F32)?);
    /// # Ok::<(), Error>(())
    /// ```
    pub baddbmm(batch1, batch2), BaddbmmOptions: baddbmm_with, baddbmm_, baddbmm_with_, baddbmm_into, baddbmm_with_into
}

added_product! {
    /// `self + vec1.outer(vec2)` in one pass. `self` broadcasts to the product.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// let sum = Tensor::new(1).addr(Tensor::new([1, 2]), Tensor::new([10, 20]))?;
    /// assert_eq!(sum, Tensor::new([[11, 21], [21, 41]]));
    /// # Ok::<(), Error>(())
    /// ```
    pub addr(vec1, vec2), AddrOptions: addr_with, addr_, addr_with_, addr_into, addr_with_into
}
