//! Puts your own physics into a `Model`: a pendulum, of which only the bob's position is seen.

use framefold::gaussian::Gaussian;
use framefold::nalgebra::{DVector, dvector};
use framefold::rand::prelude::*;
use framefold::state_space::{Dynamics, Noise, Observation};
use framefold::{Model, Result, scenes};

/// The state is the angle and its rate.
struct Pendulum;

impl Dynamics for Pendulum {
    fn start(&self) -> Gaussian {
        Gaussian::isotropic(dvector![1.5, 0.0], 0.3)
    }

    fn transition(&self, _step: usize, state: &DVector<f64>) -> Gaussian {
        let rate = state[1] - 0.1 * state[0].sin();
        Gaussian::isotropic(dvector![state[0] + 0.1 * rate, rate], 0.003)
    }
}

struct Camera;

impl Observation for Camera {
    fn reads(&self) -> usize {
        1
    }

    fn width(&self) -> usize {
        2
    }

    fn mean(&self, _step: usize, angle: &[f64], frame: &mut [f64]) {
        frame.copy_from_slice(&[angle[0].sin(), -angle[0].cos()]);
    }

    fn noise(&self, _step: usize, _angle: &[f64]) -> Noise {
        Noise::white(2, 0.2 * 0.2)
    }
}

fn main() -> Result<()> {
    let model = Model::from_parts(Pendulum, Camera)?;
    let truth = model.sample(400, &mut StdRng::seed_from_u64(1))?;
    let seen = scenes::with_noise(&truth, 0.2, 2);
    println!("error as seen   {:.3}", scenes::error(&seen, &truth));
    println!("once smoothed   {:.3}", scenes::error(&model.smooth(&seen)?.mean, &truth));
    let forecast = model.forecast(&seen.slice(0..350), 50)?.mean;
    println!("of a forecast   {:.3}", scenes::error(&forecast, &truth.slice(350..400)));
    println!("log evidence    {:.1}", model.log_evidence(&seen)?);
    Ok(())
}
