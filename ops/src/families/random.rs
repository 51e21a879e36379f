//! Random numbers.

use super::shape::creation::{Source, create};
use crate::internal::*;
use parking_lot::Mutex;
use std::cell::Cell;
use std::ops::Range;
use wengert_core::Device;
use wengert_core::kernel::{Distribution, RandomKey};

thread_local! {
    /// This thread's generator, once it has been seeded.
    static STATE: Cell<Option<RandomKey>> = const { Cell::new(None) };
}

fn state() -> RandomKey {
    let key = STATE.get().unwrap_or_else(|| RandomKey { seed: rand::random(), draw: 0 });
    STATE.set(Some(key));
    key
}

/// Seeds this thread's generator. One seed gives the same numbers on one machine at any thread count.
///
/// Each thread has a generator of its own, which seeds itself from the system's entropy unless this is called.
///
/// ```
/// # use wengert::prelude::*;
/// let draw = || { wengert::manual_seed(7); Tensor::randn([3], DType::F32) };
/// assert_eq!(draw()?, draw()?);
/// # Ok::<(), Error>(())
/// ```
pub fn manual_seed(seed: u64) {
    STATE.set(Some(RandomKey { seed, draw: 0 }));
}

const STATE_VERSION: u64 = 1;

/// The state of this thread's generator, for [`set_rng_state`]. It is three `u64`: a format version, the seed, and the
/// number of draws since.
#[doc(alias = "get_rng_state")]
pub fn rng_state() -> Tensor {
    let RandomKey { seed, draw } = state();
    Tensor::new([STATE_VERSION, seed, draw])
}

/// Puts this thread's generator back to a state from [`rng_state`].
///
/// ```
/// # use wengert::prelude::*;
/// let (state, first) = (wengert::rng_state(), Tensor::rand([3], DType::F32)?);
/// wengert::set_rng_state(&state)?;
/// assert_eq!(Tensor::rand([3], DType::F32)?, first);
/// # Ok::<(), Error>(())
/// ```
pub fn set_rng_state(state: &Tensor) -> Result<()> {
    call("set_rng_state", || {
        ensure!(
            state.spec() == Spec::new([3].as_slice(), DType::U64),
            Value,
            "a state is u64 [3], not {} {:?}",
            state.dtype(),
            state.shape()
        );
        let [version, seed, draw] = state.to_vec::<u64>()?[..] else { unreachable!("the shape is [3]") };
        ensure!(
            version == STATE_VERSION,
            Value,
            "the state has format version {version}, and this release reads {STATE_VERSION}"
        );
        STATE.set(Some(RandomKey { seed, draw }));
        Ok(())
    })
}

/// A stream of random numbers apart from the thread's own.
///
/// ```
/// # use wengert::prelude::*;
/// let draw = |generator: &wengert::Generator| generator.scope(|| Tensor::randn([3], DType::F32));
/// let (generator, twin) = (wengert::Generator::new(7), wengert::Generator::new(7));
/// assert_eq!(draw(&generator)?, draw(&twin)?);
/// # Ok::<(), Error>(())
/// ```
#[derive(Debug)]
pub struct Generator(Mutex<RandomKey>);

/// Puts a state in the thread's place when it is dropped, and hands the one that was there to `keep`.
struct Swap<F: FnMut(RandomKey)>(Option<RandomKey>, F);

impl<F: FnMut(RandomKey)> Drop for Swap<F> {
    fn drop(&mut self) {
        STATE.replace(self.0).into_iter().for_each(&mut self.1);
    }
}

impl Generator {
    /// A generator that gives what the thread's own gives after [`manual_seed`] with this seed.
    pub fn new(seed: u64) -> Self {
        Self(Mutex::new(RandomKey { seed, draw: 0 }))
    }

    /// Runs `body` with this generator in place of the thread's own, so that every random op in it draws from here:
    /// dropout and the initialisation of layers too. Scopes of one generator that overlap in time draw the same numbers.
    pub fn scope<R>(&self, body: impl FnOnce() -> R) -> R {
        let own = *self.0.lock();
        let _swap_back = Swap(STATE.replace(Some(own)), |advanced| *self.0.lock() = advanced);
        body()
    }

