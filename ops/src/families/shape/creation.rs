//! New tensors.

use crate::internal::*;
use std::ops::Range;

/// A primitive with no inputs.
pub(crate) trait Factory: Clone + Send + Sync + 'static {
    fn make(&self, spec: &Spec) -> Result<Array>;

    fn kind(&self) -> OpKind;

    /// Refuses a dtype that cannot hold the elements.
    fn check(&self, _dtype: DType) -> Result<()> {
        Ok(())
    }
}

#[derive(Clone)]
struct Create<S> {
    factory: S,
    spec: Spec,
}

impl<S: Factory> Primitive for Create<S> {
    fn infer(&self, _: &[Spec]) -> Result<Specs> {
        self.factory.check(self.spec.dtype)?;
        one(self.spec.clone())
    }

    fn device(&self) -> Option<Device> {
        Some(self.spec.device)
    }

    fn forward(&self, _: &[Array], specs: &[Spec]) -> Result<Outputs> {
        one(self.factory.make(&specs[0])?)
    }

    fn backward(&self, _: &Context, _: Cotangents) -> Result<Gradients> {
        Ok(Gradients::new())
    }

    fn kind(&self) -> OpKind {
        self.factory.kind()
    }

    fn sizes(&mut self) -> Vec<&mut usize> {
        self.spec.shape.iter_mut().collect()
    }
}

/// A new tensor that `factory` fills.
pub(crate) fn create(factory: impl Factory, shape: Shape, placement: impl Placement) -> Result<Tensor> {
    let (dtype, device) = placement.or_default();
    devices::open(device)?;
    apply(Create { factory, spec: Spec { shape, dtype, device } }, [] as [Input; 0])
}

impl Factory for Scalar {
    fn check(&self, dtype: DType) -> Result<()> {
        self.check_fits(dtype)
    }

    fn make(&self, spec: &Spec) -> Result<Array> {
        backend(spec.device).copy_as(&Array::scalar(*self, spec.dtype), Layout::contiguous(&spec.shape)?, spec.dtype)
    }

    fn kind(&self) -> OpKind {
        OpKind::Fill(*self)
    }
}

/// `0, 1, 2, …`
#[derive(Clone)]
struct Iota;

impl Factory for Iota {
    fn make(&self, spec: &Spec) -> Result<Array> {
        backend(spec.device).iota(spec.shape[0])
    }

    fn kind(&self) -> OpKind {
        OpKind::Iota
    }
}

options! {
    /// Options of [`Tensor::arange_with`].
    ArangeOptions {
        /// The distance between neighbours, which may be negative; 1 by default.
        step: Scalar = Scalar::Int(1), from |step: impl Into<Scalar>| step.into();
    }
}

