//! A grid of overlapping tiles, each a small model.
