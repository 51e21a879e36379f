//! Modules, optimizers and whole training runs.
