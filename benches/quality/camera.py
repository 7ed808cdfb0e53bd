"""Footage as cameras and microscopes make it: noise that is not white, and a view that moves."""

from pathlib import Path

import numpy as np
import scenes
from harness import Bench
from scenes import psnr
from scipy.ndimage import gaussian_filter, median_filter
from smoothing import FFMPEG_DENOISERS
from texture import nearest_frames, steps

MILD_DENOISERS = [
    "nlmeans=s=3:p=5:r=9",
    "nlmeans=s=6:p=5:r=9",
    "hqdn3d=8:8:12:12",
    "hqdn3d=16:16:24:24",
    "atadenoise=0a=0.06:0b=0.15:s=15",
    "atadenoise=0a=0.12:0b=0.3:s=15",
]


def colour(path: Path, width: int, height: int, limit: int = 200) -> np.ndarray:
    raw = scenes.ffmpeg(
        "-i",
        path,
        "-vf",
        f"scale={width}:{height}:flags=area",
        "-fps_mode",
        "passthrough",
        "-frames:v",
        limit,
        "-f",
        "rawvideo",
        "-pix_fmt",
        "rgb24",
        "-",
    )
    return np.frombuffer(raw, np.uint8).reshape(-1, height, width, 3)


def grey(path: Path, width: int, height: int, limit: int = 200) -> np.ndarray:
    return as_bytes(colour(path, width, height, limit) @ np.array([0.299, 0.587, 0.114], "f4"))


def as_bytes(frames: np.ndarray) -> np.ndarray:
    return np.clip(frames.round(), 0, 255).astype(np.uint8)


def smoothed(bench: Bench, frames: np.ndarray, *options: object) -> np.ndarray:
    return bench.array("smooth", bench.save("in", frames), *options)


def gain(
    bench: Bench,
    name: str,
    noisy: np.ndarray,
    clean: np.ndarray,
    graphs: list[str],
    bar: float,
    source: Path | None = None,
) -> None:
    best, graph = max((psnr(scenes.filtered(noisy, graph), clean), graph) for graph in graphs)
    made = bench.array("smooth", source or bench.save("in", noisy))
    ours = psnr(made.mean(-1) if made.ndim == 4 else made, clean)
    bench.figure(
        f"{name}: dB over ffmpeg",
        ours - best,
        low=bar,
        beside=f"{psnr(noisy, clean):.1f} to {ours:.1f}; {best:.1f} by {graph}",
    )


def microscope(bench: Bench) -> None:
    rng, (y, x) = bench.rng("cells"), np.mgrid[:96, :96]
    cells = np.stack([np.exp(-((((y - a) ** 2 + (x - b) ** 2) / 20) ** 2)) for a, b in rng.uniform(8, 88, (15, 2))])
    calcium = np.zeros((150, 15))
    for t in range(1, 150):
        calcium[t] = 0.85 * calcium[t - 1] + 6 * (rng.random(15) < 0.02)
    light = 0.5 + np.tensordot(2 + calcium, cells, 1)
    for name, truth, levels in (
        (
            "a camera with gain and offset",
            100 + 20 * light,
            100 + 20 * rng.poisson(light) + rng.normal(0, 3, light.shape),
        ),
        ("photon counts", light / 5, rng.poisson(light / 5)),
    ):
        seen, spread = levels.round().astype(np.uint16), bench.scratch / "std.npy"
        ours = smoothed(bench, seen, "--std", spread)
        blur = min(
            np.mean((gaussian_filter(seen.astype(float), (a, b, b)) - truth) ** 2)
            for a in (0.5, 1, 2)
            for b in (1, 1.5, 2)
        )
        bench.figure(f"{name}: dB over a tuned blur", 10 * np.log10(blur / np.mean((ours - truth) ** 2)), low=1)
        bench.figure(f"{name}: brightness kept", ours.mean() / truth.mean(), 0.97, 1.03)
        bright = light > 3
        bench.figure(
            f"{name}: --std / the true scatter in the cells",
            np.sqrt(np.mean(np.load(spread)[bright] ** 2)) / (seen - truth)[bright].std(),
            0.8,
            1.25,
        )


def noise(bench: Bench) -> None:
    for name in bench.cases("fixed_camera"):
        clean, rng = grey(bench.data / name, 160, 120, 100), bench.rng(name)
        shot = as_bytes(3 * rng.poisson(clean / 3) + rng.normal(0, 2, clean.shape))
        specks = as_bytes(
            np.where(
                rng.random(clean.shape) < 0.01, rng.choice([0, 255], clean.shape), scenes.with_noise(rng, clean, 5)
            )
        )
        with bench.case(name):
            gain(bench, f"{name}, shot noise", shot, clean, FFMPEG_DENOISERS + MILD_DENOISERS, 3)
            gain(
                bench,
                f"{name}, specks",
                specks,
                clean,
                ["median=1", "tpad=start=1:stop=1:start_mode=clone:stop_mode=clone,tmedian=1"],
                5,
            )
            phone = bench.scratch / "phone.mp4"
            mild = as_bytes(rng.poisson(clean) + rng.normal(0, 3, clean.shape))
            scenes.ffmpeg(*scenes.raw_input(mild), "-crf", 27, "-pix_fmt", "yuv420p", phone, feed=mild.tobytes())
            gain(bench, f"{name}, shot noise through H.264", grey(phone, 160, 120), clean, MILD_DENOISERS, 1.5, phone)
            white = as_bytes(scenes.with_noise(rng, clean, 15))
            alone, told, light = (
                psnr(smoothed(bench, white, *options), clean) for options in ((), ("--noise", 15), ("--noise", 5))
            )
            bench.holds(
                f"{name}: the true --noise does no harm, and a low one leaves grain",
                told > alone - 0.2 and light < told - 1,
                f"{alone:.1f}, {told:.1f}, {light:.1f} dB",
            )
    with bench.case("microscope"):
        microscope(bench)


