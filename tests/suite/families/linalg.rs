//! Refusals and edge behaviour of products, decompositions and Fourier transforms.
