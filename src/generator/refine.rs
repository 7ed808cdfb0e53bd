//! Moves ĝ's weights so that f of the blended frame comes closer to the latent that was asked for.
//!
//! For weights a that sum to one, ‖Σaⱼyⱼ − yᵢ‖² = Σⱼaⱼ‖yⱼ − yᵢ‖² − ½Σⱼₖaⱼaₖ‖yⱼ − yₖ‖². So f of a
//! blend follows from distances between training frames, with no pass over pixels.

use nalgebra::{DMatrix, DVector};

use super::Blend;
use crate::inverse::Expansion;
use crate::inverse::kernel::frame_distances;
use crate::linalg::minimise;
use crate::sequence::Values;

/// The pull of the first weights. Without it, the refinement trades a large change in the frame for
/// a small one in f.
const STIFFNESS: f64 = 1.0;

/// f, with its centres at the training frames, and the squared distances between those frames.
#[derive(Debug)]
pub(crate) struct Refiner {
    map: Expansion,
    distances: DMatrix<f64>,
}

impl Refiner {
    pub fn new(map: Expansion, frames: &[Values]) -> Self {
        let mut distances = frame_distances(frames, None);
        distances.fill_upper_triangle_with_lower_triangle();
        Self { map, distances }
    }

    /// Minimises ½‖f(blend) − target‖² + ½μ‖a − a₀‖² over weights a that sum to one. `latents` are
    /// those of the training frames.
    pub fn refine(&self, blend: &mut Blend, target: &DVector<f64>, latents: &DMatrix<f64>) {
        let members: Vec<usize> = blend.iter().map(|&(frame, _)| frame).collect();
        let first = DVector::from_iterator(blend.len(), blend.iter().map(|&(_, weight)| weight));
        let to_all = self.distances.select_columns(&members);
        let among = to_all.select_rows(&members);
        let spread =
            members.iter().map(|&frame| (latents.column(frame) - target).norm_squared()).sum::<f64>()
                / members.len() as f64;
        let balanced = |change: DVector<f64>| change.add_scalar(-change.mean());
        let best = minimise(vec![0.0; members.len()], 8, |change| {
            let change = balanced(DVector::from_column_slice(change));
            let weights = &first + &change;
            let inner = &among * &weights;
            let (misfit, slopes) =
                self.map.misfit((&to_all * &weights).add_scalar(-0.5 * weights.dot(&inner)), target);
            let gradient = (to_all.tr_mul(&slopes) - inner * slopes.sum()) / spread + &change * STIFFNESS;
            (misfit / spread + 0.5 * STIFFNESS * change.norm_squared(), balanced(gradient).data.into())
        });
        blend
            .iter_mut()
            .zip(balanced(best.into()).iter())
            .for_each(|((_, weight), change)| *weight += change);
    }
}
