//! Wengert's modules and layers.
