//! L-BFGS on a smooth cost, with argmin's sharp edges covered.

use std::cell::RefCell;

use argmin::core::{CostFunction, Executor, Gradient};
use argmin::solver::linesearch::MoreThuenteLineSearch;
use argmin::solver::quasinewton::LBFGS;

/// A cost and its gradient.
type Function<'a> = dyn FnMut(&[f64]) -> (f64, Vec<f64>) + 'a;

struct Visit {
    point: Vec<f64>,
    cost: f64,
    gradient: Vec<f64>,
}

struct Search<'a> {
    function: &'a mut Function<'a>,
    /// L-BFGS asks for the cost and the gradient of one point separately.
    last: Option<Visit>,
    best: (f64, Vec<f64>),
    evaluations_left: usize,
}

struct Problem<'a, 'b>(&'a RefCell<Search<'b>>);

impl Problem<'_, '_> {
    fn visit<T>(&self, point: &[f64], read: impl Fn(&Visit) -> T) -> Result<T, argmin::core::Error> {
        let search = &mut *self.0.borrow_mut();
        if let Some(last) = search.last.as_ref().filter(|last| last.point == point) {
            return Ok(read(last));
        }
        let (cost, gradient) = (search.function)(point);
        if cost < search.best.0 {
            search.best = (cost, point.to_vec());
        }
        // On a NaN, argmin's line search would ignore its limit of iterations.
        if search.evaluations_left == 0
            || !cost.is_finite()
            || !gradient.iter().all(|slope| slope.is_finite())
        {
            return Err(argmin::core::Error::msg("the search is over"));
        }
        search.evaluations_left -= 1;
        Ok(read(search.last.insert(Visit { point: point.to_vec(), cost, gradient })))
    }
}

impl CostFunction for Problem<'_, '_> {
    type Param = Vec<f64>;
    type Output = f64;

    fn cost(&self, point: &Vec<f64>) -> Result<f64, argmin::core::Error> {
        self.visit(point, |visit| visit.cost)
    }
}

impl Gradient for Problem<'_, '_> {
    type Param = Vec<f64>;
    type Gradient = Vec<f64>;

    fn gradient(&self, point: &Vec<f64>) -> Result<Vec<f64>, argmin::core::Error> {
        self.visit(point, |visit| visit.gradient.clone())
    }
}

/// The best point that L-BFGS finds from `start` in about so many `evaluations` of `function`,
/// which returns a cost and its gradient. The result is never worse than `start`.
pub(crate) fn minimise(
    start: Vec<f64>,
    evaluations: usize,
    mut function: impl FnMut(&[f64]) -> (f64, Vec<f64>),
) -> Vec<f64> {
    let best = (f64::INFINITY, start.clone());
    let search =
        RefCell::new(Search { function: &mut function, last: None, best, evaluations_left: evaluations });
    let solver = LBFGS::new(MoreThuenteLineSearch::new(), 10);
    // However the run ends, the best point seen is the answer.
    let _ = Executor::new(Problem(&search), solver)
        .configure(|state| state.param(start).max_iters(evaluations as u64))
        .run();
    search.into_inner().best.1
}