    /// Runs `body`, and then puts the thread's generator back to where it was.
    pub(crate) fn rewinding<R>(body: impl FnOnce() -> R) -> R {
        let _rewind = Swap(Some(state()), drop);
        body()
    }
}

/// One draw. It holds its key, so running it again gives the same numbers.
#[derive(Clone)]
struct Draw(Distribution, RandomKey);

impl Source for Draw {
    fn make(&self, spec: &Spec, device: Device) -> Result<Array> {
        backend(device).random(self.0, self.1, &spec.shape, spec.dtype)
    }
}

/// Draws from the thread's generator, which moves on only if that succeeds.
pub(crate) fn draw(distribution: Distribution, shape: impl IntoShape, placement: impl Placement) -> Result<Tensor> {
    let key = state();
    let numbers = create(Draw(distribution, key), shape.sizes()?, placement)?;
    STATE.set(Some(RandomKey { draw: key.draw.wrapping_add(1), ..key }));
    Ok(numbers)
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
        call("rand", || draw(Distribution::Uniform { low: 0.0, high: 1.0 }, shape, placement))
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
        call("randn", || draw(Distribution::Normal { mean: 0.0, std: 1.0 }, shape, placement))
    }

    /// Whole numbers drawn uniformly from `range`.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::randint(1..7, [1000], DType::I64)?.max(..)?.item::<i64>()?, 6);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn randint(range: Range<impl Dim>, shape: impl IntoShape, placement: impl Placement) -> Result<Self> {
        call("randint", || {
            let (low, high) = (range.start.exact(), range.end.exact() - 1);
            ensure!(low <= high, Value, "the range {low}..{} is empty", high + 1);
            [low, high].into_iter().try_for_each(|bound| Scalar::Int(bound).check_fits(placement.or_default().0))?;
            draw(Distribution::Integers { low, high }, shape, placement)
        })
    }

    /// The numbers `0..len` in random order.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::randperm(4, DType::I64)?.sum(..)?.item::<i64>()?, 6);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn randperm(len: usize, placement: impl Placement) -> Result<Self> {
        call("randperm", || {
            Scalar::from(len.saturating_sub(1)).check_fits(placement.or_default().0)?;
            let mut order = Self::arange(0..len, DType::I64)?.to_vec::<i64>()?;
            let bits =
                draw(Distribution::Integers { low: 0, high: u64::MAX.into() }, len, DType::U64)?.to_vec::<u64>()?;
            for (position, bits) in bits.into_iter().enumerate() {
                order.swap(position, ((u128::from(bits) * (position as u128 + 1)) >> 64) as usize);
            }
            Self::from_vec(order, len)?.to(placement.or_default())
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

    pub(crate) fn draw_in_place(&self, distribution: Distribution) -> Result<Self> {
        self.update([], |target, []| draw(distribution, target.shape(), (target.dtype(), target.device())))
    }

    /// Zeroes each element with probability `p`, and scales the others by `1 / (1 - p)`.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// let kept = Tensor::ones([1000], DType::F32)?.dropout(0.5)?;
    /// assert_eq!((kept.min(..)?.item::<f32>()?, kept.max(..)?.item::<f32>()?), (0.0, 2.0));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn dropout(&self, p: f64) -> Result<Self> {
        call("dropout", || self.mul(self.dropout_mask(p, self.shape())?))
    }

    /// [`dropout`](Self::dropout) in place.
    #[track_caller]
    pub fn dropout_(&self, p: f64) -> Result<Self> {
        call("dropout_", || self.update([], |x, []| x.dropout(p)))
    }

    /// What dropout multiplies by. With nothing to drop, nothing is drawn.
    fn dropout_mask(&self, p: f64, shape: &[usize]) -> Result<Self> {
        ensure!((0.0..=1.0).contains(&p), Value, "the probability must be between 0 and 1, not {p}");
        ensure!(dtype::is_inexact(self.dtype()), DType, "the tensor must be a float, not {}", self.dtype());
        let placement = (dtype::real(self.dtype()), self.device());
        if p == 0.0 {
            Self::ones((), placement)
        } else {
            draw(Distribution::Bernoulli { p: 1.0 - p, value: 1.0 / (1.0 - p) }, shape, placement)
        }
    }
}
