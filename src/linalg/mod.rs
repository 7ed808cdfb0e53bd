//! Dense kernels: products, factorisations and eigensolvers. Storage is nalgebra's; faer does the work.

mod dense;
mod exp;

pub(crate) use dense::*;
pub(crate) use exp::exp_in_place;
