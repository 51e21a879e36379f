//! Refusals and edge behaviour of creation, views and indexing.
