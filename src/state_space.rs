//! The two halves of a state-space model.
