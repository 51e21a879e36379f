//! Matrix products.

use super::check_same_dtype;
use crate::eager::apply::apply_to_few;
use crate::internal::*;
use wengert_core::kernel::Product;

/// `alpha * a @ b`, plus `beta * c` if there is a third input. The batch dims of `a` and `b` broadcast together, and
/// `c` broadcasts to the result.
#[derive(Clone)]
struct MatMul {
    product: Product,
    /// Whether the matrices of `a` and of `b` are column-major. Their gradients are then column-major too, so that the
    /// gradient of a transposed weight is contiguous.
    by_columns: [bool; 2],
}

impl Primitive for MatMul {
    fn infer(&self, inputs: &[Spec]) -> Result<Specs> {
        let (a, b, dtype) = (inputs[0].shape(), inputs[1].shape(), inputs[0].dtype);
        let ([a_batch @ .., rows, inner], [b_batch @ .., other_inner, cols]) = (a, b) else {
            bail!(Shape, "shapes {a:?} and {b:?} must both hold matrices")
        };
        ensure!(inner == other_inner, Shape, "cannot multiply shapes {a:?} and {b:?}: the inner sizes differ");
        ensure!(dtype != DType::Bool, DType, "bool tensors are not supported");
        inputs.iter().try_for_each(|input| check_same_dtype(dtype, input.dtype))?;
        [self.product.alpha, self.product.beta]
            .into_iter()
            .try_for_each(|coefficient| coefficient.check_fits(dtype))?;
        let mut shape = shape::broadcast(a_batch, b_batch)
            .map_err(|_| wengert_core::error!(Shape, "the batch dims of shapes {a:?} and {b:?} do not broadcast"))?;
        shape.extend([*rows, *cols]);
        if let Some(added) = inputs.get(2).map(Spec::shape) {
            ensure!(
                shape::broadcasts_to(added, &shape),
                Shape,
                "shape {added:?} does not broadcast to the product's shape {shape:?}"
            );
        }
        one(Spec::new(shape, dtype))
    }

    fn forward(&self, inputs: &[Array], specs: &[Spec]) -> Result<Outputs> {
        let spec = &specs[0];
        let mut out = spec.empty()?;
        let backend = backend(out.device());
        let batch = &spec.shape[..spec.shape.len() - 2];
        let mut multiply = |a: &Array, b: &Array| match inputs.get(2) {
            Some(added) => backend.matmul_added(a, b, added, self.product, out.target()),
            None => backend.matmul(a, b, self.product, out.target()),
        };
        let expanded = |input: &Array| {
            let shape: Shape = batch.iter().chain(&input.shape()[input.ndim() - 2..]).copied().collect();
            shape::checked_numel(&shape).map(|_| input.view(input.layout().expand(&shape)))
        };
        match batch {
            [] => multiply(&inputs[0], &inputs[1])?,
            _ => multiply(&expanded(&inputs[0])?, &expanded(&inputs[1])?)?,
        }
        one(out)
    }

    fn saves(&self, needs: &[bool]) -> Saves {
        Saves::input(1).when(needs[0]).and(Saves::input(0).when(needs[1]))
    }

    fn backward(&self, context: &Context, g: Cotangents) -> Result<Gradients> {
        let g = g.only()?;
        let scaled =
            |a: &Tensor, b: &Tensor| a.product(b, None, Product { alpha: self.product.alpha.conj(), ..Product::PLAIN });
        context.each(|input| match input {
            0 if self.by_columns[0] => scaled(&context.input(1)?.conj()?, &g.mt()?)?.mt(),
            0 => scaled(&g, &context.input(1)?.mh()?),
            1 if self.by_columns[1] => scaled(&g.mt()?, &context.input(0)?.conj()?)?.mt(),
            1 => scaled(&context.input(0)?.mh()?, &g),
            _ if self.product.beta.is(1.0) => Ok(g.clone()),
            _ if self.product.beta.is(0.0) => Tensor::zeros(&context.input_spec(2).shape, (g.dtype(), g.device())),
            _ => g.widened()?.sum_to_size(&context.input_spec(2).shape)?.mul(self.product.beta.conj()),
        })
    }

    fn kind(&self) -> OpKind {
        OpKind::MatMul(self.product)
    }

    fn precision(&self) -> Precision {
        Precision::Low
    }

    fn jvp(&self, duals: &Duals) -> Pushed {
        let (inputs, product) = (duals.inputs, Product { alpha: self.product.alpha, ..Product::PLAIN });
        duals.sum(|input, tangent| match input {
            0 => tangent.product(&inputs[1], None, product),
            1 => inputs[0].product(tangent, None, product),
            _ if self.product.beta.is(1.0) => Ok(tangent.clone()),
            _ if self.product.beta.is(0.0) => tangent.zeros_like(),
            _ => tangent.mul(self.product.beta),
        })
    }

