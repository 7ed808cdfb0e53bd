//! Fractional steps along a path, by cubic interpolation.

use std::collections::VecDeque;

/// The path at `speed` steps apart, from `speed` steps after its first item. `mix` makes a weighted sum.
pub(crate) fn retimed<T: Clone>(
    mut path: impl Iterator<Item = T>,
    speed: f64,
    mix: impl Fn(&[(&T, f64)]) -> T,
) -> impl Iterator<Item = T> {
    // Items `whole − 1` to `whole + 2`. The first stands in for the one before it.
    let mut near: VecDeque<T> = path.next().into_iter().flat_map(|first| [first.clone(), first]).collect();
    let mut whole: u64 = 0;
    (1u64..).map_while(move |index| {
        let position = index as f64 * speed;
        while whole < position as u64 || near.len() < 4 {
            if near.len() == 4 {
                near.pop_front();
                whole += 1;
            }
            near.push_back(path.next()?);
        }
        let t = position.fract();
        // Catmull-Rom weights keep more detail than a straight mix of two.
        let weights = [
            -t * (1.0 - t).powi(2),
            2.0 + t * t * (3.0 * t - 5.0),
            t * (1.0 + t * (4.0 - 3.0 * t)),
            t * t * (t - 1.0),
        ];
        Some(if t == 0.0 {
            near[1].clone()
        } else {
            mix(&[0, 1, 2, 3].map(|i| (&near[i], weights[i] / 2.0)))
        })
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_parabola_is_followed_exactly() {
        let mix = |parts: &[(&f64, f64)]| parts.iter().map(|(value, weight)| *value * weight).sum::<f64>();
        for speed in [0.3, 1.0, 2.7] {
            let path = super::retimed((0..).map(|t| f64::from(t * t)), speed, mix);
            for (value, index) in path.zip(1..30).skip(4) {
                assert!((value - (f64::from(index) * speed).powi(2)).abs() < 1e-9);
            }
        }
    }
}
