//! Nearest neighbours among fixed points, by a kd-tree.

use std::num::NonZero;

use kiddo::{ImmutableKdTree, SquaredEuclidean};
use nalgebra::DMatrix;

use crate::linalg::{columns, smallest, squared_distance};

/// A point that was found.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Neighbour {
    pub index: usize,
    pub squared_distance: f64,
}

type Search = dyn Fn(&[f64], NonZero<usize>) -> Vec<Neighbour> + Send + Sync;

/// An index over finite points.
pub(crate) struct Neighbours(Box<Search>);

/// kiddo's dimension is a constant, so points are padded with zeros to the next size that is built.
fn tree<const K: usize>(points: &DMatrix<f64>) -> Option<Box<Search>> {
    let padded =
        |point: &[f64]| -> [f64; K] { std::array::from_fn(|i| point.get(i).copied().unwrap_or(0.0)) };
    let entries: Vec<[f64; K]> = columns(points).map(padded).collect();
    let tree = ImmutableKdTree::<f64, K>::new_from_slice(&entries).ok()?;
    Some(Box::new(move |query, count| {
        let found = tree.query(&padded(query)).nearest_n::<SquaredEuclidean<f64>>(count).execute();
        found
            .iter()
            .map(|hit| Neighbour { index: hit.item as usize, squared_distance: hit.distance })
            .collect()
    }))
}

fn scan(points: DMatrix<f64>) -> Box<Search> {
    Box::new(move |query, count| {
        let all = columns(&points);
        let distances: Vec<f64> = all.map(|point| squared_distance(point, query)).collect();
        let found = smallest(&distances, count.get()).into_iter();
        found.map(|index| Neighbour { index, squared_distance: distances[index] }).collect()
    })
}

impl Neighbours {
    /// Indexes the columns of `points`.
    pub fn new(points: &DMatrix<f64>) -> Self {
        let tree = match points.nrows() {
            ..=2 => tree::<2>(points),
            3..=4 => tree::<4>(points),
            5..=8 => tree::<8>(points),
            // With more dimensions a tree prunes too little to beat a scan.
            _ => None,
        };
        Self(tree.unwrap_or_else(|| scan(points.clone())))
    }

    /// The `count` points nearest to `query`, nearest first, or all if there are fewer.
    pub fn nearest(&self, query: &[f64], count: usize) -> Vec<Neighbour> {
        NonZero::new(count).map_or_else(Vec::new, |count| (self.0)(query, count))
    }
}

impl std::fmt::Debug for Neighbours {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str("Neighbours")
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::linalg::random_matrix;

    #[test]
    fn agrees_with_brute_force_in_every_size_and_on_repeated_points() {
        for dim in [1, 2, 3, 7, 11] {
            let distinct = random_matrix(dim, 150, dim as u64);
            let points = DMatrix::from_fn(dim, 300, |i, j| distinct[(i, j.min(149))]);
            let index = Neighbours::new(&points);
            for query in random_matrix(dim, 20, 99).column_iter() {
                let mut exact: Vec<f64> =
                    points.column_iter().map(|point| (point - query).norm_squared()).collect();
                exact.sort_by(f64::total_cmp);
                for count in [9, 400] {
                    let found = index.nearest(query.as_slice(), count);
                    assert_eq!(found.len(), count.min(300));
                    for (hit, exact) in found.iter().zip(&exact) {
                        assert!((hit.squared_distance - exact).abs() < 1e-12);
                        assert!(((points.column(hit.index) - query).norm_squared() - exact).abs() < 1e-12);
                    }
                }
            }
        }
    }
}
