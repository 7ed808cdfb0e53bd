"""The jobs of docs/tasks.md, on made-up data. It writes their pictures to the folder that it is given."""

import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import pyplot

import framefold

RANDOM = np.random.default_rng(0)


def load() -> Any:
    """Six weeks of a building's hourly load."""
    hours = np.arange(6 * 168)
    day = 12 * np.exp(-(((hours % 24 - 13) / 4) ** 2))
    weekend = -5.0 * (hours % 168 >= 120)
    values = 40 + 0.004 * hours + day + weekend + RANDOM.normal(0, 0.8, len(hours))
    return pd.Series(values, pd.date_range("2024-01-01", periods=len(hours), freq="h"), name="load (kW)")


def parts() -> Any:
    return framefold.decompose(load(), period=[24, 168]).plot()


def alarms() -> Any:
    normal = load()
    faulty = load()
    faulty.iloc[700:712] = faulty.iloc[700]
    return framefold.fit(normal).detect(faulty.iloc[500:]).plot()


def footage() -> Any:
    clean = framefold.scenes.flag(60, size=64).frames
    return framefold.smooth(np.clip(clean + RANDOM.normal(0, 35, clean.shape), 0, 255).astype(np.uint8)).plot()


def poses() -> Any:
    """A nose that the tracker loses twice, and then finds on the wall."""
    path = 300 + 60 * framefold.scenes.roll(400, seed=3).states[:, :2]
    table = pd.DataFrame(path + RANDOM.normal(0, 2, path.shape), columns=["nose_x", "nose_y"])
    table["nose_likelihood"] = 0.98
    table.iloc[120:132] = table.iloc[300:306] = 200, 200, 0.02
    return framefold.smooth(table, std=True).plot()


def walk() -> Any:
    """A walk that veers left and right, and a sample five times as long."""
    steps = np.arange(600)
    heading = 0.9 * np.sin(steps / 40) + 0.001 * steps
    ground = np.cumsum([np.sin(heading), np.cos(heading)], axis=1)
    rows = [ground[0], 90 + np.sin(steps / 2), ground[1], np.degrees(heading), 0 * steps, 4 * np.sin(steps / 4)]
    skeleton = "HIERARCHY\nROOT Hips\n{\nOFFSET 0 0 0\nCHANNELS 6 Xposition Yposition Zposition"
    header = f"{skeleton} Yrotation Xrotation Zrotation\n}}\nMOTION\nFrames: 600\nFrame Time: 0.02"
    with tempfile.TemporaryDirectory() as folder:
        np.savetxt(f"{folder}/walk.bvh", np.transpose(rows), header=header, comments="")
        recorded = framefold.read(f"{folder}/walk.bvh")
        framefold.write(f"{folder}/more.bvh", framefold.sample(recorded, 3000), like=recorded)
        more = np.loadtxt(f"{folder}/more.bvh", skiprows=header.count("\n") + 1)
    figure, chart = pyplot.subplots(figsize=(9, 3.2), layout="constrained")
    chart.plot(more[:, 2], more[:, 0], label="more.bvh")
    chart.plot(ground[1], ground[0], color="0.4", label="walk.bvh")
    chart.set(xlabel="z", ylabel="x")
    chart.set_aspect("equal", "datalim")
    chart.legend(frameon=False)
    return figure


def draw(folder: Path) -> None:
    for job in parts, alarms, footage, poses, walk:
        job().savefig(folder / f"{job.__name__}.png", dpi=80)


if __name__ == "__main__":
    draw(Path(sys.argv[1]))
