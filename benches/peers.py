"""Times framefold beside its peers in one run, and prints ratios with quality beside them.

    python benches/peers.py [JOB ...] [--clip VIDEO] [--uea PREFIX] [--recordings NPZ ...]

Both sides are timed in memory, once warmed up, and may use every core. Peers get single precision where they
allow it. The command is timed too, as a whole process with its files. See docs/benchmarks.md.
"""

import argparse
import pickle
import re
import subprocess
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from common import Command, cargo, timed
from numpy.typing import NDArray

import framefold

Array = NDArray[Any]


def at_best(work: Callable[[], Any]) -> tuple[float, Any]:
    """As `timed`, for long enough that all but the slowest peers get a run after the one that compiles them."""
    time.sleep(0.5)  # lets the threads of the last library stop spinning
    first, result = timed(work, 0)
    return (first, result) if first > 100 else timed(work, 4)


def row(job: str, peer: str, ours: float, theirs: float, command: float | None = None, quality: str = "") -> None:
    whole = "" if command is None else f"{theirs / command:.1f}x"
    cells = job, peer, f"{ours:.2g} s", f"{theirs:.3g} s", f"{theirs / ours:.1f}x", whole, quality
    print("|", " | ".join(cells), "|", flush=True)


def kernel_seconds(name: str) -> list[float]:
    """The time of each benchmark in kernels.rs whose name holds `name`."""
    printed = cargo("bench", "-q", "--bench", "kernels", "--", "--output-format", "bencher", name)
    return [1e-9 * int(count.replace(",", "")) for count in re.findall(r"bench: +([\d,]+) ns", printed)]


@dataclass
class Bench:
    run: Command
    clip: Path | None
    uea: str | None
    recordings: list[Path]

    def command(self, verb: str, frames: Array, *options: object) -> float:
        np.save(self.run.folder / "in.npy", frames)
        return at_best(partial(self.run, verb, "in.npy", *options, "-o", "out.npy"))[0]

    def footage(self) -> Array:
        """The clip, in grey at 128x96."""
        return np.array(framefold.read(self.clip or "", gray=True, size="128x96", end=400))


def embedding(bench: Bench) -> None:
    from deeptime.decomposition import TICA
    from sklearn.decomposition import KernelPCA
    from sklearn.kernel_approximation import Nystroem
    from sklearn.manifold import Isomap

    frames, truth = framefold.scenes.cube(2000, size=64, seed=1)
    data = frames.reshape(len(frames), -1).astype(np.float32)
    gamma = 0.25 / data.var(0).sum()

    def r2(latents: Array) -> float:
        design = np.c_[latents, np.ones(len(latents))]
        return float(np.min(1 - (truth - design @ np.linalg.lstsq(design, truth)[0]).var(0) / truth.var(0)))

    def tica() -> Any:
        features = Nystroem(gamma=gamma, n_components=400, random_state=0).fit_transform(data)
        return TICA(lagtime=1, dim=2).fit_transform(features)

    def contrastive() -> Any:
        from cebra import CEBRA

        model = CEBRA("offset1-model-mse", distance="euclidean", output_dimension=2, time_offsets=2, batch_size=512)
        return model.set_params(max_iterations=1000, device="cpu").fit_transform(data / 255)

    kpca = KernelPCA(2, kernel="rbf", gamma=gamma, eigen_solver="arpack")
    races: list[tuple[bool, str, Callable[[], Any]]] = [
        (True, "scikit-learn KernelPCA", lambda: kpca.fit_transform(data)),
        (False, "scikit-learn Isomap", lambda: Isomap(n_neighbors=10, n_jobs=-1).fit_transform(data)),
        (False, "Nystroem + deeptime TICA, 400 landmarks", tica),
        (False, "CEBRA, 1,000 steps", contrastive),
    ]
    for paper, peer, work in races:
        (ours, found), (theirs, result) = at_best(partial(framefold.embed, frames, paper=paper)), at_best(work)
        job, options = ("fixed settings", ["--paper"]) if paper else ("self-tuned", [])
        quality = f"R² {r2(found.latents):.3f} against {r2(result):.3f}"
        row(f"Embedding, {job}", peer, ours, theirs, bench.command("embed", frames, *options), quality)


