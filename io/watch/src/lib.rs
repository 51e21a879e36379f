//! Ways to watch a run: a progress bar with the feature `progress`, and TensorBoard's logs with `tensorboard`.

#[cfg(feature = "tensorboard")]
mod events;
#[cfg(feature = "tensorboard")]
mod histogram;
#[cfg(feature = "tensorboard")]
mod image;
#[cfg(feature = "progress")]
mod progress;
#[cfg(feature = "tensorboard")]
mod summary;

#[cfg(feature = "progress")]
pub use progress::Progress;
#[cfg(feature = "tensorboard")]
pub use summary::SummaryWriter;