    /// A shared matrix multiplies all samples in one product.
    fn batch(&self, batch: &Batch) -> Batched {
        let (a, b, added) = (&batch.inputs[0], &batch.inputs[1], batch.inputs.get(2));
        let is_shared = |input: usize, ndim| !batch.is_batched[input] && batch.shape(input).len() <= ndim;
        let result = if batch.is_batched[0] && is_shared(1, 2) && (added.is_none() || is_shared(2, 1)) {
            a.flatten(..=-2)?.product(b, added, self.product)?
        } else if is_shared(0, 2) && added.is_none() && b.size(-1)? == 1 {
            b.mt()?.flatten(..=-2)?.product(&a.t()?, None, self.product)?
        } else {
            let mut inputs = batch.broadcast()?;
            if !batch.is_batched[0] && !batch.is_batched[1] {
                let ones = vec![1; b.ndim().saturating_sub(a.ndim())];
                inputs[0] = a.expand(&batch.with_batch(&[&ones, a.shape()].concat()))?;
            }
            inputs[0].product(&inputs[1], inputs.get(2), self.product)?
        };
        Ok(Some(vec![result]))
    }
}

options! {
    /// Options of [`Tensor::linear_with`].
    LinearOptions {
        /// Added to each result; none by default.
        bias: Option<Tensor> = None, from |bias: impl OptionalTensor| bias.handle();
    }
}

/// Refuses two tensors whose inner sizes do not agree.
pub(super) fn check_inner(a: &Tensor, b: &Tensor) -> Result<()> {
    let (inner, other) = (a.shape().last(), b.shape().get(b.ndim().saturating_sub(2)));
    let (Some(inner), Some(other)) = (inner, other) else {
        bail!(Shape, "cannot multiply shapes {:?} and {:?}: use `mul` for a 0-d tensor", a.shape(), b.shape())
    };
    ensure!(
        inner == other,
        Shape,
        "cannot multiply shapes {:?} and {:?}: the inner sizes {inner} and {other} differ",
        a.shape(),
        b.shape()
    );
    Ok(())
}

/// Refuses two tensors that do not have these numbers of dims.
pub(super) fn check_ranks(a: &Tensor, b: &Tensor, ranks @ [first, second]: [usize; 2]) -> Result<()> {
    ensure!(
        [a.ndim(), b.ndim()] == ranks,
        Shape,
        "the operands must be {first}-d and {second}-d, but their shapes are {:?} and {:?}",
        a.shape(),
        b.shape()
    );
    Ok(())
}

/// Refuses two tensors that are not equally long batches of matrices whose inner sizes agree.
pub(super) fn check_batches(a: &Tensor, b: &Tensor) -> Result<()> {
    ensure!(
        a.ndim() == 3 && b.ndim() == 3 && a.shape()[0] == b.shape()[0],
        Shape,
        "shapes {:?} and {:?} must be [batch, rows, inner] and [batch, inner, columns]",
        a.shape(),
        b.shape()
    );
    check_inner(a, b)
}

impl Tensor {
    /// Applies [`MatMul`]. Both operands have at least two dims, and their inner sizes agree.
    pub(crate) fn product(&self, other: &Self, added: Option<&Self>, product: Product) -> Result<Self> {
        let by_columns = [self, other].map(|x| matches!(x.strides(), [.., 1, outer] if *outer > 1));
        let op = MatMul { product, by_columns };
        match added {
            Some(added) => apply(op, [self, other, added]),
            None => apply_to_few::<2>(op, |input| [self, other][input].into()),
        }
    }

    /// `self @ matrix + bias` as one 2-d product, with the leading dims of `self` folded into rows.
    fn folded_matmul(&self, matrix: &Self, bias: Option<&Self>) -> Result<Self> {
        let product = Product { beta: bias.is_some().into(), ..Product::PLAIN };
        if self.ndim() == 2 {
            return self.product(matrix, bias, product);
        }
        let (leading, inner) = self.shape().split_at(self.ndim() - 1);
        let rows = self.reshape((leading.iter().product::<usize>(), inner[0]))?;
        rows.product(matrix, bias, product)?.reshape([leading, &matrix.shape()[1..]].concat())
    }