def smoother(_: Bench) -> None:
    import jax
    import jax.numpy as jnp
    from dynamax.nonlinear_gaussian_ssm import ParamsNLGSSM, UKFHyperParams, unscented_kalman_smoother

    rng = np.random.default_rng(0)
    transition = jnp.asarray(np.kron([[0.9, 0.2, 0], [0, 0.9, 0.2], [0, 0, 0.9]], np.eye(2)))
    for width, ours in zip((6, 50, 1024), kernel_seconds("unscented"), strict=True):
        weights = jnp.asarray(rng.uniform(-0.5, 0.5, (width, 6)))

        def observe(state: Any, weights: Any = weights) -> Any:
            return weights @ state / jnp.sqrt(1 + (weights @ state) ** 2)

        identity = jnp.eye(6)
        model = ParamsNLGSSM(
            jnp.zeros(6), identity, lambda state: transition @ state, 1e-3 * identity, observe, 0.01 * jnp.eye(width)
        )
        # Its cost is the same for every step, so the widest case runs a twentieth of them.
        steps = 50 if width > 100 else 1000
        frames = jnp.asarray(0.1 * rng.standard_normal((steps, width)))
        compiled = jax.jit(lambda frames, model=model: unscented_kalman_smoother(model, frames, UKFHyperParams()))
        theirs = at_best(partial(lambda run, frames: jax.block_until_ready(run(frames)), compiled, frames))[0]
        row(f"Unscented smoother, 1,000 steps, 6 states, D = {width}", "dynamax", ours, theirs * 1000 / steps)


def gpdm(_: Bench) -> None:
    import GPy

    path = np.cumsum(0.1 * np.random.default_rng(0).standard_normal((1001, 3)), axis=0)
    model = GPy.models.GPLVM(path[1:], 3, X=path[:-1], kernel=GPy.kern.Linear(3) + GPy.kern.RBF(3))
    start = model.optimizer_array.copy()
    theirs = at_best(lambda: model._objective_grads(start))[0]
    row("GPDM density and gradient, N = 1,000", "GPy GPLVM", kernel_seconds("GPDM")[0], theirs)


def seasons(_: Bench) -> None:
    """Twelve weeks of hours with a sharp day, a week and a wandering level; the next week is forecast."""
    from statsforecast.models import MSTL, AutoETS
    from statsmodels.tsa.statespace.structural import UnobservedComponents

    rng = np.random.default_rng(0)
    hours = np.arange(13 * 168)
    cycles = np.exp(1.5 * np.sin(2 * np.pi * hours / 24)) + np.sin(2 * np.pi * hours / 168)
    # One week of a random walk is mostly luck, so the error is a mean over several series.
    truths = cycles + np.cumsum(0.01 * rng.standard_normal((8, len(hours))), axis=1)
    pasts = (truths + 0.3 * rng.standard_normal(truths.shape))[:, :-168]
    harmonics = [{"period": 24, "harmonics": 4}, {"period": 168, "harmonics": 2}]

    def components(past: Array) -> Any:
        return UnobservedComponents(past, "llevel", freq_seasonal=harmonics).fit(disp=False).forecast(168)

    def decomposed(past: Array) -> Any:
        return MSTL([24, 168], AutoETS(model="ZZN")).forecast(past, 168)["mean"]

    def race(forecast: Callable[[Array], Any]) -> tuple[float, float]:
        seconds, guesses = at_best(lambda: [np.ravel(forecast(past)) for past in pasts])
        return seconds / len(pasts), float(np.mean((guesses - truths[:, -168:]) ** 2))

    ours, our_error = race(lambda past: framefold.fit(past).forecast(past, 168).mean)
    for peer, work in (("statsmodels UnobservedComponents", components), ("statsforecast MSTL", decomposed)):
        theirs, error = race(work)
        quality = f"MSE {our_error:.4f} against {error:.4f}"
        row("Seasonal forecast, 2,016 rows", f"{peer}, told the periods", ours, theirs, quality=quality)


