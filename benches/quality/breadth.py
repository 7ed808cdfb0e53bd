"""Whole public benchmarks, beside simple strong methods run on the same rows."""

import numpy as np
import scenes
from evidence import alarms as watch
from harness import Bench, ProductFailed
from numpy.lib.stride_tricks import sliding_window_view
from scipy.signal import lfilter
from sklearn.metrics import average_precision_score
from smoothing import interpolated


def geometric_mean(ratios: list[float]) -> float:
    return float(np.exp(np.mean(np.log(ratios)))) if ratios else np.nan


def direct_ridge(train: np.ndarray, back: int, ahead: int) -> np.ndarray:
    """One linear map from a window, less its mean, to the next. It scores as the published DLinear does."""
    rows = np.concatenate(
        [sliding_window_view(channel, back + ahead)[:: 1 + train.size // 60_000] for channel in train.T]
    )
    rows = rows - rows[:, :back].mean(1, keepdims=True)
    past, future = rows[:, :back], rows[:, back:]
    return np.linalg.solve(past.T @ past + 0.01 * np.mean(past**2) * len(past) * np.eye(back), past.T @ future)


def horizon(bench: Bench) -> None:
    ratios, spread = [], bench.scratch / "std.npy"
    for name, case in bench.cases("horizon").items():
        data, ahead, season = np.load(bench.data / name).astype(float), case["ahead"], case["season"]
        data = (data - data[: case["train"]].mean(0)) / data[: case["train"]].std(0)
        back = min(336, case["train"] // 6)
        with bench.case(name):
            model, ridge = bench.fit([data[: case["train"]]]), direct_ridge(data[: case["train"]], back, ahead)
            squares, inside = [], []
            for now in np.linspace(case["test"], len(data) - ahead, 40).astype(int):
                past, future = data[max(0, now - 1500) : now], data[now : now + ahead]
                ours = bench.array(
                    "forecast", bench.save("in", past), "--model", model, "--frames", ahead, "--std", spread
                ).reshape(future.shape)
                level = past[-back:].mean(0)
                plain = (ridge.T @ (past[-back:] - level) + level, np.tile(past[-season:], (ahead, 1))[:ahead])
                squares.append([np.mean((guess - future) ** 2) for guess in (ours, *plain)])
                inside.append(np.mean(np.abs(ours - future) <= 1.645 * np.load(spread).reshape(future.shape)))
            mse, linear, naive = np.mean(squares, axis=0)
            ratios.append(mse / min(linear, naive))
            bench.figure(
                f"{name} MSE / the better plain forecast's",
                ratios[-1],
                high=1.3,
                beside=f"{mse:.3g}; ridge {linear:.3g}, last season {naive:.3g}",
            )
            bench.figure(f"{name} truth inside the 90% band", np.mean(inside), 0.75, 0.985)
            truth = data[case["test"] :][:3000]
            firsts = bench.rng(name).integers(1, 6, truth.shape[1])
            lost = np.arange(len(truth))[:, None] // 24 % 6 == firsts
            holed = bench.save("in", np.where(lost, np.nan, truth))
            fills = (
                bench.array("smooth", holed, "--model", model),
                bench.array("smooth", holed),
                interpolated(np.load(holed)),
            )
            told, alone, line = (np.mean((fill.reshape(truth.shape) - truth)[lost] ** 2) for fill in fills)
            bench.figure(
                f"{name} gaps of 24 with a model: MSE / the better of no model and a line",
                told / min(alone, line),
                high=1.15,
                beside=f"{told:.3g}; {alone:.3g}, {line:.3g}",
            )
    bench.figure("forecast MSE / the better plain forecast's, geometric mean", geometric_mean(ratios), high=0.95)


def archive(bench: Bench) -> None:
    for family, peer in (("ucr", "MiniROCKET"), ("uea", "ROCKET")):
        rows = {}
        for name, published in bench.cases("archive")[family].items():
            with bench.case(name):
                answers = bench.records(
                    "classify", bench.data / f"{name}_TEST.ts", "--train", bench.data / f"{name}_TRAIN.ts"
                )
                right, claimed = np.array(
                    [(answer["label"] == answer["truth"], answer["posterior"]) for answer in answers]
                ).mean(0)
                rows[name] = (right, *published, abs(claimed - right))
                print(f"      {name} {right:.3f}  | DTW {published[0]:.3f}, {peer} {published[1]:.3f}", flush=True)
        ours, warping, best, overclaim = np.array(list(rows.values())).T
        bench.figure(
            f"{family}: mean accuracy less {peer}'s",
            np.mean(ours - best),
            low=-0.01,
            beside=f"{ours.mean():.3f}; DTW {warping.mean():.3f}, {peer} {best.mean():.3f}",
        )
        bench.figure(f"{family}: the worst set's accuracy less DTW's", np.min(ours - warping), low=-0.12)
        bench.figure(f"{family}: mean posterior and accuracy differ by", overclaim.mean(), high=0.06)


def nearest_window(values: np.ndarray, train: int, width: int = 50) -> np.ndarray:
    """The distance from the window around each row to the nearest training window."""
    scale = values[:train].std(0)
    windows = sliding_window_view((values - values[:train].mean(0)) / np.where(scale > 1e-6, scale, 1), width, axis=0)
    windows = windows.reshape(len(windows), -1).astype(np.float32)
    known = windows[: train - width + 1]
    least = [
        ((part**2).sum(1)[:, None] - 2 * part @ known.T + (known**2).sum(1)).min(1)
        for part in np.array_split(windows, 10)
    ]
    return np.pad(np.concatenate(least), (width // 2, width - 1 - width // 2), mode="edge")


def alarms(bench: Bench) -> None:
    for family in ("spacecraft", "servers"):
        precisions, refused = [], list[str]()
        for path in sorted(bench.data.glob(f"alarms/{family}_*.npz")):
            values, odd, train = (np.load(path)[key] for key in ("values", "odd", "train"))
            try:
                ours = watch(bench, values[:train], values[train:])[0]
            except ProductFailed:
                ours, refused = np.zeros(len(values) - train), [*refused, path.stem]
            precisions.append(
                [
                    average_precision_score(odd[train:], score)
                    for score in (ours, nearest_window(values, int(train))[train:])
                ]
            )
        ours, plain = np.mean(precisions, axis=0)
        bench.holds(f"{family}: every recording is fitted and watched", not refused, ", ".join(refused))
        bench.figure(
            f"{family}: average precision / the nearest window's",
            ours / plain,
            low=1,
            beside=f"{ours:.3f} vs {plain:.3f}",
        )
    rng = bench.rng("calm")
    for name, poles in (("white noise", [1]), ("a resonance", [1, -1.6, 0.8])):
        series = lfilter([1], poles, rng.standard_normal(350_000))
        with bench.case(name):
            bench.run(
                "detect",
                bench.save("in", series[50_000:]),
                "--model",
                bench.fit([series[:50_000]]),
                "--false-alarm-rate",
                0.001,
                "-o",
                bench.scratch / "calm.csv",
            )
            bench.figure(
                f"{name}: false alarms / the rate asked for",
                np.loadtxt(bench.scratch / "calm.csv", delimiter=",", skiprows=1, usecols=2).mean() / 0.001,
                0.3,
                3,
            )
    for name in bench.cases("fixed_camera"):
        frames = scenes.clip(bench.data / name, 220)
        normal, later = frames[:-70], frames[-70:]
        block, frozen, stretch = later.copy(), later.copy(), slice(30, 55)
        block[stretch, 40:60, 45:75], frozen[stretch] = np.median(normal[:, 40:60, 45:75]) // 2, later[30]
        with bench.case(name):
            bench.figure(f"{name}: alarms on normal footage", watch(bench, normal, later)[1].mean(), high=0.1)
            for what, clip in (("a dark block", block), ("a frozen picture", frozen)):
                bench.figure(f"{name}: share of {what} flagged", watch(bench, normal, clip)[1][stretch].mean(), low=0.6)
