//! Copies, casts and plain writes.

use crate::internal::*;

/// Copies into new memory: in row-major order if `CONTIGUOUS`, and otherwise in the stride order of the source.
#[derive(Clone)]
struct Copy<const CONTIGUOUS: bool> {
    dtype: DType,
    device: Device,
}

impl<const CONTIGUOUS: bool> Primitive for Copy<CONTIGUOUS> {
    fn infer(&self, inputs: &[Spec]) -> Result<Specs> {
        one(Spec::new(inputs[0].shape(), self.dtype))
    }

    fn device(&self) -> Option<Device> {
        Some(self.device)
    }

    fn forward(&self, inputs: &[Array], _: &[Spec]) -> Result<Outputs> {
        let source = &inputs[0];
        let layout = if CONTIGUOUS { source.layout().to_contiguous() } else { source.layout().to_dense() };
        // The source is already row-major in memory, so sharing its buffer copy-on-write stands in for the copy.
        if CONTIGUOUS && *source.layout() == layout && source.fills_buffer() {
            return one(source.clone());
        }
        if source.device() == self.device {
            return one(backend(self.device).copy_as(source, layout, self.dtype)?);
        }
        let moved = devices::transfer(source, self.device)?;
        let is_done = moved.dtype() == self.dtype && *moved.layout() == layout;
        one(if is_done { Ok(moved) } else { backend(self.device).copy_as(&moved, layout, self.dtype) }?)
    }

    fn backward(&self, context: &Context, g: Cotangents) -> Result<Gradients> {
        context.first(g.only()?)
    }

    fn kind(&self) -> OpKind {
        OpKind::Cast
    }

    fn result_order(&self) -> ResultOrder {
        if CONTIGUOUS { ResultOrder::RowMajor } else { ResultOrder::AsInput }
    }

    fn is_linear(&self) -> bool {
        true
    }

    fn batch(&self, batch: &Batch) -> Batched {
        batch.leading(self.clone())
    }
}

impl Tensor {
    /// The same values in new memory. Gradients flow back through it.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// let x = Tensor::new([1, 2]);
    /// x.copy()?.zero_()?;
    /// assert_eq!(x, Tensor::new([1, 2]));
    /// # Ok::<(), Error>(())
    /// ```
    #[doc(alias = "clone")]
    #[track_caller]
    pub fn copy(&self) -> Result<Self> {
        call("copy", || apply(Copy::<false> { dtype: self.dtype(), device: self.device() }, [self]))
    }

    pub(crate) fn copy_contiguous(&self) -> Result<Self> {
        apply(Copy::<true> { dtype: self.dtype(), device: self.device() }, [self])
    }

    /// This tensor if it is contiguous, and otherwise a copy that is.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::zeros([2, 3], DType::F32)?.t()?.contiguous()?.strides(), [2, 1]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn contiguous(&self) -> Result<Self> {
        let body = |x: &[&Self]| if x[0].is_contiguous() { Ok(x[0].clone()) } else { x[0].copy_contiguous() };
        call("contiguous", || opaque(|| OpKind::Same("contiguous"), &[self], body))
    }

    /// This tensor in another dtype or on another device; itself if it is there already. Gradients flow back.
    ///
    /// Floats round to the nearest, or toward zero when they become integers. Integers wrap, and a complex number
    /// loses its imaginary part. A cast to an integer or `bool` is not tracked.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::new([1.7, -1.7]).to(DType::I32)?, Tensor::new([1, -1]));
    /// # Ok::<(), Error>(())
    /// ```
    #[doc(alias = "cast", alias = "astype")]
    #[track_caller]
    pub fn to(&self, placement: impl Placement) -> Result<Self> {
        let (dtype, device) = placement.or(self.dtype(), self.device());
        if (dtype, device) == self.placement() {
            Ok(self.clone())
        } else {
            call("to", || devices::open(device).and_then(|()| apply(Copy::<false> { dtype, device }, [self])))
        }
    }

    /// This tensor in `f32` if it is a 16-bit float, so that a composite op rounds only once.
    pub(crate) fn widened(&self) -> Result<Self> {
        self.to(dtype::widened(self.dtype()))
    }

    /// Overwrites the elements with `source`, broadcast, cast and moved as by [`to`](Self::to).
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// let x = Tensor::zeros([2, 2], DType::I32)?;
    /// x.index(s![1])?.copy_(&Tensor::new([3, 4]))?;
    /// assert_eq!(x, Tensor::new([[0, 0], [3, 4]]));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn copy_(&self, source: impl AsRef<Self>) -> Result<Self> {
        let source = source.as_ref();
        call("copy_", || self.assign(source.into()))
    }

    /// Sets every element to `value`: a number, or a 0-d tensor.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::new([1, 2]).fill_(7)?, Tensor::new([7, 7]));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn fill_(&self, value: impl Operand) -> Result<Self> {
        call("fill_", || {
            check_one_value(value.arg(), "copy_")?;
            self.assign(self.as_values(value.arg())?)
        })
    }

    /// Sets every element to zero.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::new([1, 2]).zero_()?, Tensor::new([0, 0]));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn zero_(&self) -> Result<Self> {
        call("zero_", || self.fill_(0))
    }

    /// `values` as the input of a write to this tensor. A number that the tensor's dtype cannot hold is refused.
    pub(crate) fn as_values<'a>(&self, values: Arg<'a>) -> Result<Input<'a>> {
        match values {
            Arg::Tensor(tensor) => Ok(Input::Tensor(tensor)),
            Arg::Scalar(scalar) => scalar.check_fits(self.dtype()).map(|()| Input::Scalar(scalar, self.dtype())),
        }
    }
}
