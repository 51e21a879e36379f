//! Where random numbers come from.

use crate::internal::*;
use parking_lot::Mutex;
use std::cell::Cell;
use wengert_core::kernel::RandomKey;

thread_local! {
    /// This thread's generator, once it has been seeded.
    static STATE: Cell<Option<RandomKey>> = const { Cell::new(None) };
}

pub(crate) fn state() -> RandomKey {
    let key = STATE.get().unwrap_or_else(|| RandomKey { seed: rand::random(), draw: 0 });
    STATE.set(Some(key));
    key
}

/// Runs `draw` with the next key of the thread's generator, which moves on only if that succeeds.
pub(crate) fn with_next_key<T>(draw: impl FnOnce(RandomKey) -> Result<T>) -> Result<T> {
    let key = state();
    draw(key).inspect(|_| STATE.set(Some(RandomKey { draw: key.draw.wrapping_add(1), ..key })))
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
#[track_caller]
pub fn set_rng_state(state: &Tensor) -> Result<()> {
    call("set_rng_state", || {
        ensure!(
            (state.shape(), state.dtype()) == (&[3], DType::U64),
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
    /// dropout and the initialisation of layers too. Scopes of one generator that overlap draw the same numbers.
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
