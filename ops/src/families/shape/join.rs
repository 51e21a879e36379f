//! Joining tensors.

use crate::internal::*;

#[derive(Clone)]
struct Cat {
    dim: usize,
    /// Where each input starts along `dim`.
    starts: Vec<usize>,
}

impl Primitive for Cat {
    fn infer(&self, inputs: &[Spec]) -> Result<Specs> {
        let (first, dim) = (inputs[0].shape(), self.dim);
        let mut spec = inputs[0].clone();
        for (position, input) in inputs.iter().enumerate().skip(1) {
            ensure!(
                self.starts[position] == spec.shape[dim],
                Shape,
                "tensor {position} does not start where the last ends"
            );
            let shape = input.shape();
            ensure!(
                shape.len() == first.len()
                    && (0..shape.len()).all(|other| other == dim || shape[other] == first[other]),
                Shape,
                "tensor {position} has shape {shape:?}, which differs from {first:?} outside dim {dim}"
            );
            spec.shape[dim] = spec.shape[dim].saturating_add(shape[dim]);
            spec.dtype = dtype::promote(spec.dtype, input.dtype)?;
        }
        one(spec)
    }

    fn forward(&self, inputs: &[Array], specs: &[Spec]) -> Result<Outputs> {
        let mut out = specs[0].empty()?;
        backend(out.device()).concatenate(inputs, self.dim, &mut out)?;
        one(out)
    }

    fn backward(&self, context: &Context, g: Cotangents) -> Result<Gradients> {
        let g = g.only()?;
        context.each(|input| g.narrow(self.dim, self.starts[input], context.input_spec(input).shape[self.dim]))
    }

    fn kind(&self) -> OpKind {
        OpKind::Cat { dim: self.dim }
    }

    fn sizes(&mut self) -> Vec<&mut usize> {
        self.starts.iter_mut().collect()
    }

    fn is_linear(&self) -> bool {
        true
    }

    fn batch(&self, batch: &Batch) -> Batched {
        batch.leading(Self { dim: self.dim + 1, starts: self.starts.clone() })
    }
}

impl Tensor {
    /// Joins tensors along `dim`, in which alone their shapes may differ. Their dtypes promote. A tensor of shape `[0]`
    /// joins any others.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::cat([Tensor::new([1, 2]), Tensor::new([3])], 0)?, Tensor::new([1, 2, 3]));
    /// # Ok::<(), Error>(())
    /// ```
    #[doc(alias = "concat", alias = "concatenate")]
    #[track_caller]
    pub fn cat(tensors: impl IntoIterator<Item: AsRef<Self>>, dim: impl Dim) -> Result<Self> {
        call("cat", || {
            let mut tensors = Self::handles(tensors);
            ensure!(!tensors.is_empty(), Value, "the list of tensors is empty");
            let model = tensors.iter().find(|tensor| tensor.shape() != [0]).unwrap_or(&tensors[0]).clone();
            let dim = model.existing_dim(dim)?;
            for tensor in tensors.iter_mut().filter(|tensor| tensor.shape() == [0]) {
                *tensor = tensor.reshape(model.layout().slice(dim, 0, 0, 1).shape())?;
            }
            let mut end = 0usize;
            let start = |tensor: &Self| {
                let start = end;
                end = end.saturating_add(tensor.shape().get(dim).copied().unwrap_or(0));
                start
            };
            apply(Cat { dim, starts: tensors.iter().map(start).collect() }, &tensors)
        })
    }

    /// Joins tensors of one shape along a new dim.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::stack([Tensor::new([1, 2]), Tensor::new([3, 4])], 1)?, Tensor::new([[1, 3], [2, 4]]));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn stack(tensors: impl IntoIterator<Item: AsRef<Self>>, dim: impl Dim) -> Result<Self> {
        call("stack", || {
            let tensors = Self::handles(tensors);
            if let Some(odd) = tensors.iter().position(|tensor| tensor.shape() != tensors[0].shape()) {
                bail!(
                    Shape,
                    "tensor {odd} has shape {:?}, but tensor 0 has {:?}",
                    tensors[odd].shape(),
                    tensors[0].shape()
                );
            }
            Self::cat(tensors.iter().map(|tensor| tensor.unsqueeze(dim)).collect::<Result<Vec<_>>>()?, dim)
        })
    }
}