def unscented_under(regression: Any, frames: Array, noise: float) -> Callable[[], Any]:
    """dynamax's compiled unscented smoother, whose steps are the mean of a GPy linear + RBF `regression`."""
    import jax
    import jax.numpy as jnp
    from dynamax.nonlinear_gaussian_ssm import ParamsNLGSSM, UKFHyperParams, unscented_kalman_smoother

    # The weights of close inducing points cancel, which single precision cannot follow.
    jax.config.update("jax_enable_x64", True)
    linear, rbf = regression.kern.parts
    parts = regression.Z, regression.posterior.woodbury_vector, linear.variances, rbf.variance, rbf.lengthscale
    centres, weights, slope, height, widths = (jnp.asarray(np.asarray(part)) for part in parts)

    def step(state: Any) -> Any:
        radial = jnp.exp(-0.5 * (((centres - state) / widths) ** 2).sum(1))
        return state + (slope * (centres @ state) + height * radial) @ weights

    identity = jnp.eye(frames.shape[1])
    model = ParamsNLGSSM(frames[0], identity, step, 1e-4 * identity, lambda state: state, noise**2 * identity)
    compiled = jax.jit(lambda frames: unscented_kalman_smoother(model, frames, UKFHyperParams()).smoothed_means)
    return lambda: jax.block_until_ready(compiled(frames))


def attractor(_: Bench) -> None:
    """Learns the Lorenz flow from 3,000 noisy rows, and forecasts 30 steps from each of 20 moments."""
    import GPy
    from scipy.integrate import odeint

    def slope(state: Array, _: float) -> list[float]:
        x, y, z = state
        return [10 * (y - x), x * (28 - z) - y, x * y - 8 / 3 * z]

    truth = odeint(slope, [1.0, 1.0, 1.0], 0.02 * np.arange(5500))[500:]
    truth = (truth - truth.mean(0)) / truth.std(0)
    seen = truth + 0.05 * np.random.default_rng(0).standard_normal(truth.shape)
    starts = np.linspace(3200, 4900, 20).astype(int)

    def regression() -> Any:
        kernel = GPy.kern.Linear(3) + GPy.kern.RBF(3, ARD=True)
        model = GPy.models.SparseGPRegression(seen[:2999], np.diff(seen[:3000], axis=0), kernel, num_inducing=96)
        model.optimize(max_iters=100)
        return model

    (ours, model), (theirs, peer) = at_best(partial(framefold.fit, seen[:3000])), at_best(regression)
    steps = [seen[starts - 1]]
    for _step in range(30):
        steps.append(steps[-1] + peer.predict(steps[-1])[0])
    guesses = np.array([model.forecast(seen[t - 100 : t], 30).mean for t in starts]), np.stack(steps[1:], 1)
    errors = [np.sqrt(np.mean((guess - truth[starts[:, None] + np.arange(30)]) ** 2)) for guess in guesses]
    quality = "forecast error {:.3f} against {:.3f}".format(*errors)
    row("Learning the Lorenz flow, 3,000 rows", "GPy sparse regression", ours, theirs, quality=quality)

    smooth = unscented_under(peer, seen[3000:], 0.05)
    (ours, found), (theirs, result) = at_best(partial(model.smooth, seen[3000:])), at_best(smooth)
    errors = [np.sqrt(np.mean((guess - truth[3000:]) ** 2)) for guess in (found.mean, np.asarray(result))]
    quality = "error {:.3f} against {:.3f}".format(*errors)
    row("Smoothing it, 2,000 rows", "dynamax, with GPy's mean and told the noise", ours, theirs, quality=quality)


