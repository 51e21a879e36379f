//! Drawing from distributions.

use crate::dispatch::Opaque;
use crate::families::shape::creation::{Factory, create};
use crate::generator::with_next_key;
use crate::internal::*;
use std::ops::{Range, RangeInclusive};
use wengert_core::kernel::{Distribution, RandomKey};

/// One random draw. It holds its key, so running it again gives the same numbers.
#[derive(Clone)]
struct Draw(Distribution, RandomKey);

impl Factory for Draw {
    fn kind(&self) -> OpKind {
        OpKind::Random(self.0, self.1)
    }

    fn make(&self, spec: &Spec) -> Result<Array> {
        backend(spec.device).random(self.0, self.1, &spec.shape, spec.dtype)
    }
}

/// Draws from the thread's generator.
pub(super) fn draw(distribution: Distribution, shape: impl IntoShape, placement: impl Placement) -> Result<Tensor> {
    let (shape, placement) = (shape.sizes()?, placement.or_default());
    let anew = move |shape: &[usize]| with_next_key(|key| create(Draw(distribution, key), shape.into(), placement));
    if dispatch::is_active() {
        return Opaque::call(OpKind::Draw(distribution), &shape, move |shape, _| Ok(vec![anew(shape)?]))
            .dispatch_one(&[]);
    }
    anew(&shape)
}

pub(super) const UNIT: Distribution = Distribution::Uniform { low: 0.0, high: 1.0 };
const STANDARD: Distribution = Distribution::Normal { mean: 0.0, std: 1.0 };

/// The whole numbers in `range`, which `dtype` must hold.
fn integers(range: Range<impl Dim>, dtype: DType) -> Result<Distribution> {
    let (low, high) = (range.start.exact(), range.end.exact() - 1);
    ensure!(low <= high, Value, "the range {low}..{} is empty", high + 1);
    check_holds_all(low..=high, dtype).map(|()| Distribution::Integers { low, high })
}

fn check_holds_all(numbers: RangeInclusive<i128>, dtype: DType) -> Result<()> {
    let digits = FloatFormat::of(dtype).digits;
    let held = match dtype {
        DType::Bool => 0..=1,
        _ if dtype.is_integer() => dtype::integer_range(dtype),
        _ => -(1 << digits)..=1 << digits,
    };
    let fits = held.contains(numbers.start()) && held.contains(numbers.end());
    ensure!(fits, Value, "{dtype} cannot hold each whole number in {numbers:?}, only those in {held:?}");
    Ok(())
}

pub(crate) fn check_probability(p: f64) -> Result<()> {
    ensure!((0.0..=1.0).contains(&p), Value, "the probability must be between 0 and 1, not {p}");
    Ok(())
}

/// A mask of `shape` that is true with probability `p`. The draw is in `f64`, so that tiny probabilities still count.
fn bernoulli_mask(p: &Tensor, shape: &[usize]) -> Result<Tensor> {
    check_float("the probabilities", p.dtype())?;
    ensure!(shape::broadcasts_to(p.shape(), shape), Shape, "shape {:?} does not broadcast to {shape:?}", p.shape());
    p.check_probabilities("every probability must be between 0 and 1")?;
    draw(UNIT, shape, (DType::F64, p.device()))?.lt(p)
}

/// A permutation of `0..len` by a Fisher-Yates shuffle, which uses one of the `len` random `bits` for each swap.
fn shuffled(bits: &Tensor) -> Result<Tensor> {
    if let Some(order) = placeholder(&[bits], bits.shape(), DType::I64) {
        return order;
    }
    let mut order = wengert_core::workspace::collect((0..bits.numel()).map(|position| position as i64))?;
    for (position, bits) in bits.to_vec::<u64>()?.into_iter().enumerate() {
        order.swap(position, ((u128::from(bits) * (position as u128 + 1)) >> 64) as usize);
    }
    Tensor::from_vec(order, bits.numel())
}

