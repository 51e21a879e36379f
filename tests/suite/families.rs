//! What a row of the op table cannot say about an op: its refusals, its edge behaviour and its statistics.

mod elementwise;
mod linalg;
mod neural;
mod reduce;
mod shape;
mod spatial;
