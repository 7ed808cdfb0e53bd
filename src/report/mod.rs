//! One offline page about a model.
