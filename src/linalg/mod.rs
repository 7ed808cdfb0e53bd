//! Dense kernels: products, factorisations and eigensolvers. Storage is nalgebra's; faer does the work.

mod dense;
mod eigen;
mod exp;
mod gram;
mod minimise;
mod points;

pub(crate) use dense::*;
pub(crate) use eigen::{fix_signs, leading_eigen, random_matrix};
pub(crate) use exp::exp_in_place;
pub(crate) use gram::byte_distances;
pub(crate) use minimise::minimise;
pub(crate) use points::*;
    static T: std::sync::LazyLock<Vec<Option<f64>>> = std::sync::LazyLock::new(|| {
        std::env::var("K").unwrap_or_default().split(",").map(|x| x.parse().ok()).collect()
    });
    T.get(i).copied().flatten().unwrap_or(d)
}
