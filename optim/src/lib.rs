//! Optimizers, learning rate schedules, gradient clipping, loss scaling and weight averaging.
//!
//! | For | See |
//! |---|---|
//! | Common optimizers | [`Sgd`], [`Adam`], [`AdamW`], [`RmsProp`], [`Adagrad`], [`Lbfgs`]; all are an [`Optimizer`] |
//! | More optimizers | [`NAdam`], [`RAdam`], [`Adadelta`], [`Adafactor`], [`Muon`], [`SparseAdam`] |
//! | Parameter groups | [`Stepper::add_group`] |
//! | An optimizer of your own | [`Rule`] |
//! | Clipping | [`clip_grad_norm_`], [`clip_grad_value_`] |
//! | Learning rates | [`Warmup`], [`Linear`], [`Cosine`], [`CosineRestarts`], [`StepDecay`], [`MultiStep`], [`Polynomial`] and [`OneCycle`], each a [`Schedule`]; [`Plateau`] |
//! | Training in `f16` | [`GradScaler`] |
//! | Averaging weights | [`MovingAverage`] |
//!
//! Parameters are passed as any list of tensors, and duplicates are ignored. Creating an optimizer returns an error if
//! the list is empty, or if a parameter has an integer dtype, is not a leaf, or overlaps itself or another parameter in
//! memory.

mod adadelta;
mod adafactor;
mod adagrad;
mod adam;
mod average;
mod checks;
mod clip;
mod flat;
mod lbfgs;
mod master;
mod muon;
mod nadam;
mod optimizer;
mod radam;
mod replaced;
mod restore;
mod rmsprop;
mod rule;
mod saved;
mod scaler;
mod schedule;
mod sgd;
mod sparse_adam;
mod stepper;

pub use adadelta::{Adadelta, AdadeltaOptions};
pub use adafactor::{Adafactor, AdafactorOptions};
pub use adagrad::{Adagrad, AdagradOptions};
pub use adam::{Adam, AdamOptions, AdamW, AdamWOptions};
pub use average::MovingAverage;
pub use clip::{ClipOptions, clip_grad_norm_, clip_grad_norm_with_, clip_grad_value_};
pub use lbfgs::{Lbfgs, LbfgsOptions, LineSearch};
pub use muon::{AdjustLr, Muon, MuonOptions};
pub use nadam::{NAdam, NAdamOptions};
pub use optimizer::Optimizer;
pub use radam::{RAdam, RAdamOptions};
pub use rmsprop::{RmsProp, RmsPropOptions};
pub use rule::{Rule, Update};
pub use scaler::{GradScaler, GradScalerOptions};
pub use schedule::cosine::{Cosine, CosineRestarts};
pub use schedule::decay::{MultiStep, Polynomial, StepDecay};
pub use schedule::one_cycle::{Anneal, OneCycle, OneCycleOptions};
pub use schedule::plateau::{Plateau, PlateauOptions};
pub use schedule::{Linear, Schedule, Warmup};
pub use sgd::{Sgd, SgdOptions};
pub use sparse_adam::{SparseAdam, SparseAdamOptions};
pub use stepper::Stepper;
