//! Graphs: tracing, and ONNX both ways. Each row of the op table and each random program is also checked as a graph.

mod batches;
mod export;
mod import;
mod model;
mod modes;
mod operators;
mod roles;
mod static_programs;
mod tracing;
