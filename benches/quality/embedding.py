"""Does the learned inverse map recover the true state?"""

from pathlib import Path

import numpy as np
import scenes
from harness import Bench
from sklearn.decomposition import KernelPCA
from sklearn.manifold import Isomap


def worst_r2(latents: np.ndarray, truth: np.ndarray) -> float:
    """R squared of the worst true coordinate, after the best affine map from the latents."""
    if latents.shape != truth.shape:
        return float("nan")
    design = np.c_[latents, np.ones(len(latents))]
    residual = truth - design @ np.linalg.lstsq(design, truth, rcond=None)[0]
    return float(np.min(1 - residual.var(0) / truth.var(0)))


def peers(frames: np.ndarray, truth: np.ndarray) -> str:
    data = scenes.flat(frames)
    kpca = KernelPCA(2, kernel="rbf", gamma=0.25 / data.var(0).sum()).fit_transform(data)
    isomap = max(worst_r2(Isomap(n_neighbors=k).fit_transform(data), truth) for k in (10, 20, 80))
    return f"Isomap {isomap:.3f}, kernel PCA {worst_r2(kpca, truth):.3f}"


def check(bench: Bench, name: str, truth: np.ndarray, frames: np.ndarray, bar: float, *options: object) -> None:
    latents = bench.array("embed", bench.save("in", frames), "--dim", 2, *options)
    bench.figure(f"{name} R2", worst_r2(latents, truth), low=bar, beside=peers(frames, truth))


def paper(bench: Bench) -> None:
    for name, scene, steps in (("roll", scenes.roll, 1500), ("cube", scenes.cube, 2000)):
        truth, frames = scene(bench.rng(name), steps)
        check(bench, f"{name} --paper", truth, frames, 0.93, "--paper")
        model = bench.fit([frames], "--dim", 2, "--paper")
        truth, frames = scene(bench.rng(f"unseen {name}"), 1000)
        latents = bench.array("embed", bench.save("in", frames), "--model", model)
        bench.figure(f"{name} --paper, unseen frames R2", worst_r2(latents, truth), low=0.93)
    chain(bench, model, frames[:300], latents[:300])


def chain(bench: Bench, model: Path, clean: np.ndarray, latents: np.ndarray) -> None:
    """The generative half of the published method, on unseen frames of the cube."""
    given = ("--model", model)
    bench.figure(
        "decode(embed), dB", scenes.psnr(bench.array("decode", bench.save("z", latents), *given), clean), low=26
    )
    noisy = bench.save("noisy", scenes.with_noise(bench.rng("noise"), clean, 25))
    for verb in ("filter", "smooth"):
        bench.figure(f"{verb} from 20.2 dB, dB", scenes.psnr(bench.array(verb, noisy, *given), clean), low=28)
    orders = [bench.save("ordered", clean), bench.save("shuffled", bench.rng("order").permutation(clean))]
    ordered, shuffled = (record["log_evidence"] for record in bench.records("score", *orders, *given))
    bench.holds("evidence prefers the frames in order", ordered > shuffled, f"{ordered:.0f} vs {shuffled:.0f}")
    sample = bench.array("sample", model, "--frames", 1000, "--seed", bench.seed)
    bench.figure("variation of a sample / of the source", sample.std(0).mean() / clean.std(0).mean(), 0.6, 1.4)


def defaults(bench: Bench) -> None:
    check(bench, "roll", *scenes.roll(bench.rng("roll"), 1500), 0.98)
    check(bench, "roll, one slow axis", *scenes.roll(bench.rng("slow"), 1500, np.array([0.06, 0.025])), 0.97)
    truth, frames = scenes.cube(bench.rng("cube"), 2000)
    check(bench, "cube", truth, frames, 0.98)
    check(bench, "cube, noise 25", truth, scenes.with_noise(bench.rng("noise"), frames, 25), 0.97)
    for name in bench.cases("views"):
        views, rng = np.load(bench.data / name), bench.rng(name)
        turns = scenes.walk(rng, 1500, [0], [3], 0.01)[:, 0] % 1
        index = (turns * len(views)).astype(int)
        angle = 2 * np.pi * index / len(views)
        frames = scenes.with_noise(rng, views[index] * (255 / views.max()), 5)
        check(bench, name, np.c_[np.cos(angle), np.sin(angle)], frames, 0.98)
