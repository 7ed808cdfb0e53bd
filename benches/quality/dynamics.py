"""Nonlinear and driven systems, and telling them apart by p(Y)."""

from collections.abc import Callable
from functools import partial

import numpy as np
import scenes
from breadth import geometric_mean
from evidence import log_evidence
from harness import Bench
from numpy.lib.stride_tricks import sliding_window_view
from scenes import psnr
from scipy import stats
from scipy.integrate import solve_ivp
from scipy.signal import lfilter
from scipy.spatial import cKDTree
from sensors import errors, plain_errors
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import Ridge

Field = Callable[..., list[float]]


def lorenz(x: float, y: float, z: float, rho: float = 28) -> list[float]:
    return [10 * (y - x), x * (rho - z) - y, x * y - 8 / 3 * z]


# Each flow, its dimension, the time between rows and the rows that are forecast.
ATTRACTORS: dict[str, tuple[Field, int, float, int]] = {
    "Lorenz": (lorenz, 3, 0.02, 30),
    "Van der Pol": (lambda x, y: [y, 2 * (1 - x * x) * y - x], 2, 0.1, 40),
    "Rossler": (lambda x, y, z: [-y - z, x + 0.2 * y, 0.2 + z * (x - 5.7)], 3, 0.1, 60),
}


def orbit(rng: np.random.Generator, field: Field, size: int, step: float, rows: int) -> np.ndarray:
    times = step * np.arange(rows + 500)
    return solve_ivp(
        lambda _, state: field(*state), (0, times[-1]), rng.uniform(0.1, 1, size), t_eval=times, rtol=1e-7, atol=1e-9
    ).y.T[500:]


def chain(bench: Bench) -> None:
    """One command runs both papers: dynamic kernel PCA, the GPDM, the refined generator and the unscented filter."""
    _, train = scenes.cube(bench.rng("cube"), 1000, size=32)
    _, clean = scenes.cube(bench.rng("unseen cube"), 200, size=32)
    noisy = bench.save("noisy", scenes.with_noise(bench.rng("noise"), clean, 50))
    for options in (("--paper",), ("--paper", "--dynamics", "gpdm"), ("--dynamics", "gpdm", "--update", "unscented")):
        name = " ".join(options)
        with bench.case(name):
            model = bench.fit([train], *options)
            bench.figure(
                f"{name}: smoothing from 14 dB", psnr(bench.array("smooth", noisy, "--model", model), clean), low=27
            )
            bench.holds(
                f"{name}: evidence prefers the frames in order",
                log_evidence(bench, model, clean) > log_evidence(bench, model, bench.rng("order").permutation(clean)),
            )
            bench.figure(
                f"{name}: variation of a sample / of the source",
                bench.array("sample", model, "--frames", 1000).std(0).mean() / train.std(0).mean(),
                0.6,
                1.4,
            )


def pendulum(bench: Bench) -> None:
    rng, (y, x) = bench.rng("pendulum"), np.mgrid[:120, :160]
    angle = 0.6 * np.sin(2 * np.pi * np.arange(150) / rng.uniform(21, 27))
    frames = np.stack([60 + 120 * (np.hypot(x - 80 - 90 * np.sin(a), y - 10 - 90 * np.cos(a)) < 7) for a in angle])
    latents = bench.array("embed", bench.save("in", scenes.with_noise(rng, frames, 5))).reshape(150, -1)
    bench.figure("a filmed pendulum: latents", latents.shape[1], high=2)
    bench.figure("a filmed pendulum: R2 of its angle", Ridge(1e-6).fit(latents, angle).score(latents, angle), low=0.95)


def attractors(bench: Bench) -> None:
    """3,000 rows with noise of a twentieth of each channel's spread, and no options."""
    with bench.case("a filmed pendulum"):
        pendulum(bench)
    for name, (field, size, step, ahead) in ATTRACTORS.items():
        rng, back = bench.rng(name), 6
        truth = orbit(rng, field, size, step, 6000)
        truth = (truth - truth.mean(0)) / truth.std(0)
        seen = truth + 0.05 * rng.standard_normal(truth.shape)
        windows = (
            sliding_window_view(seen[:3000], back + ahead, axis=0).transpose(0, 2, 1).reshape(3001 - back - ahead, -1)
        )
        past, future = np.hsplit(windows, [back * truth.shape[1]])
        starts = np.linspace(3200, 6000 - ahead, 40).astype(int)
        asked, wanted = (
            np.array([rows[t + a : t + b].ravel() for t in starts])
            for rows, a, b in ((seen, -back, 0), (truth, 0, ahead))
        )
        plain = min(
            np.mean(
                (
                    KernelRidge(alpha=0.01, kernel="rbf", gamma=g / past.shape[1]).fit(past, future).predict(asked)
                    - wanted
                )
                ** 2
            )
            for g in (0.3, 1, 3)
        )
        with bench.case(name):
            model = bench.fit([seen[:3000]])
            ours = np.array(
                [
                    bench.array(
                        "forecast", bench.save("in", seen[t - 100 : t]), "--model", model, "--frames", ahead
                    ).ravel()
                    for t in starts
                ]
            )
            bench.figure(
                f"{name}: forecast error / tuned kernel ridge's",
                np.sqrt(np.mean((ours - wanted) ** 2) / plain),
                high=0.5,
            )
            smoothed = errors(bench.array("smooth", bench.save("in", seen[3000:]), "--model", model), truth[3000:])
            bench.figure(
                f"{name}: smoothing error / a tuned plain filter's",
                np.mean(smoothed / plain_errors(seen[3000:], truth[3000:])),
                high=0.45,
            )
            sample = bench.array("sample", model, "--frames", 5000, "--seed", bench.seed)[1000:]
            bench.figure(
                f"{name}: a long sample's distance from the attractor",
                np.mean(cKDTree(truth).query(sample)[0]),
                high=0.06,
            )
            bench.figure(f"{name}: its spread", sample.std(0).mean(), 0.85, 1.15)


