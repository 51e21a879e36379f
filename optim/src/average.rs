//! A moving average of weights.

use crate::checks::{check_share, check_trainable, distinct, not_empty};
use crate::restore::{Restore, assign};
use crate::rule::widened_copy;
use crate::saved;
use wengert_core::{Result, dtype, named};
use wengert_io::StateDict;
use wengert_ops::Tensor;
use wengert_ops::autograd::no_grad;

const NAME: &str = "MovingAverage";

/// An exponential moving average of parameters. That of a 16-bit parameter is kept in `f32`.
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
    /// An average of which each update keeps the share `decay`, such as `0.999`.
    ///
    /// Buffers may be listed with the parameters. Those of integers or `bool`, such as counters, are passed over.
    pub fn new(parameters: impl IntoIterator<Item: AsRef<Tensor>>, decay: f64) -> Result<Self> {
        named(NAME, || {
            check_share("decay", decay)?;
            let floats = distinct(parameters).into_iter().filter(|(_, tensor)| dtype::is_inexact(tensor.dtype()));
            let checked = floats.map(|(position, tensor)| check_trainable(position, &tensor).map(|()| tensor));
            let parameters = not_empty(checked.collect::<Result<_>>()?)?;
            Ok(Self { averages: copies(&parameters)?, parameters, decay, updates: 0 })
        })
    }

    /// Moves the average toward the present parameters; call it after each step. The first update copies them.
    pub fn update(&mut self) -> Result<()> {
        let update = |(average, parameter): (&Tensor, &Tensor)| match self.updates {
            0 => average.copy_(parameter).map(drop),
            _ if parameter.requires_grad() => average.lerp_(parameter, 1.0 - self.decay).map(drop),
            // A buffer may be a mask, between whose infinities there is only NaN.
            _ => {
                let moved = average.copy()?.lerp_(parameter, 1.0 - self.decay)?;
                average.copy_(&average.eq(parameter)?.where_cond(average, moved)?).map(drop)
            }
        };
        named(NAME, || no_grad(|| self.averages.iter().zip(&self.parameters).try_for_each(update)))?;
        self.updates += 1;
        Ok(())
    }

    /// Runs `body` with the average in the parameters, to evaluate the model or to take its state. The parameters get
    /// their own values back afterwards, bit for bit, also after an error or a panic.
    pub fn scope<T>(&self, body: impl FnOnce() -> Result<T>) -> Result<T> {
        let restore = Restore::new(&self.parameters);
        assign(&self.parameters, &self.averages)?;
        let result = body();
        restore.now().and(result)
    }

    /// A snapshot of the average and of the number of updates, with a format version.
    pub fn state_dict(&self) -> StateDict {
        saved::snapshot(self.entries(&self.averages))
    }

    /// Goes on from a [`state_dict`](Self::state_dict), which is checked as an
    /// [optimizer's](crate::Optimizer::load_state_dict) is.
    pub fn load_state_dict(&mut self, state: &StateDict) -> Result<()> {
        named(NAME, || {
            let (averages, updates) = (copies(&self.parameters)?, saved::count(state, "updates")?);
            saved::read(NAME, state, &self.entries(&averages))?;
            (self.averages, self.updates) = (averages, updates.unwrap_or_default());
            Ok(())
        })
    }

    fn entries(&self, averages: &[Tensor]) -> StateDict {
        let mut state = saved::begin(NAME);
        state.insert("updates", saved::count_tensor(self.updates));
        state.extend(averages.iter().enumerate().map(|(index, average)| (format!("average.{index}"), average.clone())));
        state
    }
}

fn copies(parameters: &[Tensor]) -> Result<Vec<Tensor>> {
    parameters.iter().map(widened_copy).collect()
}
