"""Whole-process time of the command beside the compute time alone of its peers."""

import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import scenes
from embedding import worst_r2
from harness import Bench, ProductFailed
from sklearn.decomposition import KernelPCA
from sklearn.manifold import Isomap
from smoothing import noisy_clip

NLMEANS = "nlmeans=s=15:p=5:r=9"
# A child's peak memory starts from its parent's, so a small go-between does the measuring.
PEAK_MEMORY = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def seconds(work: Callable[[], object]) -> float:
    time.sleep(0.3)  # lets the peer's BLAS threads stop spinning
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def race(bench: Bench, name: str, bar: float, peer: Callable[[], object], *args: object) -> None:
    pairs = np.array([(seconds(peer), seconds(lambda: bench.run(*args))) for _ in range(6)])[1:]
    theirs, ours = np.median(pairs, axis=0)
    bench.figure(name, np.median(pairs[:, 0] / pairs[:, 1]), low=bar, beside=f"{ours:.3f} s vs {theirs:.3f} s")


def speed(bench: Bench) -> None:
    _, frames = scenes.cube(bench.rng("cube"), 2000)
    cube, data, out = bench.save("cube", frames), scenes.flat(frames), bench.scratch / "out.npy"
    kpca = KernelPCA(2, kernel="rbf", gamma=0.25 / data.var(0).sum(), eigen_solver="arpack")
    embed = ("embed", cube, "--dim", 2, "-o", out)
    race(bench, "embed --paper: x kernel PCA", 2, lambda: kpca.fit_transform(data), *embed, "--paper")
    race(bench, "embed, self-tuning: x Isomap", 2, lambda: Isomap(n_neighbors=10).fit_transform(data), *embed)
    race(
        bench,
        "fit, whole model: x Isomap",
        1,
        lambda: Isomap(n_neighbors=10).fit_transform(data),
        "fit",
        cube,
        "-o",
        bench.scratch / "cube.ffm",
    )

    noisy = bench.save(
        "noisy", scenes.with_noise(bench.rng("noise"), scenes.cube(bench.rng("unseen cube"), 2000)[1], 25)
    )
    as_bytes = np.load(noisy).clip(0, 255).astype(np.uint8)
    smooth = ("smooth", noisy, "--model", bench.scratch / "cube.ffm", "-o", out)
    race(bench, "smooth --model: x ffmpeg nlmeans", 8, lambda: scenes.filtered(as_bytes, NLMEANS), *smooth)

    _, clip = noisy_clip(bench, bench.cases("denoise")[0])
    race(
        bench,
        "smooth, no model: x ffmpeg nlmeans",
        4,
        lambda: scenes.filtered(clip, NLMEANS),
        "smooth",
        bench.save("clip", clip),
        "-o",
        out,
    )


def measured(bench: Bench, *args: object) -> tuple[float, float]:
    """Seconds and peak GB of one run."""
    start = time.perf_counter()
    done = subprocess.run(
        [sys.executable, "-c", PEAK_MEMORY, bench.binary, *map(str, args)], capture_output=True, text=True, timeout=1800
    )
    if done.returncode:
        raise ProductFailed(done.stderr[-300:])
    return time.perf_counter() - start, int(done.stdout.split()[-1]) / 1e6


def scale(bench: Bench) -> None:
    truth, frames = scenes.cube(bench.rng("long cube"), 200_000, size=32)
    model = bench.scratch / "long.ffm"
    tenth, _ = measured(bench, "fit", bench.save("tenth", frames[:20_000]), "--dim", 2, "-o", model)
    whole, memory = measured(bench, "fit", bench.save("whole", frames), "--dim", 2, "-o", model)
    bench.figure(
        "fit 200,000 frames / fit 20,000, time", whole / tenth, high=12, beside=f"{whole:.1f} s vs {tenth:.1f} s"
    )
    bench.figure("fit 200,000 frames (0.2 GB), peak GB", memory, high=1.5)
    latents = bench.array("embed", bench.scratch / "tenth.npy", "--model", model)
    bench.figure("fit 200,000 frames, R2", worst_r2(latents, truth[:20_000]), low=0.97)


