//! Modules, layers and optimizers.

mod layers;
mod linear;
mod modules;
mod optimizers;