def denoising(bench: Bench) -> None:
    import bm4d

    clean = bench.footage()
    noisy = np.clip(clean + 25 * np.random.default_rng(0).standard_normal(clean.shape), 0, 255).round().astype(np.uint8)

    def psnr(estimate: Array) -> float:
        return float(10 * np.log10(255**2 / np.mean((np.clip(estimate, 0, 255).astype(float) - clean) ** 2)))

    def nlmeans() -> Array:
        raw = "-f rawvideo -pix_fmt gray"
        command = f"ffmpeg -v error {raw} -s 128x96 -i - -vf nlmeans=s=15:p=5:r=9 {raw} -".split()
        done = subprocess.run(command, input=noisy.tobytes(), stdout=subprocess.PIPE, check=True)
        return np.frombuffer(done.stdout, np.uint8).reshape(noisy.shape)

    (ours, found), command = at_best(partial(framefold.smooth, noisy)), bench.command("smooth", noisy)
    peers = {"ffmpeg nlmeans": nlmeans, "BM4D, told the noise": lambda: bm4d.bm4d(noisy.astype("f4"), 25.0)}
    for peer, work in peers.items():
        theirs, result = at_best(work)
        row("Denoising", peer, ours, theirs, command, f"{psnr(found.mean):.1f} dB against {psnr(result):.1f}")


def classification(bench: Bench) -> None:
    from aeon.classification.convolution_based import MiniRocketClassifier, RocketClassifier
    from aeon.datasets import load_from_ts_file

    train, test = (Path(f"{bench.uea}_{part}.ts").resolve() for part in ("TRAIN", "TEST"))
    (examples, labels), (inputs, truth) = (load_from_ts_file(str(path)) for path in (train, test))
    (known, names), (unknown, answers) = framefold.read_labelled(train), framefold.read_labelled(test)
    ours, rankings = at_best(lambda: framefold.Classifier.fit(known, names).classify_all(unknown))
    accuracy = np.mean([ranking.label == answer for ranking, answer in zip(rankings, answers, strict=True)])
    command = at_best(partial(bench.run, "classify", test, "--train", train))[0]
    for peer, make in (("aeon ROCKET", RocketClassifier), ("aeon MiniROCKET", MiniRocketClassifier)):
        model = make(n_jobs=-1, random_state=0)
        theirs, given = at_best(partial(lambda model: model.fit(examples, labels).predict(inputs), model))
        quality = f"accuracy {accuracy:.3f} against {np.mean(given == truth):.3f}"
        row("Classification", peer, ours, theirs, command, quality)


