//! Training and evaluation.

use crate::visit::{Found, Visit, walk};
use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

/// A field that tells its module whether it is in training, as `self.training` does in PyTorch.
///
/// Calling [`train`](crate::Module::train) or [`eval`](crate::Module::eval) on any enclosing module sets the mode. A
/// clone starts in the same mode and is then independent, so a model's clone can be evaluated while the model trains.
///
/// ```
/// # use wengert::prelude::*;
/// #[derive(Module)]
/// struct Noise {
///     mode: nn::Mode,
/// }
///
/// impl Layer for Noise {
///     fn forward(&self, x: &Tensor) -> Result<Tensor> {
///         if self.mode.is_training() { x.normal(0.1) } else { Ok(x.clone()) }
///     }
/// }
///
/// let noise = Noise { mode: nn::Mode::new() };
/// noise.eval();
/// assert_eq!(noise.forward(&Tensor::new(1.0))?, Tensor::new(1.0));
/// # Ok::<(), Error>(())
/// ```
#[derive(Debug, Default)]
#[doc(alias = "training")]
pub struct Mode(Arc<AtomicU8>);

/// Neither `train` nor `eval` has been called.
const UNSET: u8 = 0;
const TRAINING: u8 = 1;
const EVALUATION: u8 = 2;

thread_local! {
    /// Whether this thread has read a mode that was never set, since [`reads_unset_mode`] cleared this flag.
    static READ_UNSET: Cell<bool> = const { Cell::new(false) };
}

/// The result of `body`, and whether it used a module on which neither `train` nor `eval` was ever called.
pub(crate) fn reads_unset_mode<T>(body: impl FnOnce() -> T) -> (T, bool) {
    let outer = READ_UNSET.replace(false);
    let result = body();
    (result, READ_UNSET.replace(outer || READ_UNSET.get()))
}

impl Mode {
    /// A mode that starts in training.
    pub fn new() -> Self {
        Self::default()
    }

    /// Whether the module is in training rather than in evaluation.
    pub fn is_training(&self) -> bool {
        let training = chosen_mode(self).unwrap_or_else(|| {
            READ_UNSET.set(true);
            true
        });
        wengert_ops::dispatch::note_module_mode(training);
        training
    }

    /// A compiled function that reads the mode is traced again once it changes.
    fn read(&self) -> u8 {
        wengert_ops::dispatch::note_setting(&self.0);
        self.0.load(Relaxed)
    }
}

impl Clone for Mode {
    fn clone(&self) -> Self {
        Self(Arc::new(self.read().into()))
    }
}

/// `Some(true)` if `train` was called last, `Some(false)` if `eval` was, and `None` if neither has been.
pub fn chosen_mode(mode: &Mode) -> Option<bool> {
    Some(mode.read()).filter(|&mode| mode != UNSET).map(|mode| mode == TRAINING)
}

pub(crate) fn set_all(module: &(impl Visit + ?Sized), training: bool) {
    wengert_ops::dispatch::note_side_effect("it calls `train` or `eval`");
    walk(module, |_, found| {
        if let Found::Mode(mode) = found {
            mode.0.store(if training { TRAINING } else { EVALUATION }, Relaxed);
        }
    });
}
