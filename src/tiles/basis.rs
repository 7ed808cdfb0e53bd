//! A tile's inverse map f and generator ĝ: an orthonormal basis, so that each is the other's transpose.
//!
//! The basis is the cosines, of which the strongest are rotated onto the tile's principal components.

use std::f64::consts::PI;

use faer::{Mat, MatMut, MatRef, Side};
use nalgebra::DMatrix;

use super::lanes::{
    LANES, Lanes, Series, ZERO, combine, lagged_products, matrix, matrix_mut, multiply, transform,
};
use crate::linalg::columns;

/// The most cosines that are rotated. The rest hold too little to repay the eigenproblem.
pub(super) const ROTATED: usize = 24;
/// A rotated cosine needs this much power, in noise variances summed over the frames, and this many frames.
const LEAST_POWER: f32 = 12.0;
const FRAMES_EACH: usize = 4;

/// The orthonormal discrete cosine basis of a block of at most 64 values.
#[derive(Clone, Debug)]
pub(super) struct Cosines {
    /// The basis vectors.
    pub vectors: Vec<Lanes>,
    /// The transpose.
    by_pixel: Vec<Lanes>,
    /// The frequency of each vector, summed over the axes, on each of which it runs from 0 towards 1.
    pub frequencies: Vec<f64>,
}

impl Cosines {
    /// For a block with these sides, slowest axis first.
    pub fn new(sides: &[usize]) -> Self {
        let live: usize = sides.iter().product();
        let axes = |mut index: usize| {
            sides.iter().rev().map(move |&side| {
                let digit = index % side;
                index /= side;
                (digit, side)
            })
        };
        let wave = |side: usize, k: usize, x: usize| {
            (if k == 0 { 1.0 } else { 2.0 } / side as f64).sqrt()
                * (PI * k as f64 * (x as f64 + 0.5) / side as f64).cos()
        };
        let times = |basis: DMatrix<f64>, &side: &usize| {
            basis.kronecker(&DMatrix::from_fn(side, side, |x, k| wave(side, k, x)))
        };
        let mut vectors = vec![ZERO; LANES];
        for (vector, column) in
            vectors.iter_mut().zip(columns(&sides.iter().fold(DMatrix::identity(1, 1), times)))
        {
            vector.iter_mut().zip(column).for_each(|(slot, &value)| *slot = value as f32);
        }
        Self {
            by_pixel: (0..LANES).map(|pixel| std::array::from_fn(|k| vectors[k][pixel])).collect(),
            frequencies: (0..live).map(|k| axes(k).map(|(k, side)| k as f64 / side as f64).sum()).collect(),
            vectors,
        }
    }

    /// The number of lanes in use.
    pub fn live(&self) -> usize {
        self.frequencies.len()
    }

    /// The coefficients of one block.
    #[inline(always)]
    pub fn project(&self, pixels: &Lanes) -> Lanes {
        combine(&self.by_pixel, pixels)
    }

    /// The block with these coefficients.
    #[inline(always)]
    pub fn render(&self, coefficients: &Lanes) -> Lanes {
        combine(&self.vectors, coefficients)
    }

    /// The coefficients of each of `series`.
    pub fn project_all(&self, out: &mut Series, series: &[Lanes]) {
        transform(out, matrix(&self.by_pixel), series);
    }
}

/// How one tile's basis is made from the cosines.
#[derive(Clone, Debug)]
pub(super) struct Basis {
    /// The cosines, strongest first.
    pub order: [u8; LANES],
    /// An orthogonal matrix, column by column, whose columns mix the first cosines.
    pub rotation: Vec<f32>,
}

