//! Where random numbers come from.

use crate::internal::*;
use parking_lot::Mutex;
use scopeguard::guard;
use std::cell::{Cell, RefCell};
use std::mem::ManuallyDrop;
use std::sync::Arc;
use wengert_core::kernel::RandomKey;

/// The generator that a thread draws from.
pub(crate) enum Stream {
    /// The thread's own generator; `None` until it is seeded.
    Thread(Option<RandomKey>),
    /// The state of a [`Generator`] whose scope is open. Other scopes may be drawing from it too.
    Shared(Arc<Mutex<RandomKey>>),
}

thread_local! {
    /// This thread's generator. The cell has no destructor, so the destructors of other thread-locals can draw. It owns
    /// nothing outside a scope.
    static STREAM: RefCell<ManuallyDrop<Stream>> = const { RefCell::new(ManuallyDrop::new(Stream::Thread(None))) };
    static DRAWS: Cell<u64> = const { Cell::new(0) };
}

/// A random seed. The standard library keys each `RandomState` from the system's entropy, where there is any.
fn entropy() -> u64 {
    std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), 0)
}

/// Lets `body` change the state of this thread's generator, atomically if other threads share it.
fn with_state<T>(body: impl FnOnce(&mut RandomKey) -> T) -> T {
    STREAM.with_borrow_mut(|stream| match &mut **stream {
        Stream::Thread(key) => body(key.get_or_insert_with(|| RandomKey { seed: entropy(), draw: 0 })),
        Stream::Shared(key) => body(&mut key.lock()),
    })
}

pub(crate) fn state() -> RandomKey {
    with_state(|key| *key)
}

/// How many draws this thread has made, from any generator.
pub(crate) fn draws() -> u64 {
    DRAWS.get()
}

/// The stream with this `number` among those that branch off at `key`. They are independent of each other.
pub(crate) fn branch(RandomKey { seed, draw }: RandomKey, number: u64) -> Stream {
    let mix = |seed: u64, with: u64| (seed ^ with).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(32).wrapping_add(1);
    Stream::Thread(Some(RandomKey { seed: [0, draw, number].into_iter().fold(seed, mix), draw: 0 }))
}

/// Runs `draw` with the next key of the thread's generator. If it fails, the key is given back, unless another thread
/// has drawn from the same generator meanwhile.
pub(crate) fn with_next_key<T>(draw: impl FnOnce(RandomKey) -> Result<T>) -> Result<T> {
    let after = |key: RandomKey| RandomKey { draw: key.draw.wrapping_add(1), ..key };
    let key = with_state(|state| std::mem::replace(state, after(*state)));
    DRAWS.set(DRAWS.get() + 1);
    draw(key).inspect_err(|_| with_state(|state| *state = if *state == after(key) { key } else { *state }))
}

/// Runs `body` with this thread drawing from `stream`.
pub(crate) fn drawing_from<R>(stream: Stream, body: impl FnOnce() -> R) -> R {
    let swap = |new| STREAM.with_borrow_mut(|stream| std::mem::replace(&mut **stream, new));
    let _restore = guard(swap(stream), |outer| drop(swap(outer)));
    body()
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
    note_access();
    with_state(|state| *state = RandomKey { seed, draw: 0 });
}

fn note_access() {
    dispatch::note_side_effect("it reads or chooses the state of the random generator");
}

const STATE_VERSION: u64 = 1;

/// The state of this thread's generator, for [`set_rng_state`]. It is three `u64`: a format version, the seed, and the
/// number of draws since.
#[doc(alias = "get_rng_state")]
pub fn rng_state() -> Tensor {
    note_access();
    let RandomKey { seed, draw } = state();
    dispatch::suspend(|mode| !mode.is_staging(), || Tensor::new([STATE_VERSION, seed, draw]))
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
        note_access();
        with_state(|state| *state = RandomKey { seed, draw });
        Ok(())
    })
}

/// A stream of random numbers that is independent of the thread's own generator.
///
/// ```
/// # use wengert::prelude::*;
/// let draw = |generator: &wengert::Generator| generator.scope(|| Tensor::randn([3], DType::F32));
/// let (generator, twin) = (wengert::Generator::new(7), wengert::Generator::new(7));
/// assert_eq!(draw(&generator)?, draw(&twin)?);
/// # Ok::<(), Error>(())
/// ```
#[derive(Debug)]
pub struct Generator(Arc<Mutex<RandomKey>>);

impl Generator {
    /// A generator that produces the same numbers as the thread's generator does after [`manual_seed`] with this seed.
    pub fn new(seed: u64) -> Self {
        Self(Arc::new(Mutex::new(RandomKey { seed, draw: 0 })))
    }

    /// Runs `body` with this generator in place of the thread's generator. Every random op in `body` draws from it,
    /// including dropout and the initialisation of layers.
    ///
    /// Scopes may nest, or be open on several threads at once; each draw then takes the generator's next numbers.
    pub fn scope<R>(&self, body: impl FnOnce() -> R) -> R {
        note_access();
        drawing_from(Stream::Shared(Arc::clone(&self.0)), body)
    }

    /// Runs `body` on a copy of the thread's generator, so that the generator itself does not advance.
    pub(crate) fn rewinding<R>(body: impl FnOnce() -> R) -> R {
        drawing_from(Stream::Thread(Some(state())), body)
    }
}
