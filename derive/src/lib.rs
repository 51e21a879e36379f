//! The derive macro for Wengert's modules.
