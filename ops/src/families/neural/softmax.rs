//! Softmax and its logarithm.

use crate::internal::*;

#[derive(Clone)]
struct Softmax {
    dim: usize,
    log: bool,
}

impl Primitive for Softmax {
    fn infer(&self, inputs: &[Spec]) -> Result<Specs> {
        check_float("the tensor", inputs[0].dtype)?;
        one(inputs[0].clone())
    }

    fn forward(&self, inputs: &[Array], _: &[Spec]) -> Result<Outputs> {
        one(backend(inputs[0].device()).softmax(&inputs[0], self.dim, self.log)?)
    }

    fn saves(&self, _: &[bool]) -> Saves {
        Saves::OUTPUTS
    }

    fn backward(&self, context: &Context, g: Cotangents) -> Result<Gradients> {
        context.first(apply(SoftmaxBackward(self.clone()), [&g.only()?, &context.output(0)?])?)
    }

    fn kind(&self) -> OpKind {
        OpKind::Softmax { dim: self.dim, log: self.log }
    }

    fn precision(&self) -> Precision {
        Precision::Full
    }

    fn jvp(&self, duals: &Duals) -> Pushed {
        let (tangent, y) = (duals.only(), &duals.outputs[0]);
        // The Jacobian of softmax is symmetric.
        Ok(Some(vec![Some(match self.log {
            true => tangent.sub(y.widened()?.exp()?.mul(tangent)?.sum(keep(self.dim))?)?,
            false => apply(SoftmaxBackward(self.clone()), [tangent, y])?,
        })]))
    }

    fn batch(&self, batch: &Batch) -> Batched {
        batch.along(Self { dim: self.dim + 1, ..*self })
    }
}

/// The fused gradient of [`Softmax`], from the cotangent and the result.
#[derive(Clone)]
struct SoftmaxBackward(Softmax);

impl SoftmaxBackward {
    fn decomposed(&self, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        let (g, y, dim) = (inputs[0].widened()?, inputs[1].widened()?, keep(self.0.dim));
        Ok(vec![match self.0.log {
            true => g.sub(y.exp()?.mul(g.sum(dim)?)?)?,
            false => g.sub(g.mul(&y)?.sum(dim)?)?.mul(y)?,
        }])
    }
}

impl Primitive for SoftmaxBackward {
    fn kind(&self) -> OpKind {
        OpKind::SoftmaxBackward { dim: self.0.dim, log: self.0.log }
    }

    fn infer(&self, inputs: &[Spec]) -> Result<Specs> {
        check_cotangent(&inputs[0], inputs[1].shape())?;
        self.0.infer(&inputs[1..])
    }

    fn forward(&self, inputs: &[Array], _: &[Spec]) -> Result<Outputs> {
        one(backend(inputs[1].device()).softmax_backward(&inputs[0], &inputs[1], self.0.dim, self.0.log)?)
    }

    by_decomposition!();

    fn result_order(&self) -> ResultOrder {
        ResultOrder::AsComputed
    }

    fn batch(&self, batch: &Batch) -> Batched {
        batch.along(Self(Softmax { dim: self.0.dim + 1, ..self.0 }))
    }
}

impl Tensor {
    /// Scales the exponentials along `dim` so that they sum to one.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::new([[3.0, 3.0], [0.0, -1000.0]]).softmax(-1)?, Tensor::new([[0.5, 0.5], [1.0, 0.0]]));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn softmax(&self, dim: impl Dim) -> Result<Self> {
        call("softmax", || apply(Softmax { dim: dim.resolve(self.ndim())?, log: false }, [self]))
    }

    /// The logarithm of [`softmax`](Self::softmax), which stays accurate where that underflows.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::new([0.0, -1000.0]).log_softmax(0)?, Tensor::new([0.0, -1000.0]));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn log_softmax(&self, dim: impl Dim) -> Result<Self> {
        call("log_softmax", || apply(Softmax { dim: dim.resolve(self.ndim())?, log: true }, [self]))
    }

    /// The [`softmax`](Self::softmax) of the negated elements.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::new([0.0, f64::INFINITY]).softmin(0)?, Tensor::new([1.0, 0.0]));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn softmin(&self, dim: impl Dim) -> Result<Self> {
        call("softmin", || self.neg()?.softmax(dim))
    }
}
