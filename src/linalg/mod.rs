//! Dense kernels: products, factorisations and eigensolvers. Storage is nalgebra's; faer does the work.

mod dense;
mod eigen;
mod exp;
mod gram;
pub(crate) mod lanes;
mod minimise;
mod neighbours;
mod points;
mod recent;
mod sparse;
mod variances;

pub(crate) use dense::*;
#[cfg(test)]
pub(crate) use eigen::random_matrix;
pub(crate) use eigen::{fix_signs, leading_eigen};
pub(crate) use exp::exp_in_place;
pub(crate) use gram::byte_distances;
pub(crate) use minimise::minimise;
pub(crate) use neighbours::Neighbours;
pub(crate) use points::*;
pub(crate) use recent::Recent;
pub(crate) use sparse::Sparse;
pub(crate) use variances::{nonnegative_solution, rescaled};

/// Compiles `$body` for each instruction set, and runs the best that the processor has. What it calls
/// must be `#[inline(always)]` to share in that.
macro_rules! vectorised {
    ($body:expr) => {
        $crate::linalg::dispatch(
            #[inline(always)]
            || $body,
        )
    };
}
pub(crate) use vectorised;

/// The whole number nearest to a value from 0 to 2²³. Unlike a cast, this vectorises.
#[inline(always)]
pub(crate) fn rounded(value: f32) -> u32 {
    (value + 8_388_608.0).to_bits() & 0x7f_ffff
}

/// The bound matters: pulp would call any other closure through a shim that is compiled for the baseline alone.
#[inline(always)]
pub(crate) fn dispatch<R>(body: impl FnOnce() -> R) -> R {
    pulp::Arch::new().dispatch(body)
}