def simulated(regressor: Ridge | KernelRidge, data: np.ndarray, half: int, lags: int) -> np.ndarray:
    """Learns y from its last values and the input's, then runs free on the second half."""
    known = sliding_window_view(data[max(0, half - 3000) : half], lags + 1, axis=0)
    regressor.fit(np.c_[known[:, 0], known[:, 1, :-1]], known[:, 1, -1])
    output = list(data[:half, 1])
    for t in range(half, len(data)):
        output.append(np.clip(regressor.predict(np.r_[data[t - lags : t + 1, 0], output[-lags:]][None])[0], -1e3, 1e3))
    return np.array(output[half:])


def driven(bench: Bench) -> None:
    """Column 0 is a known input. The second half of the output is simulated from the input alone."""
    ratios = []
    for name in bench.cases("driven"):
        data = np.load(bench.data / name)
        half = len(data) // 2
        data = ((data - data[:half].mean(0)) / data[:half].std(0))[: half + 1000]
        linear, curved = (
            np.sqrt(np.mean((simulated(regressor, data, half, 6) - data[half:, 1]) ** 2))
            for regressor in (Ridge(1e-3), KernelRidge(alpha=1e-3, kernel="rbf", gamma=0.003))
        )
        with bench.case(name):
            model, inputs = bench.fit([data[:half]], "--inputs", 0), bench.save("future", data[half:, :1])
            ours = bench.array("forecast", bench.save("in", data[:half]), "--model", model, "--future", inputs).reshape(
                len(data) - half, -1
            )[:, -1]
            error = np.sqrt(np.mean((ours - data[half:, 1]) ** 2))
            ratios.append(error / min(linear, curved, data[half:, 1].std()))
            bench.figure(
                f"{name}: error / the better autoregression's",
                ratios[-1],
                high=1.3,
                beside=f"{error:.3f}; linear {linear:.3f}, kernel {curved:.3f}",
            )
    bench.figure("geometric mean of those", geometric_mean(ratios), high=1)


def share_right(bench: Bench, trains: list[np.ndarray], tests: list[list[np.ndarray]]) -> float:
    """Each candidate is fitted on its own, and the highest evidence wins."""
    inputs = [bench.save(f"test/{k}_{i}", sequence) for k, some in enumerate(tests) for i, sequence in enumerate(some)]
    scores = [
        [record["log_evidence"] for record in bench.records("score", *inputs, "--model", bench.fit([train]))]
        for train in trains
    ]
    return float(np.mean(np.argmax(scores, axis=0) == np.repeat(range(len(tests)), len(tests[0]))))


def compare(bench: Bench) -> None:
    rng = bench.rng("compare")
    families = {
        "Lorenz at 26, 28 and 30": [
            orbit(rng, partial(lorenz, rho=rho), 3, 0.02, 5000) + 0.5 * rng.standard_normal((5000, 3))
            for rho in (26, 28, 30)
        ],
        "three dampings": [
            lfilter([1], [1, -2 * r * np.cos(0.4), r * r], rng.standard_normal(5000)) + 0.5 * rng.standard_normal(5000)
            for r in (0.6, 0.8, 0.95)
        ],
    }
    for name, runs in families.items():
        with bench.case(name):
            bench.figure(
                f"{name}: share named rightly",
                share_right(bench, [run[:3000] for run in runs], [np.split(run[3000:], 10) for run in runs]),
                low=0.9,
            )
        with bench.case(name):
            train, test = runs[1][:3000], runs[1][3000:]
            forced = max(
                log_evidence(bench, bench.fit([train], "--dynamics", kind), test)
                for kind in ("linear", "gpdm", "successors")
            )
            bench.figure(
                f"{name}: nats a frame that the default loses to the best forced dynamics",
                (forced - log_evidence(bench, bench.fit([train]), test)) / len(test),
                high=0.05,
            )
    paces = []
    for name in bench.cases("loops") + bench.cases("fixed_camera"):
        frames = scenes.clip(bench.data / name, 400).astype(np.float32)
        frames += rng.uniform(-0.5, 0.5, frames.shape).astype(np.float32)  # a density needs real values
        train, test = np.split(frames, [len(frames) * 2 // 3])
        with bench.case(name):
            scale = np.abs(np.diff(train, axis=0)).mean(0) / 1.1
            copying = stats.t.logpdf(np.diff(test, axis=0), 3, scale=scale).sum()
            model = bench.fit([train])
            ours = log_evidence(bench, model, test) - log_evidence(bench, model, test[:1])
            bench.figure(
                f"{name}: nats a pixel over 'each frame is like the last'", (ours - copying) / test[1:].size, low=0.1
            )
            tests = [[test[::pace][start : start + 12] for start in (0, 6, 12)] for pace in (1, 2)]
            paces.append(share_right(bench, [train, train[::2]], tests))
    bench.figure(
        "a clip's own pace or twice that: share named rightly", np.mean(paces), low=0.75, beside=str(np.round(paces, 2))
    )
