"""Ordinary series with a known truth. Each is held against a plain filter that was tuned on that truth."""

from collections.abc import Callable

import numpy as np
from harness import Bench
from scipy.ndimage import gaussian_filter1d, median_filter
from scipy.signal import lfilter, savgol_filter
from smoothing import interpolated

ROWS = 1500
TIME = np.arange(ROWS)[:, None]
# A kind takes one generator for what two recordings share, and one for what they do not.
# It gives the truth and what was seen.
Pair = tuple[np.ndarray, np.ndarray]
Kind = Callable[[np.random.Generator, np.random.Generator], Pair]


def blurred(rng: np.random.Generator, truth: np.ndarray, noise: float | np.ndarray) -> Pair:
    return truth, truth + noise * rng.standard_normal(truth.shape)


def wave(same: np.random.Generator, rng: np.random.Generator) -> np.ndarray:
    return np.sin(same.uniform(0.05, 0.2) * TIME + rng.uniform(0, 7))


def sine(same: np.random.Generator, rng: np.random.Generator) -> Pair:
    return blurred(rng, wave(same, rng), same.uniform(0.03, 0.3))


def drift_with_gaps_at_both_ends(same: np.random.Generator, rng: np.random.Generator) -> Pair:
    truth, seen = blurred(rng, np.cumsum(same.uniform(0.2, 1) + rng.standard_normal((ROWS, 1)), 0), 1.5)
    seen[:3] = seen[-3:] = np.nan
    return truth, seen


def week_and_year(same: np.random.Generator, rng: np.random.Generator) -> Pair:
    year = 100 + 20 * np.sin(2 * np.pi * TIME / 365.25 + rng.uniform(0, 7))
    return blurred(rng, year + 5 * same.standard_normal(7)[TIME % 7], 0.5)


def odometer(same: np.random.Generator, rng: np.random.Generator) -> Pair:
    pace = 20 + 30 * gaussian_filter1d(rng.standard_normal((ROWS, 1)), 30, axis=0)
    return blurred(rng, 1e5 + np.cumsum(pace, 0), same.uniform(0.01, 0.03))


def noise_that_rises(same: np.random.Generator, rng: np.random.Generator) -> Pair:
    return blurred(rng, wave(same, rng), np.where(TIME < rng.integers(500, 1000), 0.02, 0.3))


def steps(same: np.random.Generator, rng: np.random.Generator) -> Pair:
    return blurred(rng, rng.uniform(0, 10, 40)[np.cumsum(rng.random((ROWS, 1)) < 0.01, 0) % 40], same.uniform(0.2, 0.5))


def counts(same: np.random.Generator, rng: np.random.Generator) -> Pair:
    rate = np.exp(0.5 + 1.5 * wave(same, rng))
    return rate, rng.poisson(rate).astype(float)


def many_spikes(same: np.random.Generator, rng: np.random.Generator) -> Pair:
    truth, seen = blurred(rng, wave(same, rng), 0.05)
    return truth, seen + (rng.random(seen.shape) < 0.06) * rng.normal(0, 4, seen.shape)


def burst_of_error_codes(same: np.random.Generator, rng: np.random.Generator) -> Pair:
    truth, seen = blurred(rng, np.c_[wave(same, rng), 0.04 + 0.002 * wave(same, rng)], np.array([0.1, 0.0003]))
    start = rng.integers(300, 1200)
    seen[start : start + 8, 1], truth[start - 5 : start + 13, 1] = -9999, np.nan
    return truth, seen


def wide_with_spikes(same: np.random.Generator, rng: np.random.Generator) -> Pair:
    truth, seen = blurred(rng, 300 + np.c_[wave(same, rng), wave(same, rng)] @ same.normal(0, 20, (2, 150)), 1)
    return truth, seen + (rng.random(seen.shape) < 0.02) * rng.choice([-200, 200], seen.shape)


KINDS: list[Kind] = [
    sine,
    drift_with_gaps_at_both_ends,
    week_and_year,
    odometer,
    noise_that_rises,
    steps,
    counts,
    many_spikes,
    burst_of_error_codes,
    wide_with_spikes,
]


def errors(estimate: np.ndarray, truth: np.ndarray) -> np.ndarray:
    return np.sqrt(np.mean((estimate.reshape(truth.shape) - truth) ** 2, axis=0, where=~np.isnan(truth)))