impl Tensor {
    /// Floats drawn uniformly from `0..1`.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert!(Tensor::rand([100], DType::F32)?.lt(1)?.all(..)?.item::<bool>()?);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn rand(shape: impl IntoShape, placement: impl Placement) -> Result<Self> {
        call("rand", || draw(UNIT, shape, placement))
    }

    /// Floats drawn from the standard normal distribution.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert!(Tensor::randn([10_000], DType::F32)?.mean(..)?.item::<f32>()?.abs() < 0.1);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn randn(shape: impl IntoShape, placement: impl Placement) -> Result<Self> {
        call("randn", || draw(STANDARD, shape, placement))
    }

    /// [`rand`](Self::rand) with this tensor's shape, dtype and device.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::new([5.0, 5.0]).rand_like()?.lt(1)?, Tensor::new([true, true]));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn rand_like(&self) -> Result<Self> {
        call("rand_like", || self.draw_like(UNIT))
    }

    /// [`randn`](Self::randn) with this tensor's shape, dtype and device.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::zeros([2, 3], DType::F16)?.randn_like()?.shape(), [2, 3]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn randn_like(&self) -> Result<Self> {
        call("randn_like", || self.draw_like(STANDARD))
    }

    /// Whole numbers drawn uniformly from `range`, in `i64` unless a dtype is given.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::randint(1..7, [1000], DType::I64)?.max(..)?.item::<i64>()?, 6);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn randint(range: Range<impl Dim>, shape: impl IntoShape, placement: impl Placement) -> Result<Self> {
        let placement = placement.or(DType::I64, Device::Cpu);
        call("randint", || draw(integers(range, placement.0)?, shape, placement))
    }

    /// The numbers `0..len` in random order, in `i64` unless a dtype is given.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::randperm(4, DType::I64)?.sum(..)?.item::<i64>()?, 6);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn randperm(len: usize, placement: impl Placement) -> Result<Self> {
        let placement = placement.or(DType::I64, Device::Cpu);
        call("randperm", || {
            check_holds_all(0..=len.saturating_sub(1) as i128, placement.0)?;
            let bits = draw(Distribution::Integers { low: 0, high: u64::MAX.into() }, len, DType::U64)?;
            opaque(|| OpKind::Shuffle, &[&bits], |bits| shuffled(bits[0]))?.to(placement)
        })
    }

    /// Fills this tensor with floats drawn uniformly from `range`.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert!(Tensor::zeros([100], DType::F32)?.uniform_(2.0..3.0)?.min(..)?.item::<f32>()? >= 2.0);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn uniform_(&self, range: Range<f64>) -> Result<Self> {
        call("uniform_", || {
            let Range { start: low, end: high } = range;
            ensure!(low <= high && (high - low).is_finite(), Value, "cannot draw from {low}..{high}");
            self.draw_in_place(Distribution::Uniform { low, high })
        })
    }

    /// Fills this tensor with whole numbers drawn uniformly from `range`.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::zeros([1000], DType::U8)?.random_(1..7)?.max(..)?.item::<u8>()?, 6);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn random_(&self, range: Range<impl Dim>) -> Result<Self> {
        call("random_", || self.draw_in_place(integers(range, self.dtype())?))
    }

    /// Draws from normal distributions with these means. `std` broadcasts with them.
    ///
    /// The result is `self + std * noise`, and gradients flow to both.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::new([-100.0, 100.0]).normal(0.1)?.gt(0)?, Tensor::new([false, true]));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn normal(&self, std: impl Operand) -> Result<Self> {
        call("normal", || {
            let std = match std.arg() {
                Arg::Tensor(std) => std.clone(),
                Arg::Scalar(std) => {
                    Self::full((), std, (dtype::promote(std.default_dtype(), DType::F64)?, self.device()))?
                }
            };
            check_inexact("the means", self.dtype())?;
            ensure!(!std.dtype().is_complex(), DType, "the standard deviation must be real, not {}", std.dtype());
            check(&std.ge(0)?, ErrorKind::Value, "every standard deviation must be zero or more")?;
            let shape = shape::broadcast(self.shape(), std.shape())?;
            self.add_product(draw(STANDARD, &shape, (self.dtype(), self.device()))?, std)?.to(self.dtype())
        })
    }

    /// Fills this tensor with floats drawn from a normal distribution.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// let mean = Tensor::zeros([10_000], DType::F32)?.normal_(5.0, 0.1)?.mean(..)?.item::<f32>()?;
    /// assert!((mean - 5.0).abs() < 0.01);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn normal_(&self, mean: f64, std: f64) -> Result<Self> {
        call("normal_", || {
            ensure!(std >= 0.0, Value, "the standard deviation must be zero or more, not {std}");
            self.draw_in_place(Distribution::Normal { mean, std })
        })
    }

    /// Fills this tensor with floats drawn from the exponential distribution whose mean is `1 / rate`. None is zero.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// let mean = Tensor::zeros([10_000], DType::F32)?.exponential_(4.0)?.mean(..)?.item::<f32>()?;
    /// assert!((mean - 0.25).abs() < 0.02);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn exponential_(&self, rate: f64) -> Result<Self> {
        call("exponential_", || {
            ensure!(rate > 0.0, Value, "the rate must be positive, not {rate}");
            check_float("the tensor", self.dtype())?;
            self.draw_in_place(Distribution::Exponential { rate })
        })
    }

    /// Ones with these probabilities, and otherwise zeros, in this dtype. Like a comparison, the result is not tracked.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::new([0.0, 1.0]).bernoulli()?, Tensor::new([0.0, 1.0]));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn bernoulli(&self) -> Result<Self> {
        call("bernoulli", || bernoulli_mask(self, self.shape())?.to(self.dtype()))
    }

    /// Fills this tensor with ones with probability `p`, and otherwise zeros. A tensor `p` broadcasts to this shape.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// let coins = Tensor::zeros([2], DType::Bool)?;
    /// assert_eq!(coins.bernoulli_(Tensor::new([1.0, 0.0]))?, Tensor::new([true, false]));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn bernoulli_(&self, p: impl Operand) -> Result<Self> {
        call("bernoulli_", || match p.arg() {
            Arg::Tensor(p) => self.update([p], |target, [p]| bernoulli_mask(p, target.shape())),
            Arg::Scalar(p) => {
                ensure!(!matches!(p, Scalar::Complex(_)), DType, "the probability must be real, not {p}");
                check_probability(p.to())?;
                self.draw_in_place(Distribution::Bernoulli { p: p.to(), value: 1.0 })
            }
        })
    }

    /// Refuses with `message` unless every element lies in `0..=1`.
    pub(crate) fn check_probabilities(&self, message: &'static str) -> Result<()> {
        check(&self.ge(0)?.logical_and(self.le(1)?)?, ErrorKind::Value, message)
    }

    fn draw_like(&self, distribution: Distribution) -> Result<Self> {
        draw(distribution, self.shape(), (self.dtype(), self.device()))
    }

    fn draw_in_place(&self, distribution: Distribution) -> Result<Self> {
        self.update([], |target, []| target.draw_like(distribution))
    }
}
