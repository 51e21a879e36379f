//! Data sets, loaders and the readers of data files.

mod datasets;
mod idx;
mod images;
mod loader;
mod sequences;
mod tables;
mod transforms;
mod workers;
