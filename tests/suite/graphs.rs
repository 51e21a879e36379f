//! Graphs: tracing, and ONNX both ways. Each row of the op table and each random program is also checked as a graph.

mod control_flow;
mod export;
mod gradients;
mod import;
mod model;
mod modes;
mod open_dims;
mod operators;
mod roles;
mod static_programs;
mod tracing;
