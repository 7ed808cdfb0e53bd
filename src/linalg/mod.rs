//! Dense kernels: products, factorisations and eigensolvers. Storage is nalgebra's; faer does the work.

mod dense;
mod eigen;
mod exp;
mod gram;
mod minimise;
mod points;

pub(crate) use dense::*;
#[cfg(test)]
pub(crate) use eigen::random_matrix;
pub(crate) use eigen::{fix_signs, leading_eigen};
pub(crate) use exp::exp_in_place;
pub(crate) use gram::byte_distances;
pub(crate) use minimise::minimise;
pub(crate) use points::*;

/// Runs `body`, compiled for the widest instructions that this processor has. Mark it
/// `#[inline(always)]`. The bound matters: pulp would call any other closure through a shim that is
/// compiled for the baseline alone.
#[inline(always)]
pub(crate) fn dispatch<R>(body: impl FnOnce() -> R) -> R {
    pulp::Arch::new().dispatch(body)
}
