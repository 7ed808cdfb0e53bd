//! Closes a path on itself: it wanders freely, then takes the cheapest way home by dynamic programming.

use rayon::prelude::*;

use super::joins::{Join, Joins};
use super::route::Router;

/// The steps that are planned exactly.
const PLANNED: usize = 300;
/// The starting points that are tried.
const ATTEMPTS: u64 = 8;
/// Added for every join, so that long runs are preferred to a rut of cheap joins.
const TOLL: f64 = 2.0;
/// The cost of changing the speed e-fold. A slight change lets a whole number of periods fit.
const RETIMING: f64 = 60.0;
/// The cost of changing it at all, since nearly every frame is then made between two of the source's.
const RETIMED: f64 = TOLL;

pub(super) struct Circuit {
    pub start: usize,
    /// The last of these lands on `start`.
    pub joins: Vec<Join>,
    pub steps: usize,
    cost: f64,
}

fn price(join: &Join) -> f64 {
    TOLL + join.cost
}

/// Row r holds, for each frame, the least cost of landing on `home` in exactly r steps.
fn costs_home(joins: &Joins, home: usize, rows: usize) -> Vec<Vec<f32>> {
    let mut table = vec![vec![f32::INFINITY; joins.outlook.len()]];
    table[0][home] = 0.0;
    for left in 1..=rows {
        let mut row = vec![f32::INFINITY; joins.outlook.len()];
        for frames in joins.timeline.sequences().filter(|_| left > 1) {
            row[frames.start..frames.end - 1].copy_from_slice(&table[left - 1][frames.start + 1..frames.end]);
        }
        for join in joins.all.iter().filter(|join| join.len <= left) {
            row[join.from] = row[join.from].min(price(join) as f32 + table[left - join.len][join.landing()]);
        }
        table.push(row);
    }
    table
}

fn attempt(joins: &Joins, steps: usize, temperature: f64, seed: u64) -> Option<Circuit> {
    // After a while, a path lands only where paths keep coming back to.
    let mut router = Router::new(joins, None, temperature, seed);
    let start = router.nth(6)?.landing();
    let mut circuit = Circuit { start, joins: Vec::new(), steps: 0, cost: 0.0 };
    let mut at = start;
    while circuit.steps + PLANNED < steps {
        let join = router.next()?;
        (circuit.steps, at) = (circuit.steps + join.from + join.len - at, join.landing());
        circuit.joins.push(join);
    }
    let wanted = steps.saturating_sub(circuit.steps);
    let table = costs_home(joins, start, wanted + wanted / 8 + 64);
    let total = |left: usize| {
        let change = ((circuit.steps + left) as f64 / steps as f64).ln().abs();
        f64::from(table[left][at]) + if change == 0.0 { 0.0 } else { RETIMED + RETIMING * change }
    };
    let mut left = (1..table.len())
        .min_by(|&a, &b| total(a).total_cmp(&total(b)))
        .filter(|&left| total(left).is_finite())?;
    (circuit.cost, circuit.steps) = (total(left), circuit.steps + left);
    while left > 0 {
        let best = |join: &&Join| {
            join.len <= left && price(join) as f32 + table[left - join.len][join.landing()] == table[left][at]
        };
        match joins.all[joins.leaving(at..at + 1)].iter().find(best) {
            Some(join) => {
                (at, left) = (join.landing(), left - join.len);
                circuit.joins.push(*join);
            }
            None => (at, left) = (at + 1, left - 1),
        }
    }
    Some(circuit)
}

/// A closed path of about `steps` steps.
pub(super) fn circuit(joins: &Joins, steps: usize, temperature: f64, seed: u64) -> Circuit {
    let attempts = (0..ATTEMPTS).into_par_iter().filter_map(|index| {
        attempt(joins, steps, temperature, seed.wrapping_mul(ATTEMPTS).wrapping_add(index))
    });
    attempts
        .collect::<Vec<_>>()
        .into_iter()
        .min_by(|a, b| a.cost.total_cmp(&b.cost))
        .unwrap_or_else(|| first_cycle(joins, temperature, seed))
}

/// The first cycle that a wandering path makes, whatever its length. One always exists.
fn first_cycle(joins: &Joins, temperature: f64, seed: u64) -> Circuit {
    let mut route: Vec<Join> = Vec::new();
    for join in Router::new(joins, None, temperature, seed) {
        let known = route.iter().position(|earlier| earlier.landing() == join.landing());
        route.push(join);
        if let Some(first) = known {
            route.drain(..first);
            break;
        }
    }
    let steps = route.windows(2).map(|pair| pair[1].from + pair[1].len - pair[0].landing()).sum();
    Circuit {
        start: route.first().map_or(0, Join::landing),
        joins: route.into_iter().skip(1).collect(),
        steps,
        cost: 0.0,
    }
}
