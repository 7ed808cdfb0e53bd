//! A tile's inverse map f and generator ĝ: an orthonormal basis, so that each is the other's transpose.
//!
//! The basis is the cosines, of which the strongest are rotated onto the tile's principal components.

use std::f64::consts::PI;

use faer::{Mat, MatMut, MatRef, Side};
use nalgebra::DMatrix;

use super::lanes::{
    LANES, Lanes, Series, ZERO, combine, lagged_products, matrix, matrix_mut, multiply, transform,
};
use crate::linalg::{columns, vectorised};

/// The most cosines that are rotated. The rest hold too little to repay the eigenproblem.
pub(super) const ROTATED: usize = 24;
/// A rotated cosine needs this much power, in noise variances summed over the frames.
const LEAST_POWER: f32 = 12.0;
/// And so many frames.
const FRAMES_EACH: usize = 2;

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
    pub fn project(&self, pixels: &Lanes) -> Lanes {
        vectorised!(combine(&self.by_pixel, pixels))
    }

    /// The block with these coefficients.
    pub fn render(&self, coefficients: &Lanes) -> Lanes {
        vectorised!(combine(&self.vectors, coefficients))
    }

    /// The coefficients of each of `series`.
    pub fn project_all(&self, out: &mut Series, series: &[Lanes]) {
        transform(out, matrix(&self.by_pixel), series);
    }
}

/// The first `live` lanes from the greatest power to the least, and then the rest. Counting beats a sort here.
fn ranked(power: &Lanes, live: usize) -> [u8; LANES] {
    vectorised!({
        // Positive numbers are in the order of their bits, and the last six are given up to break ties.
        let keys: [i32; LANES] = std::array::from_fn(|k| {
            if k < live { (power[k].to_bits() as i32 & 0x7FFF_FFC0) | (63 - k as i32) } else { -(k as i32) }
        });
        let mut ranks = [0u32; LANES];
        for key in keys {
            for k in 0..LANES {
                ranks[k] += u32::from(key > keys[k]);
            }
        }
        let mut order = [0; LANES];
        (0..LANES).for_each(|k| order[ranks[k] as usize % LANES] = k as u8);
        order
    })
}

/// How one tile's basis is made from the cosines.
#[derive(Clone, Debug)]
pub(super) struct Basis {
    /// The cosines, strongest first.
    pub order: [u8; LANES],
    /// An orthogonal matrix, column by column, whose columns mix the first cosines. It may be empty.
    pub rotation: Vec<f32>,
}

impl Basis {
    /// The principal components of a centred series of cosine coefficients, which is replaced by its
    /// latents. Nothing is rotated unless the variance of the `noise` in the frames that it came from is given.
    pub fn learn(series: &mut [Lanes], live: usize, noise: Option<f32>, scratch: &mut Series) -> Self {
        let power = lagged_products(series, 0);
        let order = ranked(&power, live);
        scratch.resize(series.len());
        for (sorted, values) in scratch.iter_mut().zip(&*series) {
            for k in 0..LANES {
                sorted[k] = values[usize::from(order[k]) % LANES];
            }
        }
        series.copy_from_slice(scratch);

        // Among cosines that hold little but noise, the principal components would be those of the noise.
        let clear =
            noise.map_or(0, |noise| power.iter().filter(|&&power| power > noise * LEAST_POWER).count());
        let size = clear.min(ROTATED).min(series.len() / FRAMES_EACH);
        let mut rotation = Vec::new();
        if size > 1 {
            let strongest = matrix(scratch).subrows(0, size);
            let mut moments = Mat::zeros(size, size);
            multiply(moments.as_mut(), strongest, strongest.transpose());
            let moments = &moments * faer::Scale(1.0 / moments[(0, 0)]);
            // If this fails, the cosines themselves are a sound basis.
            if let Ok(eigen) = moments.self_adjoint_eigen(Side::Lower) {
                rotation.resize(size * size, 0.0);
                let mut turn = MatMut::from_column_major_slice_mut(&mut rotation, size, size);
                turn.copy_from(eigen.U().reverse_cols());
                multiply(matrix_mut(series).subrows_mut(0, size), turn.as_ref().transpose(), strongest);
            }
        }
        Self { order, rotation }
    }

    fn turn(&self) -> MatRef<'_, f32> {
        let size = self.rotation.len().isqrt();
        MatRef::from_column_major_slice(&self.rotation, size, size)
    }

    /// The basis vectors.
    pub fn vectors(&self, cosines: &Cosines) -> Series {
        let mut vectors = Series::default();
        self.write_vectors(cosines, LANES, &mut vectors);
        vectors
    }

    /// The first `count` of them.
    pub fn write_vectors(&self, cosines: &Cosines, count: usize, out: &mut Series) {
        let size = self.turn().ncols();
        out.resize(count);
        vectorised!(for (j, vector) in out.iter_mut().enumerate() {
            let Some(column) = (j < size).then(|| &self.rotation[j * size..][..size]) else {
                *vector = cosines.vectors[usize::from(self.order[j])];
                continue;
            };
            let mut sum = ZERO;
            for (&cosine, &weight) in self.order.iter().zip(column) {
                let cosine = &cosines.vectors[usize::from(cosine)];
                (0..LANES).for_each(|k| sum[k] += weight * cosine[k]);
            }
            *vector = sum;
        })
    }

    /// The variance of each latent, when the cosines are independent and have these variances.
    pub fn variances(&self, cosines: &Lanes) -> Lanes {
        let sorted = self.order.map(|k| cosines[usize::from(k) % LANES]);
        let mut variances = sorted;
        for (variance, column) in variances.iter_mut().zip(self.rotation.chunks(self.turn().ncols().max(1))) {
            *variance = column.iter().zip(&sorted).map(|(weight, variance)| weight * weight * variance).sum();
        }
        variances
    }

    /// The mean of `values` over each latent and those whose cosines are next to its own, in a tile with these sides.
    pub fn among_neighbours(&self, values: &Lanes, [height, width]: [usize; 2]) -> Lanes {
        let mut placed = ZERO;
        self.order.iter().zip(values).for_each(|(&k, &value)| placed[usize::from(k) % LANES] = value);
        for (step, length) in [(1, width), (width, height)] {
            let own = placed;
            for k in 0..height * width {
                let at = k / step % length;
                let before = if at > 0 { k - step } else { k };
                let after = if at + 1 < length { k + step } else { k };
                placed[k] = (own[before] + own[k] + own[after]) / 3.0;
            }
        }
        self.order.map(|k| placed[usize::from(k) % LANES])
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
        let mut out = [*values];
        let size = turn.ncols();
        if size > 0 {
            let values = matrix(std::slice::from_ref(values)).subrows(0, size);
            multiply(matrix_mut(&mut out).subrows_mut(0, size), turn, values);
        }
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
