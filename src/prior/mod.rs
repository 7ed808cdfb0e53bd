//! Priors over the latent path.