impl Basis {
    /// The principal components of a centred series of cosine coefficients, which is replaced by its
    /// latents. It was estimated from frames with this variance of `noise`.
    pub fn learn(series: &mut [Lanes], live: usize, noise: f32, scratch: &mut Series) -> Self {
        let power = lagged_products(series, 0);
        let mut order: [u8; LANES] = std::array::from_fn(|k| k as u8);
        order[..live].sort_by(|&a, &b| power[usize::from(b)].total_cmp(&power[usize::from(a)]));
        scratch.resize(series.len());
        for (sorted, values) in scratch.iter_mut().zip(&*series) {
            sorted.iter_mut().zip(order).for_each(|(slot, k)| *slot = values[usize::from(k) % LANES]);
        }
        series.copy_from_slice(scratch);

        let size = ROTATED.min(live);
        let mut rotation: Vec<f32> = (0..size * size).map(|i| f32::from(i % size == i / size)).collect();
        // Among cosines that hold little but noise, the principal components would be those of the noise.
        let least = noise * LEAST_POWER;
        let clear =
            power.iter().filter(|&&power| power > least).count().min(size).min(series.len() / FRAMES_EACH);
        if clear > 1 {
            let (strongest, mut moments) = (matrix(scratch).subrows(0, clear), Mat::zeros(clear, clear));
            multiply(moments.as_mut(), strongest, strongest.transpose());
            let moments = &moments * faer::Scale(1.0 / moments[(0, 0)]);
            // If this fails, the cosines themselves are a sound basis.
            if let Ok(eigen) = moments.self_adjoint_eigen(Side::Lower) {
                let mut turn = MatMut::from_column_major_slice_mut(&mut rotation, size, size)
                    .submatrix_mut(0, 0, clear, clear);
                turn.copy_from(eigen.U().reverse_cols());
                multiply(matrix_mut(series).subrows_mut(0, clear), turn.as_ref().transpose(), strongest);
            }
        }
        Self { order, rotation }
    }

    fn turn(&self) -> MatRef<'_, f32> {
        let size = self.rotation.len().isqrt();
        MatRef::from_column_major_slice(&self.rotation, size, size)
    }

    /// The basis vectors.
    pub fn vectors(&self, cosines: &Cosines) -> Vec<Lanes> {
        let sorted: Vec<Lanes> = self.order.iter().map(|&k| cosines.vectors[usize::from(k)]).collect();
        let (mut vectors, size) = (sorted.clone(), self.turn().ncols());
        multiply(matrix_mut(&mut vectors[..size]), matrix(&sorted[..size]), self.turn());
        vectors
    }

    /// f: the latents of one centred tile.
    #[inline(always)]
    pub fn project(&self, cosines: &Cosines, pixels: &Lanes) -> Lanes {
        let coefficients = cosines.project(pixels);
        let sorted = self.order.map(|k| coefficients[usize::from(k) % LANES]);
        self.rotate(self.turn().transpose(), &sorted)
    }

    /// ĝ: the centred tile with these latents.
    #[inline(always)]
    pub fn render(&self, cosines: &Cosines, latents: &Lanes) -> Lanes {
        let mut coefficients = ZERO;
        for (&k, value) in self.order.iter().zip(self.rotate(self.turn(), latents)) {
            coefficients[usize::from(k) % LANES] = value;
        }
        cosines.render(&coefficients)
    }

    fn rotate(&self, turn: MatRef<f32>, values: &Lanes) -> Lanes {
        let (mut out, size) = ([*values], turn.ncols());
        multiply(
            matrix_mut(&mut out).subrows_mut(0, size),
            turn,
            matrix(std::slice::from_ref(values)).subrows(0, size),
        );
        out[0]
    }

    /// Whether it is an orthonormal basis of the first `live` lanes.
    pub fn is_valid(&self, live: usize) -> bool {
        let seen = self.order.iter().enumerate().fold(0u64, |seen, (place, &k)| {
            let fits = usize::from(k) < LANES && (usize::from(k) < live) == (place < live);
            if fits { seen | 1 << k } else { seen }
        });
        let size = self.turn().ncols();
        let mut product = Mat::zeros(size, size);
        multiply(product.as_mut(), self.turn().transpose(), self.turn());
        seen == u64::MAX
            && (0..size).all(|i| (0..size).all(|j| (product[(i, j)] - f32::from(i == j)).abs() < 1e-3))
    }
}
