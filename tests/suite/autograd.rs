//! The tape, and all that users do with gradients.

mod backward;
mod checkpoint;
mod corners;
mod debugging;
mod functional;
mod functions;
mod gradcheck;
mod hooks;
mod memory;
mod scale;
mod threads;
mod writes;
