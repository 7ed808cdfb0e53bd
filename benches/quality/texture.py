"""Does a sample look and move like its source, without being a replay of it?"""

import numpy as np
import scenes
from harness import Bench
from scipy.ndimage import uniform_filter

FRAMES = 1000


def steps(frames: np.ndarray, lag: int) -> np.ndarray:
    return np.sqrt(np.mean((frames[lag:] - frames[:-lag]) ** 2, axis=(1, 2)))


def likeness(sample: np.ndarray, source: np.ndarray) -> dict[str, float]:
    """Each figure is the sample's over the source's, so 1 is a match."""
    still = source.mean(0)

    def detail(frames: np.ndarray) -> float:
        return float(np.hypot(np.diff(frames - still, axis=1).std(), np.diff(frames - still, axis=2).std()))

    figures = {"detail": detail(sample) / detail(source)}
    for lag in (1, 4, 16):
        figures[f"motion@{lag}"] = float(steps(sample, lag).mean() / steps(source, lag).mean())
    return figures


def nearest_frames(sample: np.ndarray, source: np.ndarray) -> np.ndarray:
    """Judged on the patch that moves most, since the parts of a picture may take their own paths."""
    busy = uniform_filter(source.var(0), 24, mode="constant")[12:-12, 12:-12]
    top, left = np.unravel_index(busy.argmax(), busy.shape)
    ours, theirs = (
        scenes.flat((frames - source.mean(0))[:, top : top + 24, left : left + 24]) for frames in (sample, source)
    )
    return np.argmin((theirs**2).sum(1) - 2 * ours @ theirs.T, axis=1)


def linear_dynamic_texture(source: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Doretto et al. 2003 with 50 states: the baseline."""
    data = scenes.flat(source)
    left, singular, axes = np.linalg.svd(data - data.mean(0), full_matrices=False)
    states = (left * singular)[:, :50]
    transition = np.linalg.lstsq(states[:-1], states[1:], rcond=None)[0]
    noise = rng.multivariate_normal(np.zeros(50), np.cov((states[1:] - states[:-1] @ transition).T), FRAMES)
    transition /= max(1, np.abs(np.linalg.eigvals(transition)).max() / 0.999)
    path = [states[0]]
    for kick in noise:
        path.append(path[-1] @ transition + kick)
    return np.clip(np.array(path[1:]) @ axes[:50] + data.mean(0), 0, 255).reshape(FRAMES, *source.shape[1:])


def texture(bench: Bench) -> None:
    for name in bench.cases("texture"):
        frames = scenes.clip(bench.data / name)
        model, source = bench.fit([frames]), frames.astype(np.float32)
        sample, other = (bench.array("sample", model, "--frames", FRAMES, "--seed", bench.seed + k) for k in (1, 2))
        ours, baseline = likeness(sample, source), likeness(linear_dynamic_texture(source, bench.rng(name)), source)
        for key, value in ours.items():
            low, high = (0.9, 1.1) if key == "detail" else (0.85, 1.15)
            bench.figure(f"{name} {key}", value, low, high, beside=f"linear dynamic texture {baseline[key]:.2f}")
        bench.figure(f"{name} largest jump", steps(sample, 1).max() / steps(source, 1).max(), high=1.15)
        nearest = nearest_frames(sample, source)
        bench.figure(f"{name} share of the source visited", len(set(nearest)) / len(source), low=0.5)
        bench.figure(f"{name} share of steps that run backwards", np.isin(np.diff(nearest), (-1, -2)).mean(), high=0.1)
        drift = [np.mean(nearest[lag:] == nearest[:-lag]) for lag in range(1, FRAMES - 200)]
        bench.figure(f"{name} share that repeats at a fixed period", max(drift), high=0.6)
        bench.figure(f"{name} share common to two seeds", np.mean(nearest == nearest_frames(other, source)), high=0.5)
        loop = bench.array("sample", model, "--frames", 200, "--loop", "--seed", bench.seed)
        closed = steps(np.concatenate([loop, loop[:1]]), 1)
        bench.figure(f"{name} --loop largest jump", closed.max() / steps(source, 1).max(), high=1.15)
        bench.figure(f"{name} --loop motion@1", closed.mean() / steps(source, 1).mean(), 0.75, 1.3)
