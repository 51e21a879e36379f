//! Modules, layers and optimizers.

#[cfg(target_os = "linux")]
mod endurance;
mod half_precision;
mod layers;
mod linear;
mod mixed_precision;
mod modules;
mod optimizers;
mod refusals;
