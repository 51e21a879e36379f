//! Softmax and its logarithm.

use crate::internal::*;
use wengert_autograd::is_grad_enabled;

#[derive(Clone, Debug)]
struct Softmax {
    dim: usize,
    log: bool,
}

impl Op for Softmax {
    fn infer(&self, inputs: &[Array]) -> Result<Spec> {
        check_float("the tensor", inputs[0].dtype())?;
        Ok(inputs[0].spec())
    }

    fn forward(&self, inputs: &[Array], _: &Spec) -> Result<Array> {
        backend(inputs[0].device()).softmax(&inputs[0], self.dim, self.log)
    }

    fn saves(&self, _: &[bool]) -> Saves {
        Saves::OUTPUTS
    }

    fn backward(&self, context: &Context, g: Tensor) -> Result<Gradients> {
        let y = context.output(0)?;
        if !is_grad_enabled() {
            return context.first(Tensor::from_array(backend(g.device()).softmax_backward(
                &g.array(),
                &y.array(),
                self.dim,
                self.log,
            )?));
        }
        let (g, y) = (g.widened()?, y.widened()?);
        context.first(match self.log {
            true => g.sub(y.exp()?.mul(g.sum(keep(self.dim))?)?)?,
            false => g.sub(g.mul(&y)?.sum(keep(self.dim))?)?.mul(y)?,
        })
    }

    fn form(&self) -> Form {
        Form::Softmax { dim: self.dim, log: self.log }
    }

    fn precision(&self) -> Precision {
        Precision::Full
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
}
