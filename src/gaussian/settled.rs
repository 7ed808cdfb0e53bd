//! The steady state of a filter. Under a linear model the covariances do not depend on the frames and
//! soon stop changing, so whatever is worked out from them alone can be kept.

use nalgebra::DMatrix;

use super::factor::squared_row_lengths;
use crate::linalg::columns;

/// A matrix has settled once no entry moves by more than this share of the length of its row.
const TOLERANCE: f64 = 1e-12;

/// The last result of some work, and the `N` matrices on which it depends.
#[derive(Clone, Debug)]
pub(crate) struct Settled<T, const N: usize>(Option<([DMatrix<f64>; N], T)>);

impl<T, const N: usize> Default for Settled<T, N> {
    fn default() -> Self {
        Self(None)
    }
}

fn is_unmoved(old: &DMatrix<f64>, new: &DMatrix<f64>) -> bool {
    // Once a result is reused, most matrices that follow from it repeat exactly.
    if old.shape() == new.shape()
        && bytemuck::cast_slice::<f64, u8>(old.as_slice()) == bytemuck::cast_slice::<f64, u8>(new.as_slice())
    {
        return true;
    }
    let lengths = squared_row_lengths(old);
    let is_near = |(old, new): (&[f64], &[f64])| {
        let entries = old.iter().zip(new).zip(&lengths);
        entries
            .fold(true, |all, ((old, new), length)| all & ((old - new).powi(2) <= TOLERANCE.powi(2) * length))
    };
    old.shape() == new.shape() && columns(old).zip(columns(new)).all(is_near)
}

impl<T, const N: usize> Settled<T, N> {
    /// The result of `work`, which is done again only if one of `inputs` has moved.
    pub fn try_get<E>(
        &mut self,
        inputs: [&DMatrix<f64>; N],
        work: impl FnOnce() -> Result<T, E>,
    ) -> Result<&T, E> {
        self.0.take_if(|(old, _)| !old.iter().zip(inputs).all(|(old, new)| is_unmoved(old, new)));
        Ok(match &mut self.0 {
            Some((_, known)) => known,
            empty => &empty.insert((inputs.map(DMatrix::clone), work()?)).1,
        })
    }

    /// The same, for work that cannot fail.
    pub fn get(&mut self, inputs: [&DMatrix<f64>; N], work: impl FnOnce() -> T) -> &T {
        let Ok(known) = self.try_get(inputs, || Ok::<_, std::convert::Infallible>(work()));
        known
    }
}

#[cfg(test)]
mod tests {
    use nalgebra::dmatrix;

    use super::*;

    #[test]
    fn slow_drift_adds_up_and_a_small_row_has_its_own_scale() {
        let mut settled = Settled::default();
        let mut first_seen =
            |step: u32, large: f64, small: f64| *settled.get([&dmatrix![large, 0.0; 0.0, small]], || step);
        let steps: Vec<u32> =
            (0..5).map(|step| first_seen(step, 1.0 + 4e-13 * f64::from(step), 1e-9)).collect();
        assert_eq!(steps, [0, 0, 0, 3, 3]);
        assert_eq!(first_seen(5, 1.0 + 16e-13, 1e-9 + 1e-15), 5);
        assert_eq!(first_seen(6, f64::NAN, 1e-9 + 1e-15), 6);
    }
}
