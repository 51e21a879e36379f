//! The tape, and all that users do with gradients.

mod backward;
mod captures;
mod checkpoint;
mod corners;
mod debugging;
mod functional;
mod functions;
mod gradcheck;
mod hooks;
mod loops;
mod memory;
mod parallel;
mod scale;
mod threads;
mod writes;
