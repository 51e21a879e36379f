//! Wengert's optimizers.
