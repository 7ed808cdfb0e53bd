//! Sixteen numbers as one value, for kernels that the compiler would not vectorise by itself.

use std::ops::{Add, Div, Mul, Sub};

pub(crate) use pulp::Simd;

pub(crate) const LANES: usize = 16;
/// Lanes as they are stored.
pub(crate) type Row = [f32; LANES];

/// As [`vectorised`](super::vectorised), with `$simd` bound to the instruction set, from which [`Lanes`] are made.
macro_rules! with_simd {
    ($simd:ident => $body:expr) => {
        match pulp::Arch::new() {
            #[cfg(target_arch = "x86_64")]
            pulp::Arch::V4($simd) => $crate::linalg::lanes::run(
                $simd,
                #[inline(always)]
                || $body,
            ),
            #[cfg(target_arch = "x86_64")]
            pulp::Arch::V3($simd) => $crate::linalg::lanes::run(
                $simd,
                #[inline(always)]
                || $body,
            ),
            _ => {
                let $simd = pulp::Scalar::new();
                $body
            }
        }
    };
}
pub(crate) use with_simd;

/// The bound matters, as in [`dispatch`](super::dispatch).
#[cfg(target_arch = "x86_64")]
#[inline(always)]
pub(crate) fn run<R>(simd: impl Simd, body: impl FnOnce() -> R) -> R {
    simd.vectorize(body)
}

#[derive(Clone, Copy)]
pub(crate) struct Lanes<S> {
    simd: S,
    pub row: Row,
}

/// Applies a method of the instruction set to as many of its vectors as make up the lanes.
macro_rules! apply {
    ($method:ident, $first:expr $(, $other:expr)+) => {{
        let mut out = $first;
        for (i, slot) in S::as_mut_simd_f32s(&mut out.row).0.iter_mut().enumerate() {
            *slot = $first.simd.$method(*slot $(, S::as_simd_f32s(&$other.row).0[i])+);
        }
        out
    }};
}

macro_rules! operators {
    ($($name:ident $method:ident $instruction:ident),*) => {$(
        impl<S: Simd> $name for Lanes<S> {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                apply!($instruction, self, other)
            }
        }

        impl<S: Simd> $name<f32> for Lanes<S> {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: f32) -> Self {
                self.$method(Self::splat(self.simd, other))
            }
        }
    )*};
}
operators!(Add add add_f32s, Sub sub sub_f32s, Mul mul mul_f32s, Div div div_f32s);

impl<S: Simd> Lanes<S> {
    #[inline(always)]
    pub fn splat(simd: S, value: f32) -> Self {
        let mut row = [0.0; LANES];
        for slot in S::as_mut_simd_f32s(&mut row).0 {
            *slot = simd.splat_f32s(value);
        }
        Self { simd, row }
    }

    /// The first of `values`.
    #[inline(always)]
    pub fn load(simd: S, values: &[f32]) -> Self {
        Self { simd, row: values[..LANES].as_chunks().0[0] }
    }

    /// self · factor + addend.
    #[inline(always)]
    pub fn mul_add(self, factor: Self, addend: Self) -> Self {
        apply!(mul_add_e_f32s, self, factor, addend)
    }

    #[inline(always)]
    pub fn min(self, other: Self) -> Self {
        apply!(min_f32s, self, other)
    }

    #[inline(always)]
    pub fn max(self, other: Self) -> Self {
        apply!(max_f32s, self, other)
    }

    #[inline(always)]
    pub fn sqrt(mut self) -> Self {
        for slot in S::as_mut_simd_f32s(&mut self.row).0 {
            *slot = self.simd.sqrt_f32s(*slot);
        }
        self
    }

    /// Itself in the lanes where `a` equals `b`, and zero in the others.
    #[inline(always)]
    pub fn where_equal(mut self, a: Self, b: Self) -> Self {
        for (i, slot) in S::as_mut_simd_f32s(&mut self.row).0.iter_mut().enumerate() {
            let equal = self.simd.equal_f32s(S::as_simd_f32s(&a.row).0[i], S::as_simd_f32s(&b.row).0[i]);
            *slot = self.simd.select_f32s(equal, *slot, self.simd.splat_f32s(0.0));
        }
        self
    }

    #[inline(always)]
    pub fn sum(self) -> f32 {
        let mut total = self.simd.splat_f32s(0.0);
        for &part in S::as_simd_f32s(&self.row).0 {
            total = self.simd.add_f32s(total, part);
        }
        self.simd.reduce_sum_f32s(total)
    }

    #[inline(always)]
    pub fn least(self) -> f32 {
        let mut least = self.simd.splat_f32s(f32::INFINITY);
        for &part in S::as_simd_f32s(&self.row).0 {
            least = self.simd.min_f32s(least, part);
        }
        self.simd.reduce_min_f32s(least)
    }

    /// Of normal positive numbers: ln 2ᵏm = k ln 2 + 2 atanh((m − 1)/(m + 1)), with m near 1.
    #[inline(always)]
    pub fn ln(self) -> Self {
        let mut exponent = self;
        let mut mantissa = self;
        for i in 0..LANES {
            let bits = self.row[i].to_bits() as i32;
            let power = (bits - std::f32::consts::FRAC_1_SQRT_2.to_bits() as i32) >> 23;
            exponent.row[i] = power as f32;
            mantissa.row[i] = f32::from_bits((bits - (power << 23)) as u32);
        }
        let s = (mantissa - 1.0) / (mantissa + 1.0);
        let square = s * s;
        exponent * std::f32::consts::LN_2
            + s * (((square * (2.0 / 7.0) + 0.4) * square + 2.0 / 3.0) * square + 2.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[inline(always)]
    fn check(simd: impl Simd) {
        let a: Row = std::array::from_fn(|i| 0.003 * 2.3f32.powi(i as i32));
        let b: Row = std::array::from_fn(|i| if i % 3 == 0 { a[i] } else { 7.0 - 0.4 * i as f32 });
        let [x, y] = [Lanes::load(simd, &a), Lanes::load(simd, &b)];
        let found = x.mul_add(y, x.min(y)) / x.max(y).sqrt() - x.ln() * 2.0 + y.where_equal(x, y);
        for ((a, b), found) in a.into_iter().zip(b).zip(found.row) {
            let expected = (a * b + a.min(b)) / a.max(b).sqrt() - a.ln() * 2.0 + if a == b { b } else { 0.0 };
            assert!((found - expected).abs() < 1e-5 * (1.0 + expected.abs()), "{found} against {expected}");
        }
        assert_eq!((y + 1.0).least(), b[0] + 1.0);
        assert!((x.sum() / a.iter().sum::<f32>() - 1.0).abs() < 1e-6);
    }

    #[test]
    fn every_path_agrees_with_scalar_arithmetic() {
        check(pulp::Scalar::new());
        with_simd!(simd => check(simd));
        #[cfg(target_arch = "x86_64")]
        pulp::x86::V3::try_new().into_iter().for_each(check);
    }
}
