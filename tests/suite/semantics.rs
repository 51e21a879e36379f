//! The exact behaviour of the ops on which frameworks differ.

mod baddbmm;
mod diagonals;
mod elementwise;
mod embedding;
mod remainder;
