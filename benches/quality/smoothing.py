"""Does smoothing bring back the clean sequence?"""

import numpy as np
import scenes
from harness import Bench
from scenes import psnr

FFMPEG_DENOISERS = [
    "nlmeans=s=12:p=5:r=9",
    "nlmeans=s=15:p=5:r=9",
    "nlmeans=s=20:p=5:r=9",
    "dctdnoiz=30",
    "dctdnoiz=40",
    "hqdn3d=40:40:60:60",
    "atadenoise=0a=0.3:0b=5:s=15",
    "atadenoise=0a=0.3:0b=5:s=63",
    "fftdnoiz=sigma=80:prev=1:next=1",
]


def track(bench: Bench) -> None:
    """A model of clean frames meets an unseen noisy clip. It is not told the noise level."""
    _, train = scenes.cube(bench.rng("cube"), 2000)
    _, clean = scenes.cube(bench.rng("unseen cube"), 400)
    model = bench.fit([train])
    mean = scenes.flat(train).mean(0)
    _, singular, axes = np.linalg.svd(scenes.flat(train) - mean, full_matrices=False)
    power = singular**2 / len(train)
    for sigma, gain in ((25, 4), (75, 5.5), (250, 6)):
        noisy = scenes.with_noise(bench.rng("noise"), clean, sigma)
        wiener = psnr((scenes.flat(noisy) - mean) @ axes.T * (power / (power + sigma**2)) @ axes + mean, clean)
        ours = psnr(bench.array("smooth", bench.save("in", noisy), "--model", model), clean)
        bench.figure(
            f"cube, noise {sigma}: dB over PCA-Wiener", ours - wiener, low=gain, beside=f"{ours:.1f} vs {wiener:.1f} dB"
        )
    holed, lost = clean.astype(np.float32), np.arange(len(clean)) % 20 // 5 == 2
    holed[lost] = np.nan
    faded = psnr(interpolated(scenes.flat(holed))[lost], clean[lost])
    ours = psnr(bench.array("smooth", bench.save("in", holed), "--model", model)[lost], clean[lost])
    bench.figure(
        "cube, five frames lost at a time: dB over a cross-fade",
        ours - faded,
        low=2,
        beside=f"{ours:.1f} vs {faded:.1f} dB",
    )


def noisy_clip(bench: Bench, name: str) -> tuple[np.ndarray, np.ndarray]:
    clean = scenes.clip(bench.data / name, 400)
    return clean, np.clip(scenes.with_noise(bench.rng(name), clean, 25).round(), 0, 255).astype(np.uint8)


def denoise(bench: Bench) -> None:
    """Only the noisy clip is given. ffmpeg gets its best filter and strength for each clip."""
    gains = []
    for name in bench.cases("denoise"):
        clean, noisy = noisy_clip(bench, name)
        best, graph = max((psnr(scenes.filtered(noisy, graph), clean), graph) for graph in FFMPEG_DENOISERS)
        ours = psnr(bench.array("smooth", bench.save("in", noisy)), clean)
        gains.append(ours - best)
        bench.figure(f"{name}: dB over ffmpeg", gains[-1], low=0.5, beside=f"{ours:.1f} vs {best:.1f} dB, {graph}")
    bench.figure("mean dB over ffmpeg", np.mean(gains), low=3)
    bench.figure(
        "a clean clip is left alone, dB", psnr(bench.array("smooth", bench.save("in", clean)) + 1e-3, clean), low=38
    )


def interpolated(holed: np.ndarray) -> np.ndarray:
    time = np.arange(len(holed))
    columns = [np.interp(time, time[~np.isnan(column)], column[~np.isnan(column)]) for column in holed.T]
    return np.array(columns).T


def gaps(bench: Bench) -> None:
    """Motion capture with 40 whole frames lost, then half of the channels lost for a long stretch."""
    for name in bench.cases("mocap"):
        data = np.load(bench.data / name)
        model, spread = bench.fit(list(data["train"])), bench.scratch / "std.npy"
        ours, linear, inside = [], [], []
        for truth in data["test"]:
            holed, start = truth.copy(), len(truth) // 10
            holed[start : start + 40] = np.nan
            holed[start + 50 : -10, bench.rng(name).permutation(truth.shape[1])[: truth.shape[1] // 2]] = np.nan
            lost = np.isnan(holed) & (truth.std(0) > 1e-3)
            error = (bench.array("smooth", bench.save("in", holed), "--model", model, "--std", spread) - truth)[lost]
            ours.append(np.mean(error**2))
            linear.append(np.mean((interpolated(holed) - truth)[lost] ** 2))
            inside.append(np.mean(np.abs(error) <= 1.645 * np.load(spread)[lost]))
        ours_rms, linear_rms = np.sqrt(np.mean(ours)), np.sqrt(np.mean(linear))
        bench.figure(
            f"{name}: RMSE / linear interpolation",
            ours_rms / linear_rms,
            high=0.25,
            beside=f"{ours_rms:.2f} vs {linear_rms:.2f}",
        )
        bench.figure(f"{name}: truth inside the 90% band", np.mean(inside), 0.8, 0.97)
