//! Refusals and edge behaviour of losses, norms and attention, and the statistics of random ops.