def motion(bench: Bench) -> None:
    behind, filled, tweened = [], [], []
    for name, network in bench.cases("moving").items():
        clean, scored = colour(bench.data / name, 416, 240), [8, 14, 20]
        with bench.case(name):
            ours = psnr(smoothed(bench, as_bytes(scenes.with_noise(bench.rng(name), clean, 20)))[scored], clean[scored])
            behind.append(ours - network)
            print(f"      {name}, noise 20: {ours:.2f} dB  | DVDnet, told the noise, {network:.2f}", flush=True)
            clean = grey(bench.data / name, 416, 240)
            holed, logo = clean.astype(np.float32), np.s_[:, 30:54, 320:380]
            holed[logo] = np.nan
            filled.append(
                psnr(smoothed(bench, holed)[logo], clean[logo])
                - psnr(scenes.filtered(clean, "delogo=x=319:y=29:w=62:h=26")[logo], clean[logo])
            )
            holed = clean.astype(np.float32)
            holed[scored] = np.nan
            blend = np.mean([clean[np.add(scored, side)] for side in (-1, 1)], axis=0)
            tweened.append(psnr(smoothed(bench, holed)[scored], clean[scored]) - psnr(blend, clean[scored]))
    bench.figure("moving camera: mean dB over DVDnet", np.mean(behind), low=-0.3)
    bench.figure("a logo on a moving view: mean dB over ffmpeg's delogo", np.mean(filled), low=3)
    bench.figure("a lost frame: mean dB over a blend of its neighbours", np.mean(tweened), low=4)
    for name in bench.cases("loops") + bench.cases("fixed_camera"):
        frames = scenes.clip(bench.data / name, 170)
        with bench.case(name):
            model, margins = bench.fit([frames[:130]]), []
            for now in (130, 140, 150):
                future = frames[now : now + 20]
                made = bench.array(
                    "forecast", bench.save("in", frames[now - 30 : now]), "--model", model, "--frames", 20
                )
                plain = max(
                    psnr(np.broadcast_to(still, future.shape), future)
                    for still in (frames[now - 1], frames[:130].mean(0))
                )
                margins.append(10 * np.log10(255**2 / np.mean((made - future) ** 2)) - plain)
            bench.figure(f"{name}: forecast, dB over the last or the mean frame", np.mean(margins), low=-0.1)


def softest(made: np.ndarray, source: np.ndarray, still: bool) -> float:
    """The fine detail of the softest frames over that of the source's softest. A double exposure gives about 0.7."""
    figures = []
    for frames in (made.astype(np.float32), source.astype(np.float32)):
        frames = frames - frames.mean(0) if still else frames
        detail = np.hypot(np.diff(frames, axis=1).std((1, 2)), np.diff(frames, axis=2).std((1, 2)))
        figures.append(np.quantile(median_filter(detail, 3), 0.01))
    return figures[0] / figures[1]


def unrest(frames: np.ndarray) -> float:
    """How much the calmest third of the picture changes over time."""
    return float(np.quantile(frames.std(0, dtype=np.float32), 0.3))


def joins(bench: Bench) -> None:
    for name, tripod in [(name, False) for name in bench.cases("handheld")] + [
        (name, True) for name in bench.cases("loops")
    ]:
        source = grey(bench.data / name, 320, 180)
        # Steadying a clip enlarges it a little, which costs detail too.
        fair = source if tripod else scenes.filtered(source, "scale=342:192:flags=bicubic,crop=320:180")
        clip = bench.save("clip", source)
        for speed, options in (
            (1, ("--frames", 600)),
            (1, ("--frames", 250, "--loop")),
            (0.5, ("--frames", 300, "--speed", 0.5)),
        ):
            row = f"{name} {' '.join(map(str, options))}"
            with bench.case(row):
                made = bench.array("sample", clip, *options, "--seed", bench.seed).astype(np.float32)
                ours, theirs = steps(made, 1), steps(source.astype(np.float32), 1)
                bench.figure(f"{row}: detail of the softest frames", softest(made, fair, tripod), 0.9, 1.2)
                bench.figure(f"{row}: largest jump", ours.max() / theirs.max(), high=1.15)
                bench.figure(
                    f"{row}: motion in the stillest frames",
                    np.quantile(ours, 0.1) / (speed * np.quantile(theirs, 0.1)),
                    low=0.6 if tripod else 0.3,
                )
                if tripod:
                    bench.figure(
                        f"{row}: share of steps that run backwards",
                        np.isin(np.diff(nearest_frames(made, source.astype(np.float32))), (-1, -2)).mean(),
                        high=0.1,
                    )
                else:
                    bench.figure(
                        f"{row}: unrest of the background / the source's", unrest(made) / unrest(source), high=0.6
                    )