def alarms(bench: Bench) -> None:
    import stumpy
    from sklearn.metrics import average_precision_score

    def profile(normal: Array, watched: Array, normalize: bool, width: int = 50) -> Array:
        """The distance from the window about each row to the nearest normal one, summed over the channels."""
        spread = normal.std(0)
        total = np.zeros(len(watched) - width + 1)
        for own, known in zip(
            (watched / np.where(spread > 0, spread, 1)).T, (normal / np.where(spread > 0, spread, 1)).T, strict=True
        ):
            if np.ptp(np.r_[own, known]) > 0:
                total += (
                    stumpy.stump(own, width, known, ignore_trivial=False, normalize=normalize)[:, 0].astype(float) ** 2
                )
        return np.pad(total, (width // 2, width - 1 - width // 2), mode="edge")

    def detect(saved: bytes, watched: Array) -> Any:
        """From a model that has watched nothing yet, so that finding its threshold is timed too."""
        return pickle.loads(saved).detect(watched).scores

    seconds: list[Any] = []
    precisions: list[Any] = []
    for path in bench.recordings:
        values, odd, train = (np.load(path)[key] for key in ("values", "odd", "train"))
        normal, watched = values[:train].astype(float), values[train:].astype(float)
        fitting, model = timed(partial(framefold.fit, normal), 0)
        works = [
            partial(detect, pickle.dumps(model), watched),
            *(partial(profile, normal, watched, z) for z in (False, True)),
        ]
        if not seconds:
            for work in works:
                work()  # lets Numba compile
        runs = [timed(work, 0.2) for work in works]
        seconds.append([fitting, *(took for took, _ in runs)])
        precisions.append([average_precision_score(odd[train:], scores) for _, scores in runs])
    fitting, ours, *theirs = np.sum(seconds, axis=0)
    own, *rivals = np.mean(precisions, axis=0)
    for peer, took, precision in zip(("stumpy, plain distances", "stumpy, z-normalised"), theirs, rivals, strict=True):
        quality = f"average precision {own:.3f} against {precision:.3f}"
        row(f"Alarms, {len(seconds)} recordings", peer, ours, took, None, quality)
        row("The same, with fitting the model", peer, ours + fitting, took)


def texture(bench: Bench) -> None:
    source = bench.footage()

    def linear_texture() -> Array:
        """Doretto et al. 2003, with 50 states found from the Gram matrix."""
        data = source.reshape(len(source), -1).astype(np.float32)
        mean = data.mean(0)
        data -= mean
        powers, vectors = (part[..., -50:] for part in np.linalg.eigh(data @ data.T))
        states, axes = vectors * np.sqrt(powers), (vectors / np.sqrt(powers)).T @ data
        transition = np.linalg.lstsq(states[:-1], states[1:])[0]
        spread = np.cov((states[1:] - states[:-1] @ transition).T)
        path = np.random.default_rng(0).multivariate_normal(np.zeros(50), spread, 1000).astype(np.float32)
        path[0] = states[0]
        for step in range(1, 1000):
            path[step] += path[step - 1] @ transition
        frames: Array = np.clip(path @ axes + mean, 0, 255).astype(np.uint8)
        return frames.reshape(-1, *source.shape[1:])

    def detail(frames: Array) -> float:
        return float(np.diff(frames - source.mean(0)).std() / np.diff(source - source.mean(0)).std())

    (ours, sample), (theirs, result) = at_best(partial(framefold.sample, source, 1000)), at_best(linear_texture)
    quality = f"detail {detail(sample):.2f} against {detail(result):.2f}"
    command = bench.command("sample", source, "--frames", 1000)
    row("Texture, fit and 1,000 frames", "linear dynamic texture in NumPy", ours, theirs, command, quality)


def main() -> None:
    every = embedding, smoother, gpdm, seasons, attractor, denoising, classification, alarms, texture
    jobs = {job.__name__: job for job in every}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("jobs", nargs="*", metavar="JOB", help=f"default: all of {', '.join(jobs)}")
    parser.add_argument("--clip", type=lambda text: Path(text).resolve(), help="a video, for denoising and texture")
    parser.add_argument("--uea", help="PREFIX_TRAIN.ts and PREFIX_TEST.ts are a UEA data set, for classification")
    about = "archives of `values`, their labels `odd` and the number of leading rows to `train` on, for alarms"
    parser.add_argument("--recordings", nargs="+", type=Path, metavar="NPZ", help=about)
    arguments = parser.parse_args()
    needs = {"denoising": "clip", "texture": "clip", "classification": "uea", "alarms": "recordings"}
    for name in arguments.jobs or jobs:
        if name not in jobs:
            parser.error(f"there is no job called {name}")
        if name in needs and getattr(arguments, needs[name]) is None:
            parser.error(f"{name} needs --{needs[name]}")
    print("| Job | Peer | framefold | Peer | Ratio | As a command | Quality |\n|" + " --- |" * 7)
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(Command(Path(scratch)), arguments.clip, arguments.uea, arguments.recordings)
        for name in arguments.jobs or jobs:
            jobs[name](bench)


if __name__ == "__main__":
    main()
