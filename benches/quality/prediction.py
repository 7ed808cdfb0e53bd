"""Learned dynamics on motion capture."""

import numpy as np
from harness import Bench


def forecast(bench: Bench) -> None:
    """See three frames, predict the rest."""
    for name, case in bench.cases("mocap").items():
        data = np.load(bench.data / name)
        model, spread = bench.fit(list(data["train"])), bench.scratch / "std.npy"
        errors, inside = [], []
        for truth in data["test"]:
            start, future = bench.save("in", truth[:3]), truth[3:]
            error = bench.array("forecast", start, "--model", model, "--frames", len(future), "--std", spread) - future
            errors.append(np.mean(error**2))
            inside.append(np.mean((np.abs(error) <= 1.645 * np.load(spread))[:, truth.std(0) > 1e-3]))
        constant = np.mean((data["test"][:, 3:] - data["train"].mean((0, 1))) ** 2)
        bench.figure(
            f"{name} MSE", np.mean(errors), high=case["mse"], beside=f"mean pose {constant:.1f}; {case['beside']}"
        )
        bench.figure(f"{name} truth inside the 90% band", np.mean(inside), 0.8, 0.98)


def gpdm(bench: Bench) -> None:
    """Long after its start, a sample of the GPDM still strides, at the pace of its training walks."""
    for name in bench.cases("mocap"):
        train = np.load(bench.data / name)["train"]
        model = bench.fit(list(train), "--dynamics", "gpdm")
        late = bench.array("sample", model, "--frames", 2000, "--seed", bench.seed)[-600:]
        bench.figure(
            f"{name} stride size / training", np.sqrt(late.var(0).sum() / train.var(1).mean(0).sum()), 0.8, 1.2
        )
        pace = np.abs(late[10:] - late[:-10]).mean() / np.abs(train[:, 10:] - train[:, :-10]).mean()
        bench.figure(f"{name} pace / training", pace, 0.8, 1.2)