impl Tensor {
    /// A tensor with `value` in every element. Unless a dtype is given, it is `bool`, `i64`, `f32` or complex, as
    /// `value` is.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::full([2], 7, DType::U8)?, Tensor::new([7u8, 7]));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn full(shape: impl IntoShape, value: impl Into<Scalar>, placement: impl Placement) -> Result<Self> {
        let value = value.into();
        call("full", || create(value, shape.sizes()?, placement.or(value.default_dtype(), Device::Cpu)))
    }

    /// A tensor of zeros.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::zeros([1, 2], DType::I32)?, Tensor::new([[0, 0]]));
    /// assert_eq!(Tensor::zeros([1], &Tensor::new(7u8))?, Tensor::new([0u8]));
    /// # Ok::<(), Error>(())
    /// ```
    #[doc(alias = "empty", alias = "new_zeros")]
    #[track_caller]
    pub fn zeros(shape: impl IntoShape, placement: impl Placement) -> Result<Self> {
        call("zeros", || Self::full(shape, 0, placement.or_default()))
    }

    /// A tensor of ones.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::ones((), DType::F64)?, Tensor::new(1.0));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn ones(shape: impl IntoShape, placement: impl Placement) -> Result<Self> {
        call("ones", || Self::full(shape, 1, placement.or_default()))
    }

    /// An untracked tensor of this shape, dtype and device, with `value` in every element.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::new([1.0, 2.0]).full_like(7)?, Tensor::new([7.0, 7.0]));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn full_like(&self, value: impl Into<Scalar>) -> Result<Self> {
        call("full_like", || create(value.into(), self.shape().into(), (self.dtype(), self.device())))
    }

    /// [`full_like`](Self::full_like) with zeros.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::new([1, 2]).zeros_like()?, Tensor::new([0, 0]));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn zeros_like(&self) -> Result<Self> {
        call("zeros_like", || self.full_like(0))
    }

    /// [`full_like`](Self::full_like) with ones.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::new([5, 6]).ones_like()?, Tensor::new([1, 1]));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn ones_like(&self) -> Result<Self> {
        call("ones_like", || self.full_like(1))
    }

    /// The numbers from the start of `range` up to, but without, its end, one apart. Unless a dtype is given, they
    /// are `i64` for a range of integers and otherwise `f32`.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::arange(2..5, DType::I32)?, Tensor::new([2, 3, 4]));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn arange(range: Range<impl Into<Scalar>>, placement: impl Placement) -> Result<Self> {
        call("arange", || Self::arange_with(range, placement, ArangeOptions::new()))
    }

    /// [`arange`](Self::arange) with another step.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// let quarters = Tensor::arange_with(0..1, DType::F64, ArangeOptions::new().step(0.25))?;
    /// assert_eq!(quarters, Tensor::new([0.0, 0.25, 0.5, 0.75]));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn arange_with(
        range: Range<impl Into<Scalar>>,
        placement: impl Placement,
        options: ArangeOptions,
    ) -> Result<Self> {
        call("arange_with", || {
            let numbers @ [start, end, step] = [range.start.into(), range.end.into(), options.step];
            let all_whole = numbers.iter().all(|number| matches!(number, Scalar::Int(_)));
            let (dtype, device) = placement.or(if all_whole { DType::I64 } else { DType::F32 }, Device::Cpu);
            ensure!(dtype != DType::Bool, DType, "{dtype} tensors are not supported");
            let real = numbers.iter().all(|number| number.fits(DType::F64));
            ensure!(real, Value, "steps of {step} from {start} to {end} are not all real; use `linspace`");
            let [from, to, by] = numbers.map(Scalar::to::<f64>);
            let len = match (start, end, step) {
                (Scalar::Int(start), Scalar::Int(end), Scalar::Int(step)) => {
                    let leads_there = step != 0 && (start == end || (end < start) == (step < 0));
                    leads_there.then(|| {
                        usize::try_from(end.abs_diff(start).div_ceil(step.unsigned_abs())).unwrap_or(usize::MAX)
                    })
                }
                _ => Some((to - from) / by)
                    .filter(|steps| steps.is_finite() && by.is_finite() && *steps >= 0.0)
                    .map(|steps| steps.ceil() as usize),
            };
            let Some(len) = len else { bail!(Value, "steps of {step} do not lead from {start} to {end}") };
            let steps = create(Iota, [len].as_slice().into(), (DType::I64, device))?;
            if !dtype.is_integer() {
                return steps.to(DType::F64)?.mul_(by)?.add_(from)?.to(dtype);
            }
            let whole = |number: Scalar| match number {
                Scalar::Int(number) => Ok(number),
                _ => number.check_fits(DType::I64).map(|()| number.to::<i64>().into()),
            };
            let (start, step) = (whole(start)?, whole(step)?);
            let last = start.saturating_add(step.saturating_mul(len.saturating_sub(1) as i128));
            [start, last].into_iter().try_for_each(|number| Scalar::Int(number).check_fits(dtype))?;
            // Wrapping arithmetic in `i64` gives the right bits for every integer dtype.
            (if (start, step) == (0, 1) { steps } else { steps.mul_(step as i64)?.add_(start as i64)? }).to(dtype)
        })
    }
}
