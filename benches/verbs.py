"""Times every verb through Rust, the command and Python, on the inputs of verbs.rs. See docs/benchmarks.md."""

import tempfile
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import numpy as np
from common import Command, cargo, timed

import framefold

Times = dict[str, dict[str, float]]


def through_command(run: Command, name: str) -> dict[str, float]:
    """A table is read from and written to CSV, and frames from and to .npy."""
    frames, suffix = np.load(run.folder / f"{name}.npy"), "csv" if name.startswith("table") else "npy"
    source, model, out = f"in.{suffix}", ["-m", "model.ffm"], ["-o", f"out.{suffix}"]
    run("convert", f"{name}.npy", "-o", source)
    run("convert", source, "--end", 50, "-o", f"short.{suffix}")
    verbs = {
        "fit": ["fit", source, "-o", "model.ffm"],
        "embed": ["embed", source, *model, "-o", "latents.npy"],
        "decode": ["decode", "latents.npy", *model, *out],
        "sample": ["sample", "model.ffm", "-n", str(len(frames)), *out],
        "smooth": ["smooth", source, *model, *out],
        "smooth alone": ["smooth", source, *out],
        "filter": ["filter", source, *model, *out],
        "forecast": ["forecast", f"short.{suffix}", *model, "-n", "100", *out],
        "score": ["score", source, *model],
        "detect": ["detect", source, *model, "-o", "alarms.csv"],
        "score 50": ["score", f"short.{suffix}", *model],
    }
    return {verb: timed(partial(run, *arguments))[0] for verb, arguments in verbs.items()}


def through_python(path: Path) -> dict[str, float]:
    frames = np.load(path)
    model = framefold.fit(frames)
    verbs: dict[str, Callable[[], Any]] = {
        "fit": partial(framefold.fit, frames),
        "embed": partial(model.embed, frames),
        "decode": partial(model.decode, model.embed(frames)),
        "sample": partial(model.sample, len(frames)),
        "smooth": partial(model.smooth, frames),
        "smooth alone": partial(framefold.smooth, frames),
        "filter": partial(model.filter, frames),
        "forecast": partial(model.forecast, frames[:50], 100),
        "score": partial(model.log_evidence, frames),
        "detect": partial(model.detect, frames),
    }
    return {verb: timed(work)[0] for verb, work in verbs.items()}


def show(title: str, times: Times) -> None:
    verbs = list(next(iter(times.values())))
    print(f"\n| {title}, ms | {' | '.join(verbs)} |\n|{' --- |' * (1 + len(verbs))}")
    for name, row in times.items():
        rounded = (float(f"{1e3 * row[verb]:.2g}") for verb in verbs)
        print(f"| {name} | {' | '.join(f'{value:g}' for value in rounded)} |", flush=True)


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        run, rust = Command(Path(scratch)), defaultdict[str, dict[str, float]](dict)
        for line in cargo("bench", "-q", "--bench", "verbs", "--", scratch).splitlines():
            name, verb, seconds = line.split("\t")
            rust[name][verb] = float(seconds)
        show("Rust", rust)
        show("Command", {name: through_command(run, name) for name in rust})
        show("Python", python := {name: through_python(run.folder / f"{name}.npy") for name in rust})
    print("\nPython's time over Rust's, as a geometric mean over the inputs:")
    for verb in next(iter(rust.values())):
        print(f"{verb}: {geometric_mean(python[name][verb] / rust[name][verb] for name in rust):.2f}")


if __name__ == "__main__":
    main()
