//! A moving average of weights.

use crate::checks::{check_share, check_trainable, distinct, not_empty};
use crate::restore::{Restore, assign};
use crate::rule::widened_copy;
use crate::{replaced, saved};
use wengert_core::{Result, dtype, named};
use wengert_io::StateDict;
use wengert_ops::Tensor;
use wengert_ops::gradients::no_grad;
use wengert_ops::raw::unshare;

const NAME: &str = "MovingAverage";
const FORMAT: saved::Format = saved::Format::first(NAME);

/// An exponential moving average of parameters. The average of a 16-bit parameter is kept in `f32`.
///
/// Create the average after calling the module's `to` or `set_tensor`: `update` and `scope` return an error if the
/// module's tensors have been replaced.
///
/// ```
/// # use wengert::prelude::*;
/// let x = Tensor::new(0.0).with_grad();
/// let mut average = optim::MovingAverage::new([&x], 0.75)?;
/// for value in [4.0, 8.0] {
///     no_grad(|| x.fill_(value))?; // An optimizer's step.
///     average.update()?;
/// }
/// assert_eq!(average.scope(|| x.item::<f64>())?, 5.0);
/// assert_eq!(x.item::<f64>()?, 8.0);
/// # Ok::<(), Error>(())
/// ```
#[doc(alias = "Ema", alias = "AveragedModel")]
#[derive(Debug)]
pub struct MovingAverage {
    parameters: Vec<Tensor>,
    averages: Vec<Tensor>,
    decay: f64,
    updates: usize,
}

impl MovingAverage {
    /// An average that each update sets to `decay * average + (1 - decay) * parameter`, with a `decay` such as `0.999`.
    ///
    /// Buffers may be listed with the parameters. Integer and `bool` buffers, such as counters, are skipped.
    pub fn new(parameters: impl IntoIterator<Item: AsRef<Tensor>>, decay: f64) -> Result<Self> {
        named(NAME, || {
            check_share("decay", decay)?;
            let floats = distinct(parameters).into_iter().filter(|(_, tensor)| dtype::is_inexact(tensor.dtype()));
            let checked = floats.map(|(position, tensor)| check_trainable(position, &tensor).map(|()| tensor));
            let parameters = not_empty(checked.collect::<Result<_>>()?)?;
            Ok(Self { averages: copies(&parameters)?, parameters, decay, updates: 0 })
        })
    }

    /// Moves the average toward the current parameters; call it after each step. The first update copies the
    /// parameters.
    pub fn update(&mut self) -> Result<()> {
        named(NAME, || no_grad(|| self.move_averages()))?;
        self.updates += 1;
        Ok(())
    }

    /// Allocates everything first, so that a failure leaves the averages unchanged.
    fn move_averages(&mut self) -> Result<()> {
        replaced::check_average(&self.parameters, |successor| successor.was_written)?;
        let (share, mut new) = (1.0 - self.decay, Vec::new());
        for (average, parameter) in self.averages.iter().zip(&self.parameters) {
            new.push(match self.updates {
                0 => Some(widened_copy(parameter)?),
                _ if parameter.requires_grad() => unshare([average]).map(|()| None)?,
                // A buffer may be a mask with infinities, where `lerp` would give NaN, so equal elements are kept as
                // they are.
                _ => Some(average.eq(parameter)?.where_cond(average, average.copy()?.lerp_(parameter, share)?)?),
            });
        }
        for ((average, parameter), new) in self.averages.iter_mut().zip(&self.parameters).zip(new) {
            *average = new.map_or_else(|| average.lerp_(parameter, share), Ok)?;
        }
        Ok(())
    }

    /// Runs `body` with the averaged values swapped into the parameters, to evaluate the model or take its state dict.
    /// The parameters are restored afterwards, bit for bit, even after an error or a panic.
    pub fn scope<T>(&self, body: impl FnOnce() -> Result<T>) -> Result<T> {
        named(NAME, || replaced::check_average(&self.parameters, |_| true))?;
        // Writes through these handles do not count as training the parameters.
        let parameters: Vec<_> = self.parameters.iter().map(Tensor::detach).collect();
        let restore = Restore::new(&parameters);
        assign(&parameters, &self.averages)?;
        let result = body();
        restore.now().and(result)
    }

    /// A snapshot of the average and of the number of updates, with a format version.
    pub fn state_dict(&self) -> StateDict {
        saved::snapshot(self.entries(&self.averages))
    }

    /// Resumes from a [`state_dict`](Self::state_dict), which is checked as an
    /// [optimizer's](crate::Optimizer::load_state_dict) is.
    pub fn load_state_dict(&mut self, state: &StateDict) -> Result<()> {
        named(NAME, || {
            let (averages, updates) = (copies(&self.parameters)?, saved::count(state, "updates")?);
            saved::read(FORMAT, state, &self.entries(&averages))?;
            (self.averages, self.updates) = (averages, updates.unwrap_or_default());
            Ok(())
        })
    }

    fn entries(&self, averages: &[Tensor]) -> StateDict {
        let mut state = saved::begin(FORMAT);
        state.insert("updates", saved::count_tensor(self.updates));
        state.extend(averages.iter().enumerate().map(|(index, average)| (format!("average.{index}"), average.clone())));
        state
    }
}

fn copies(parameters: &[Tensor]) -> Result<Vec<Tensor>> {
    parameters.iter().map(widened_copy).collect()
}
