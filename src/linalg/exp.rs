//! The exponential of a slice, as a polynomial that the compiler vectorises for the running processor.

use std::f64::consts::LOG2_E;

/// Adding this leaves the nearest integer in the low bits of the mantissa.
const ROUNDER: f64 = 1.5 * (1u64 << 52) as f64;
/// ln 2 in two parts, the first with enough trailing zeros that its product with the exponent is exact.
const LN_2: [f64; 2] = [0.693_147_180_369_123_8, 1.908_214_929_270_587_7e-10];
/// Below this the result is flushed to zero, so that later products never meet slow subnormals.
const SMALLEST: f64 = -300.0;

/// eˣ = 2ᵏeʳ with |r| ≤ ½ ln 2, and eʳ by Taylor's series, to a relative error below 1e-14.
#[inline(always)]
fn exp(x: f64) -> f64 {
    let bounded = x.clamp(SMALLEST, 709.0);
    let shifted = bounded * LOG2_E + ROUNDER;
    let k = shifted - ROUNDER;
    let r = bounded - k * LN_2[0] - k * LN_2[1];
    let r2 = r * r;
    let r4 = (r * r) * (r * r);
    // Estrin's scheme: three short chains, where Horner's would be one long one.
    let low = (1.0 + r) + r2 * (1.0 / 2.0 + r * (1.0 / 6.0));
    let middle = (1.0 / 24.0 + r * (1.0 / 120.0)) + r2 * (1.0 / 720.0 + r * (1.0 / 5040.0));
    let high = (1.0 / 40320.0 + r * (1.0 / 362_880.0)) + r2 * (1.0 / 3_628_800.0 + r * (1.0 / 39_916_800.0));
    let power = f64::from_bits(shifted.to_bits().wrapping_add(1023) << 52);
    if x < SMALLEST { 0.0 } else { (low + r4 * (middle + r4 * high)) * power }
}

struct Exp<'a>(&'a mut [f64]);

impl pulp::WithSimd for Exp<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: pulp::Simd>(self, _: S) {
        for value in self.0 {
            *value = exp(*value);
        }
    }
}

/// Replaces each value by its exponential. Results below e⁻³⁰⁰ become zero.
pub(crate) fn exp_in_place(values: &mut [f64]) {
    pulp::Arch::new().dispatch(Exp(values));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn agrees_with_the_standard_library_on_both_paths() {
        let inputs: Vec<f64> = (0..1003).map(|i| -299.0 + 0.977 * f64::from(i)).chain([0.0, -1e-9]).collect();
        for arch in [pulp::Arch::new(), pulp::Arch::Scalar] {
            let mut values = inputs.clone();
            arch.dispatch(Exp(&mut values));
            for (x, value) in inputs.iter().zip(values) {
                assert!((value / x.exp() - 1.0).abs() < 2e-14, "exp({x}) gave {value}");
            }
        }
    }

    #[test]
    fn underflow_is_zero_and_nan_stays() {
        let mut values = [-1e4, f64::NEG_INFINITY, f64::NAN];
        exp_in_place(&mut values);
        assert_eq!(values[..2], [0.0, 0.0]);
        assert!(values[2].is_nan());
    }
}