def centre(path: Path) -> np.ndarray:
    """The middle 256x256 pixels of a video that must be 1920x1080."""
    size = scenes.ffmpeg("-i", path, "-frames:v", 1, "-f", "rawvideo", "-pix_fmt", "gray", "-")
    if len(size) != 1920 * 1080:
        raise ProductFailed(f"{path.name} is not 1920x1080")
    raw = scenes.ffmpeg("-i", path, "-vf", "crop=256:256", "-f", "rawvideo", "-pix_fmt", "gray", "-")
    return np.frombuffer(raw, np.uint8).reshape(-1, 256, 256).astype(np.float32)


def hd(bench: Bench) -> None:
    big = bench.scratch / "hd.mp4"
    scenes.ffmpeg(
        "-i",
        bench.data / bench.cases("texture")[0],
        "-vf",
        "scale=1920:1080",
        "-frames:v",
        250,
        "-preset",
        "ultrafast",
        "-pix_fmt",
        "yuv420p",
        big,
    )
    transcode = seconds(lambda: scenes.ffmpeg("-i", big, "-pix_fmt", "yuv420p", bench.scratch / "copy.mp4"))
    took, memory = measured(bench, "sample", big, "--frames", 250, "-o", bench.scratch / "texture.mp4")
    bench.figure(
        "1080p clip to 1080p texture / a plain transcode, time",
        took / transcode,
        high=1.2,
        beside=f"{took:.1f} s vs {transcode:.1f} s",
    )
    bench.figure("1080p clip (1.6 GB as RGB), peak GB", memory, high=2.5)
    made, source = (centre(path) for path in (bench.scratch / "texture.mp4", big))
    bench.holds("the texture has 250 frames", len(made) == 250)
    bench.figure("fine detail at full size / the source's", np.diff(made).std() / np.diff(source).std(), 0.8, 1.2)


def pace(bench: Bench) -> None:
    """The jobs that take longest, beside the quick tools that people settle for."""
    clean, noisy, theirs, out = (bench.scratch / f"{name}.mp4" for name in ("clean", "noisy", "theirs", "out"))
    for path, grain in ((clean, 0), (noisy, 20)):
        graph = f"scale=1920:1080,noise=alls={grain}:allf=t"
        scenes.ffmpeg(
            "-i",
            bench.data / bench.cases("handheld")[0],
            "-vf",
            graph,
            "-frames:v",
            100,
            "-crf",
            14,
            "-preset",
            "ultrafast",
            path,
        )
    quick = seconds(lambda: scenes.ffmpeg("-i", noisy, "-vf", "atadenoise=0a=0.12:0b=0.3:s=15", theirs))
    took, memory = measured(bench, "smooth", noisy, "-o", out)
    bench.figure(
        "smooth 1080p, file to file / ffmpeg's atadenoise, time",
        took / quick,
        high=1.3,
        beside=f"{took:.1f} s vs {quick:.1f} s",
    )
    bench.figure("smooth 1080p, peak GB", memory, high=1.5)
    bench.figure(
        "smooth 1080p, dB over atadenoise",
        scenes.psnr(centre(out), centre(clean)) - scenes.psnr(centre(theirs), centre(clean)),
        low=4,
    )

    rng, times = bench.rng("classes"), []
    for classes in (10, 100):
        for label, step in enumerate(rng.uniform(0.1, 1.5, (classes, 3))):
            for example in range(8):
                last = bench.save(
                    f"train{classes}/{label}/{example}",
                    np.sin(np.arange(100)[:, None] * step) + 0.2 * rng.standard_normal((100, 3)),
                )
        times.append(
            min(seconds(partial(bench.run, "classify", last, "--train", last.parent.parent)) for _ in range(3))
        )
    bench.figure(
        "train on 100 classes / on 10, time",
        times[1] / times[0],
        high=15,
        beside=f"{times[1]:.2f} s vs {times[0]:.2f} s",
    )
