//! What a row of the op table cannot say about an op: its refusals, its edge cases, its statistics, and its exact
//! behaviour where frameworks differ.

mod baddbmm;
mod diagonals;
mod domains;
mod elementwise;
mod embedding;
mod large;
mod linalg;
mod neural;
mod reduce;
mod remainder;
mod shape;
mod spatial;
mod special;
mod statistics;
