//! A root's path over the ground, as steps and turns that do not depend on where it is or which way it faces.
//!
//! A walk repeats in these, and never in its positions. Six values stand for a pose, by axis: three of
//! position and three of rotation in degrees. In a stride, the position along the up axis stays as it is,
//! and the other two are the step since the last frame, in the directions that the body then faced. The rotation
//! about the up axis is the turn since the last frame, and the other two are the tilt that remains.

use std::f64::consts::TAU;

use nalgebra::{Unit, UnitQuaternion, Vector3};

/// The share of its distance from the recorded path that a smoothed one makes up at each frame.
/// Summed steps would otherwise drift away.
const PULL: f64 = 0.1;

pub(super) type Pose = [f64; 6];

/// Where a root stands, and which way it faces in radians.
#[derive(Clone, Copy)]
pub(super) struct Stance {
    position: Vector3<f64>,
    heading: f64,
}

#[derive(Clone, Copy)]
pub(super) struct Travel {
    /// The axis that points up.
    pub up: usize,
    /// The axes of the Euler angles, from the outermost rotation.
    pub order: [usize; 3],
}

fn about(axis: usize, angle: f64) -> UnitQuaternion<f64> {
    UnitQuaternion::from_axis_angle(&Unit::new_unchecked(Vector3::ith(axis, 1.0)), angle)
}

fn wrapped(angle: f64) -> f64 {
    angle - TAU * (angle / TAU).round()
}

impl Travel {
    fn rotation(&self, pose: &Pose) -> UnitQuaternion<f64> {
        let [outer, middle, inner] = self.order.map(|axis| about(axis, pose[3 + axis].to_radians()));
        outer * middle * inner
    }

    pub fn stance(&self, pose: &Pose) -> Stance {
        let rotation = self.rotation(pose);
        let heading = 2.0 * rotation.imag()[self.up].atan2(rotation.w);
        Stance { position: Vector3::from_column_slice(&pose[..3]), heading }
    }

    /// The stride to `pose`, with the step and turn that lead from one of these `stances` to the other.
    pub fn stride(&self, pose: &Pose, [from, to]: [Stance; 2]) -> Pose {
        let mut step = about(self.up, -from.heading) * (to.position - from.position);
        step[self.up] = pose[self.up];
        let mut angles = (about(self.up, -self.stance(pose).heading) * self.rotation(pose)).scaled_axis();
        angles[self.up] = wrapped(to.heading - from.heading);
        std::array::from_fn(|i| if i < 3 { step[i] } else { angles[i - 3].to_degrees() })
    }

    /// Where a `stride` from `last` leads, or with no last stance the `recorded` one.
    pub fn advance(&self, last: Option<Stance>, stride: &Pose, recorded: Option<Stance>) -> Option<Stance> {
        let Some(last) = last else { return recorded };
        let mut position =
            last.position + about(self.up, last.heading) * Vector3::from_column_slice(&stride[..3]);
        let mut heading = last.heading + stride[3 + self.up].to_radians();
        if let Some(recorded) = recorded {
            position += PULL * (recorded.position - position);
            heading += PULL * wrapped(recorded.heading - heading);
        }
        Some(Stance { position, heading })
    }

    /// The pose with this `stance`, and the height and tilt of `stride`. Its angles are those nearest to `near`'s.
    pub fn pose(&self, stance: Stance, stride: &Pose, near: &Pose) -> Pose {
        let mut tilt = Vector3::from_column_slice(&stride[3..]).map(f64::to_radians);
        tilt[self.up] = 0.0;
        let matrix = (about(self.up, stance.heading) * UnitQuaternion::new(tilt)).to_rotation_matrix();
        let [i, j, k] = self.order;
        let sign = if (i + 1) % 3 == j { 1.0 } else { -1.0 };
        let cosine = matrix[(i, i)].hypot(matrix[(i, j)]);
        let middle = (sign * matrix[(i, k)]).atan2(cosine);
        // In gimbal lock the first angle is free, and the last makes up the rest.
        let first = match cosine < 1e-9 {
            true => near[3 + i].to_radians(),
            false => (-sign * matrix[(j, k)]).atan2(matrix[(k, k)]),
        };
        let rest = (about(i, first) * about(j, middle)).inverse() * matrix;
        let last = 2.0 * rest.imag()[k].atan2(rest.w);
        let changes = |angles: [f64; 3]| -> Vector3<f64> {
            Vector3::from_fn(|n, _| wrapped(angles[n] - near[3 + self.order[n]].to_radians()))
        };
        let plain = changes([first, middle, last]);
        let flipped = changes([first + TAU / 2.0, TAU / 2.0 - middle, last + TAU / 2.0]);
        let change = if plain.norm() <= flipped.norm() { plain } else { flipped };
        let mut pose = *near;
        pose[..3].copy_from_slice(stance.position.as_slice());
        pose[self.up] = stride[self.up];
        (0..3).for_each(|n| pose[3 + self.order[n]] += change[n].to_degrees());
        pose
    }
}
