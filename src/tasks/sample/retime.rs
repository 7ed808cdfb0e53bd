//! Fractional steps along a path.

use std::collections::VecDeque;

/// A moment this near to an item, in steps, is that item.
const WHOLE: f64 = 1e-6;

/// A place on a path, `share` of the way from the second to the third of four items in a row.
pub(super) struct Moment<T> {
    near: [T; 4],
    pub share: f64,
}

impl<T> Moment<T> {
    /// The item that it is, or the two that it lies between.
    pub fn ends(&self) -> &[T] {
        &self.near[1..if self.share == 0.0 { 2 } else { 3 }]
    }

    /// The items with their Catmull-Rom weights, which keep more detail than a straight mix of two.
    pub fn weighted(&self) -> impl Iterator<Item = (&T, f64)> {
        let t = self.share;
        let weights = [
            -t * (1.0 - t).powi(2),
            2.0 + t * t * (3.0 * t - 5.0),
            t * (1.0 + t * (4.0 - 3.0 * t)),
            t * t * (t - 1.0),
        ];
        self.near.iter().zip(weights.map(|weight| weight / 2.0)).filter(|(_, weight)| *weight != 0.0)
    }
}

/// The path at `speed` steps apart, from `speed` steps after its first item.
pub(super) fn retimed<T: Clone>(
    mut path: impl Iterator<Item = T>,
    speed: f64,
) -> impl Iterator<Item = Moment<T>> {
    // Items `whole − 1` to `whole + 2`. The first stands in for the one before it.
    let mut near: VecDeque<T> = path.next().into_iter().flat_map(|first| [first.clone(), first]).collect();
    let mut whole: u64 = 0;
    (1u64..).map_while(move |index| {
        let position = index as f64 * speed;
        let position = if (position - position.round()).abs() < WHOLE { position.round() } else { position };
        while whole < position as u64 || near.len() < 4 {
            if near.len() == 4 {
                near.pop_front();
                whole += 1;
            }
            near.push_back(path.next()?);
        }
        Some(Moment { near: std::array::from_fn(|i| near[i].clone()), share: position.fract() })
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_parabola_is_followed_exactly() {
        for speed in [0.3, 1.0, 2.7] {
            let path = super::retimed((0..).map(|t| f64::from(t * t)), speed);
            for (moment, index) in path.zip(1..30).skip(4) {
                let value: f64 = moment.weighted().map(|(value, weight)| value * weight).sum();
                assert!((value - (f64::from(index) * speed).powi(2)).abs() < 1e-9);
            }
        }
    }
}