    /// The matrix product of the last two dims; those before them broadcast. A vector counts as a row on the left and
    /// as a column on the right, and that dim is dropped from the result. Both tensors have one dtype.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::new([[1, 2], [3, 4]]).matmul(&Tensor::new([10, 1]))?, Tensor::new([12, 34]));
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// The method form, `left.matmul(right)`, also takes an owned `right`.
    #[track_caller]
    pub fn matmul(left: &Self, right: &Self) -> Result<Self> {
        call("matmul", || {
            check_inner(left, right)?;
            match (left.ndim(), right.ndim()) {
                (_, 1) => left.folded_matmul(&right.unsqueeze(1)?, None)?.squeeze(-1),
                (_, 2) => left.folded_matmul(right, None),
                (1, _) => left.unsqueeze(0)?.product(right, None, Product::PLAIN)?.squeeze(-2),
                _ => left.product(right, None, Product::PLAIN),
            }
        })
    }

    /// Writes [`matmul`](Self::matmul) into `out` if that has the result's shape, and otherwise replaces that handle.
    #[track_caller]
    pub fn matmul_into(&self, other: impl AsRef<Self>, out: &mut Self) -> Result<()> {
        let other = other.as_ref();
        call("matmul_into", || self.matmul(other)?.deliver(out))
    }

    /// The product of each pair of matrices in two batches of one length. Nothing broadcasts.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::new([[[1, 2]]]).bmm(&Tensor::new([[[3], [4]]]))?, Tensor::new([[[11]]]));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn bmm(&self, other: impl AsRef<Self>) -> Result<Self> {
        let other = other.as_ref();
        call("bmm", || check_batches(self, other).and_then(|()| self.product(other, None, Product::PLAIN)))
    }

    /// Writes [`bmm`](Self::bmm) into `out` if that has the result's shape, and otherwise replaces that handle.
    #[track_caller]
    pub fn bmm_into(&self, other: impl AsRef<Self>, out: &mut Self) -> Result<()> {
        let other = other.as_ref();
        call("bmm_into", || self.bmm(other)?.deliver(out))
    }

    /// The product of two matrices. Nothing broadcasts.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::new([[1, 2]]).mm(&Tensor::new([[3], [4]]))?, Tensor::new([[11]]));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn mm(&self, other: impl AsRef<Self>) -> Result<Self> {
        let other = other.as_ref();
        call("mm", || check_ranks(self, other, [2, 2]).and_then(|()| self.matmul(other)))
    }

    /// Writes [`mm`](Self::mm) into `out` if that has the result's shape, and otherwise replaces that handle.
    #[track_caller]
    pub fn mm_into(&self, other: impl AsRef<Self>, out: &mut Self) -> Result<()> {
        let other = other.as_ref();
        call("mm_into", || self.mm(other)?.deliver(out))
    }

    /// The product of a matrix and a vector.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::new([[1, 2], [3, 4]]).mv(&Tensor::new([10, 1]))?, Tensor::new([12, 34]));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn mv(&self, vector: impl AsRef<Self>) -> Result<Self> {
        let vector = vector.as_ref();
        call("mv", || check_ranks(self, vector, [2, 1]).and_then(|()| self.matmul(vector)))
    }

    /// Writes [`mv`](Self::mv) into `out` if that has the result's shape, and otherwise replaces that handle.
    #[track_caller]
    pub fn mv_into(&self, vector: impl AsRef<Self>, out: &mut Self) -> Result<()> {
        let vector = vector.as_ref();
        call("mv_into", || self.mv(vector)?.deliver(out))
    }

    /// `self @ weightᵀ`, for an input of `[…, inputs]` and a weight of `[outputs, inputs]`.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::new([1.0, 2.0]).linear(&Tensor::new([[10.0, 1.0]]))?, Tensor::new([12.0]));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn linear(&self, weight: impl AsRef<Self>) -> Result<Self> {
        call("linear", || self.linear_with(weight, LinearOptions::new()))
    }

    /// [`linear`](Self::linear) with a bias.
    #[track_caller]
    pub fn linear_with(&self, weight: impl AsRef<Self>, options: LinearOptions) -> Result<Self> {
        let weight = weight.as_ref();
        call("linear_with", || {
            ensure!(
                (1..=2).contains(&weight.ndim()) && self.shape().last() == weight.shape().last(),
                Shape,
                "an input of shape {:?} does not fit a weight of shape {:?}, which is [outputs, inputs]",
                self.shape(),
                weight.shape()
            );
            match &options.bias {
                bias if weight.ndim() == 2 && bias.as_ref().is_none_or(|bias| bias.ndim() <= 1) => {
                    self.folded_matmul(&weight.t()?, bias.as_ref())
                }
                Some(bias) => self.matmul(&weight.t()?)?.add_(bias),
                None => self.matmul(weight),
            }
        })
    }
}
