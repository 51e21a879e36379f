//! Optimizers, which move parameters against their gradients, and what goes with them.
//!
//! | For | See |
//! |---|---|
//! | Stepping | [`Sgd`], [`Adam`], [`AdamW`], [`RmsProp`], [`Adagrad`], [`Lbfgs`]; all are an [`Optimizer`] |
//! | Stepping in other ways | [`NAdam`], [`RAdam`], [`Adadelta`], [`Adafactor`], [`Muon`], [`SparseAdam`] |
//! | Parameter groups | [`Stepper::add_group`] |
//! | An optimizer of your own | [`Rule`] |
//! | Clipping | [`clip_grad_norm_`], [`clip_grad_value_`] |
//! | Learning rates | [`Warmup`], [`Linear`], [`Cosine`], [`CosineRestarts`], [`StepDecay`], [`MultiStep`], [`Polynomial`] and [`OneCycle`], each a [`Schedule`]; [`Plateau`] |
//! | Training in `f16` | [`GradScaler`] |
//! | Averaging weights | [`MovingAverage`] |
//!
//! Each of these takes the parameters as any list of tensors, and ignores duplicates. An optimizer refuses an empty
//! list, and a tensor that is an integer, is the result of a recorded op, or has elements that share memory with each
//! other or with another parameter.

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
