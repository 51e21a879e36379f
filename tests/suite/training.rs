//! Modules, layers and optimizers.

mod linear;
mod modules;
mod optimizers;
