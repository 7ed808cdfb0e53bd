//! Dense kernels: products, factorisations and eigensolvers. Storage is nalgebra's; faer does the work.

mod dense;

pub(crate) use dense::*;
