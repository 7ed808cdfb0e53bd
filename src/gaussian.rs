//! Gaussians, as a mean and a lower Cholesky factor.
