//! The errors of a picture, patch by patch. A layout is a height, a width and channels.

use nalgebra::{Matrix4, Vector4};

use crate::linalg::vectorised;

/// Errors are pooled over squares of about this share of a picture's side.
const PATCH: f64 = 1.0 / 12.0;

/// Each line of a picture but the first, less its ends: where it starts, its values, and the
/// values to their left, upper left, top and upper right.
fn lines(
    values: &[f32],
    [_, width, channels]: [usize; 3],
) -> impl Iterator<Item = (usize, &[f32], [&[f32]; 4])> {
    let row = width * channels;
    let run = move |start: usize| &values[start..start + row - 2 * channels];
    let starts = (row + channels..values.len()).step_by(row).filter(move |_| width > 2);
    starts.map(move |start| {
        (start, run(start), [channels, row + channels, row, row - channels].map(|back| run(start - back)))
    })
}

/// The weights that best predict each error of these pictures from those four neighbours.
pub(super) fn fit_blur<'a>(pictures: impl Iterator<Item = &'a [f32]>, layout: [usize; 3]) -> [f32; 4] {
    let mut moment = Matrix4::identity() * 1e-9;
    let mut cross = Vector4::zeros();
    for (_, errors, near) in pictures.flat_map(|errors| lines(errors, layout)) {
        for (i, &error) in errors.iter().enumerate() {
            let near = Vector4::from(near.map(|line| f64::from(line[i])));
            moment += near * near.transpose();
            cross += near * f64::from(error);
        }
    }
    moment.cholesky().map_or(Vector4::zeros(), |factor| factor.solve(&cross)).cast::<f32>().into()
}

/// The square of what the weights `blur` do not predict of each error, or zero at the top and sides.
pub(super) fn sharp_squares(errors: &[f32], blur: [f32; 4], layout: [usize; 3]) -> Vec<f32> {
    let mut squares = vec![0.0; errors.len()];
    for (start, errors, [a, b, c, d]) in lines(errors, layout) {
        vectorised!(for (i, slot) in squares[start..start + errors.len()].iter_mut().enumerate() {
            *slot = (errors[i] - (blur[0] * a[i] + blur[1] * b[i] + blur[2] * c[i] + blur[3] * d[i])).powi(2);
        });
    }
    squares
}

/// The mean of `values` over the square about each pixel, and over its channels.
pub(super) fn pooled(values: &[f32], [height, width, channels]: [usize; 3]) -> Vec<f32> {
    let reach = (0.5 * PATCH * ((height * width) as f64).sqrt()) as usize;
    let span = |at: usize, len: usize| at.saturating_sub(reach)..len.min(at + reach + 1);
    // The sums down each column over the `rows` of the present squares, and the running sums of those.
    let mut down = vec![0f64; width * channels];
    let mut rows = 0..0;
    let mut along = vec![0f64; width + 1];
    let shares: Vec<f64> = (0..width).map(|x| 1.0 / (span(x, width).len() * channels) as f64).collect();
    let mut means = Vec::with_capacity(height * width);
    for y in 0..height {
        let last = std::mem::replace(&mut rows, span(y, height));
        for (row, sign) in
            (last.end..rows.end).map(|row| (row, 1.0)).chain((last.start..rows.start).map(|row| (row, -1.0)))
        {
            let pairs = down.iter_mut().zip(&values[row * width * channels..]);
            vectorised!(pairs.for_each(|(sum, &value)| *sum += sign * f64::from(value)));
        }
        let mut total = 0.0;
        for (slot, pixel) in along[1..].iter_mut().zip(down.chunks_exact(channels)) {
            total += pixel.iter().sum::<f64>();
            *slot = total;
        }
        let each = 1.0 / rows.len() as f64;
        let mean = |(x, share): (usize, &f64)| {
            (along[span(x, width).end] - along[span(x, width).start]).max(0.0) * share * each
        };
        means.extend(shares.iter().enumerate().map(|place| mean(place) as f32));
    }
    means
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::linalg::random_matrix;

    #[test]
    fn pooling_equals_a_mean_over_each_square() {
        for (layout @ [height, width, channels], reach) in
            [([50, 61, 3], 2), ([1, 700, 1], 1), ([3, 2, 1], 0)]
        {
            let values: Vec<f32> = random_matrix(height * width * channels, 1, 1)
                .iter()
                .map(|value| value.abs() as f32)
                .collect();
            for (pixel, mean) in pooled(&values, layout).into_iter().enumerate() {
                let near = |at: usize| {
                    (at / width).abs_diff(pixel / width).max((at % width).abs_diff(pixel % width)) <= reach
                };
                let inside: Vec<f32> =
                    (0..values.len()).filter(|i| near(i / channels)).map(|i| values[i]).collect();
                assert!((mean - inside.iter().sum::<f32>() / inside.len() as f32).abs() < 1e-6);
            }
        }
    }
}
