//! A parallel map whose jobs keep their caller's modes.
//!
//! Modes such as `no_grad` are thread-locals. A rayon worker that waits for other jobs runs more jobs meanwhile, on top
//! of its own stack, and rayon tells no one when such a job begins. So the modes cannot be kept out of those jobs from
//! here, and it is the code that starts jobs, or waits for them, which has to set the modes.

use crate::dispatch::{Stack, escape, origin};
use crate::eager::undo;
use crate::generator::{self, Stream};
use crate::gradients::anomaly;
use crate::internal::*;
use rayon::prelude::*;
use std::num::NonZeroU32;
use std::sync::Arc;
use wengert_autograd::{GradMode, advance_sequence, grad_mode, last_sequence, with_grad_mode};
use wengert_core::kernel::RandomKey;

/// The modes that a job takes over from its caller.
struct Modes {
    grad: GradMode,
    /// The [`escape::scope`].
    scope: Option<NonZeroU32>,
    stack: Stack,
    detect_anomaly: bool,
    undo_log: Option<Arc<undo::Log>>,
}

impl Modes {
    /// The modes of a new thread.
    const DEFAULT: Self =
        Self { grad: GradMode::On, scope: None, stack: Stack::new(), detect_anomaly: false, undo_log: None };

    fn current() -> Self {
        Self {
            grad: grad_mode(),
            scope: escape::scope(),
            stack: dispatch::modes(&|mode| mode.follows_jobs()),
            detect_anomaly: anomaly::is_detecting(),
            undo_log: undo::current(),
        }
    }

    /// Runs `body` in these modes and in no others, whatever this thread was doing.
    fn run<T>(&self, stream: Stream, body: impl FnOnce() -> T) -> T {
        let body = || origin::within(None, || generator::drawing_from(stream, body));
        let body = || anomaly::within(self.detect_anomaly, || undo::within(self.undo_log.clone(), body));
        with_grad_mode(self.grad, || dispatch::with_stack(self.stack.clone(), || escape::within(self.scope, body)))
    }
}

/// Gives `job(item)` for each of `items`, in their order, computed in parallel on rayon's current pool.
///
/// Each job runs in the caller's [`no_grad`](crate::gradients::no_grad), [`autocast`](crate::autocast()),
/// `jvp`, `detect_anomaly`, `profile` and `shape_only` modes, and no mode leaks from one job into another. Use it
/// instead of rayon's `par_iter` wherever a job runs tensor ops: rayon's own jobs run in the modes of whichever thread
/// takes them.
///
/// The call draws one random number from the caller's generator, and seeds a generator for each job from it. So one
/// seed gives the same results on any number of threads. If several jobs fail, this returns the error of the earliest
/// item.
///
/// ```
/// # use wengert::prelude::*;
/// let (model, batches) = (nn::Linear::new(4, 2)?, Tensor::randn([3, 8, 4], DType::F32)?.unbind(0)?);
/// let outputs = no_grad(|| wengert::par_map(&batches, |batch| model.forward(batch)))?;
/// assert!(outputs.len() == 3 && !outputs.iter().any(Tensor::requires_grad));
/// # Ok::<(), Error>(())
/// ```
///
/// Under [`vmap`](crate::vmap()), and while a `Graph` is being traced, the jobs run one after another on the calling
/// thread, and draw from its generator.
#[doc(alias = "par_iter", alias = "parallel_map")]
pub fn par_map<T: Send, R: Send>(
    items: impl IntoIterator<Item = T>,
    job: impl Fn(T) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    if dispatch::hides_values() {
        return items.into_iter().map(job).collect();
    }
    let (items, modes) = (Vec::from_iter(items), Modes::current());
    let seeds = || Tensor::randint(0..i64::MAX, [items.len()], DType::I64)?.to_vec::<u64>();
    let seeds = dispatch::without_modes(seeds)?;
    // The jobs' nodes are numbered after the caller's earlier ones, and before its later ones.
    let start = last_sequence();
    let run = |(item, seed)| {
        advance_sequence(start);
        (modes.run(Stream::Thread(Some(RandomKey { seed, draw: 0 })), || job(item)), last_sequence())
    };
    // While this thread waits, rayon may hand it jobs from elsewhere in the program, which must not see its modes.
    let results: Vec<_> =
        Modes::DEFAULT.run(Stream::Thread(None), || items.into_par_iter().zip(seeds).map(run).collect());
    results.iter().for_each(|&(_, end)| advance_sequence(end));
    results.into_iter().map(|(result, _)| result).collect()
}
