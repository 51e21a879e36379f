//! The integration tests. They are one binary, since linking is slow. Each module says at its top what it covers, and
//! `CONTRIBUTING.md` says where a new test goes.

mod aliasing;
mod allocations;
mod arbitrary;
mod autograd;
mod bad_input;
mod closeness;
mod data;
mod determinism;
mod display;
mod distributions;
mod dtypes;
mod families;
mod files;
mod graphs;
mod heap;
mod layering;
mod metrics;
mod modes;
#[cfg(target_os = "linux")]
mod out_of_memory;
mod phrases;
mod programs;
mod properties;
mod support;
mod table;
mod tensors;
mod training;
mod transforms;
mod watch;
mod working_memory;
