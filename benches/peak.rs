//! How near the Gram and Cholesky kernels come to the processor's peak, on every core.

use std::hint::black_box;
use std::time::Instant;

use nalgebra::DMatrix;
use rand::prelude::*;

// The kernels are private to the crate, so they are compiled again here.
#[allow(unused)]
#[path = "../src/linalg/mod.rs"]
mod linalg;
mod error {
    pub use framefold::{Error, Result};
}

/// The greatest rate of nine runs of `work`, in billions of its so many multiply-adds a second.
fn rate<I, T>(multiply_adds: usize, input: impl Fn() -> I, work: impl Fn(I) -> T) -> f64 {
    let run = |_| {
        let (input, start) = (input(), Instant::now());
        black_box(work(input));
        1e-9 * multiply_adds as f64 / start.elapsed().as_secs_f64()
    };
    (0..9).map(run).fold(0.0, f64::max)
}

/// So many rounds of independent multiply-adds that never leave the registers. Gives their number.
struct Registers(usize);

impl pulp::WithSimd for Registers {
    type Output = usize;

    #[inline(always)]
    fn with_simd<S: pulp::Simd>(self, simd: S) -> usize {
        let (step, mut sums) = (black_box(simd.splat_f64s(0.5)), black_box([simd.splat_f64s(1.0); 12]));
        for _ in 0..self.0 {
            for sum in &mut sums {
                *sum = simd.mul_add_e_f64s(step, step, *sum);
            }
        }
        self.0 * size_of_val(&black_box(sums)) / size_of::<f64>()
    }
}

fn main() {
    let spin =
        || rayon::broadcast(|_| pulp::Arch::new().dispatch(Registers(20_000_000))).iter().sum::<usize>();
    let peak = rate(spin(), || (), |()| spin());
    println!("peak, in double precision: {peak:.1} billion multiply-adds a second");
    let mut rng = StdRng::seed_from_u64(1);
    for size in [2000usize, 4000] {
        let frames: Vec<Vec<u8>> = (0..size).map(|_| (0..4096).map(|_| rng.random()).collect()).collect();
        let frames: Vec<&[u8]> = frames.iter().map(Vec::as_slice).collect();
        let gram = rate(size * size / 2 * 4096, || (), |()| linalg::byte_distances(&frames, None));
        // A vector holds four times as many 16-bit pixels as doubles.
        println!(
            "Gram, {size} frames of 4096 bytes: {gram:.1}, {:.0}% of the 16-bit peak",
            25.0 * gram / peak
        );
        let matrix = DMatrix::from_fn(size, size, |i, j| 1.0 / (1.0 + i.abs_diff(j) as f64));
        let factor = |mut matrix| {
            linalg::cholesky_exact(&mut matrix).map(|()| matrix).expect("it is positive definite")
        };
        let cholesky = rate(size.pow(3) / 6, || matrix.clone(), factor);
        println!("Cholesky, {size} rows: {cholesky:.1}, {:.0}% of the peak", 100.0 * cholesky / peak);
    }
}