def plain_errors(seen: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """For each channel, the least error of any blur, Savitzky-Golay or median filter."""
    filled = interpolated(seen)
    tries = [filled, *(gaussian_filter1d(filled, s, axis=0, mode="nearest") for s in (0.5, 0.7, 1, 1.5, 2, 3, 5))]
    tries += [savgol_filter(filled, n, order, axis=0) for n in (5, 9, 15, 25, 41, 71) for order in (2, 4)]
    tries += [median_filter(filled, (n, 1), mode="nearest") for n in (3, 5, 9, 17)]
    return np.min([errors(estimate, truth) for estimate in tries], axis=0)


def against_plain(bench: Bench, name: str, seen: np.ndarray, truth: np.ndarray, train: list[np.ndarray]) -> None:
    plain, source = plain_errors(seen, truth), bench.save("in", seen)
    moving = plain > 1e-9
    for how, options in (("alone", ()), ("with a model", ("--model", bench.fit(train)))):
        ratios = errors(bench.array("smooth", source, *options), truth)[moving] / plain[moving]
        bench.figure(f"{name}, {how}: error / a tuned plain filter's", np.sqrt(np.mean(ratios**2)), high=1.1)


def band(bench: Bench, name: str, seen: np.ndarray, model: object) -> None:
    hidden, spread = (bench.rng(name).random(seen.shape) < 0.25) & ~np.isnan(seen), bench.scratch / "std.npy"
    mean = bench.array("smooth", bench.save("in", np.where(hidden, np.nan, seen)), "--model", model, "--std", spread)
    inside = np.abs(mean.reshape(seen.shape) - seen) <= 1.645 * np.load(spread).reshape(seen.shape)
    bench.figure(f"{name}: hidden values inside the 90% band", inside[hidden].mean(), 0.8, 0.97)


def slow_sensor(bench: Bench) -> None:
    rng = bench.rng("twin")
    truth, seen = blurred(rng, lfilter([1], [1, -0.7], rng.standard_normal(900))[:, None] * [1, 2], 0.1)
    hidden = np.arange(900) % 3 > 0
    seen[hidden, 1] = np.nan
    ours = errors(bench.array("smooth", bench.save("in", seen))[hidden], truth[hidden])[1]
    bench.figure(
        "a slow sensor beside its fast twin: error / a regression's",
        ours / errors(2 * seen[hidden, :1], truth[hidden, 1:])[0],
        high=1.2,
    )


def heading(bench: Bench) -> None:
    for turn in (360, 2 * np.pi):
        rng = bench.rng(f"heading {turn}")
        truth, seen = blurred(rng, turn * 0.07 * wave(rng, rng), turn / 120)
        miss = (
            bench.array("smooth", bench.save("in", seen % turn)).reshape(-1, 1) - truth + turn / 2
        ) % turn - turn / 2
        bench.figure(
            f"an angle that wraps at {turn:.3g}: error / the input's",
            np.sqrt(np.mean(miss**2)) / (turn / 120),
            high=0.6,
        )


def switch(bench: Bench) -> None:
    rng = bench.rng("switch")
    state = np.cumsum(rng.random((ROWS, 1)) < 0.01, 0) % 2.0
    mean = bench.array("smooth", bench.save("in", np.c_[sine(rng, rng)[1], state]))
    bench.figure("an exact on/off channel changes by", np.abs(mean[:, 1:] - state).max(), high=0.02)


def sensors(bench: Bench) -> None:
    for kind in KINDS:
        name = kind.__name__.replace("_", " ")
        (_, train), (truth, seen) = (kind(bench.rng(name), bench.rng(f"{name} {part}")) for part in ("train", "test"))
        with bench.case(name):
            against_plain(bench, name, seen, truth, [train])
            band(bench, name, seen, bench.scratch / "model.ffm")
    for name in bench.cases("mocap"):
        walks, rng = np.load(bench.data / name), bench.rng(name)
        moving = walks["train"].std((0, 1)) > 1e-2
        noise = 0.1 * walks["train"].std((0, 1))[moving]
        with bench.case(name):
            truth, seen = blurred(rng, walks["test"][0][:, moving], noise)
            against_plain(
                bench, name, seen, truth, [blurred(rng, walk[:, moving], noise)[1] for walk in walks["train"]]
            )
    for check in (slow_sensor, heading, switch):
        with bench.case(check.__name__):
            check(bench)
